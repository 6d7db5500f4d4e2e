/* Single operations that have a cheaper form. */
#include "ops/primitives/source.h"
#include "ops/primitives/view.h"
#include "ops/simplify/match.h"

#include <math.h>

static Value *build_small_power(Graph *graph, Value *x, double exponent) {
    const double size = fabs(exponent);
    Value *power = NULL;
    if (size == 0.5) {
        power = build_unary(graph, MAP_SQUARE_ROOT, x);
    } else if (size == 1) {
        power = x;
    } else if (size == 2 || exponent == 3 || exponent == 4) {
        power = build_multiply(graph, x, x);
        power = size == 2 ? power : build_multiply(graph, power, size == 3 ? x : power);
    }
    return power && exponent < 0 ? build_unary(graph, MAP_RECIPROCAL, power) : power;
}

/* Which operand the node passes on unchanged, or -1. */
static int passed_operand(const Node *node) {
    const Map map = node_map(node);
    double truth = 0;
    if (map == MAP_WHERE && value_is_uniform(node->operands[0], &truth)) {
        return truth != 0 ? 1 : 2;
    }
    if (map != MAP_ADD && map != MAP_SUBTRACT && map != MAP_MULTIPLY && map != MAP_DIVIDE &&
        map != MAP_POWER) {
        return -1;
    }
    const double neutral = map == MAP_ADD || map == MAP_SUBTRACT ? 0 : 1;
    if (value_is_number(node->operands[1], neutral)) {
        return 0;
    }
    return (map == MAP_ADD || map == MAP_MULTIPLY) && value_is_number(node->operands[0], neutral) ? 1 : -1;
}

Value *match_arithmetic(Match *match) {
    const Node *root = match->root;
    Graph *graph = match->rewrite->target;
    const int passed = passed_operand(root);
    double exponent = 0;
    Value *result = NULL;
    if (passed >= 0) {
        /* An identity costs nothing, and keeps the user's node and its result's name. */
        result = build_identity(graph, match_operand(match, root->operands[passed]));
    } else if (node_map(root) == MAP_POWER && dtype_is_float(root->results[0]->dtype) &&
               value_is_uniform(root->operands[1], &exponent)) {
        result = build_small_power(graph, match_operand(match, root->operands[0]), exponent);
    }
    return result ? build_broadcast(graph, result, root->results[0]->shape) : NULL;
}

static bool swaps_last_two(const Node *arrange) {
    const Mapping *from = &arrange->rule->operands[0];
    bool swaps = from->rank >= 2 && from->rank == arrange->results[0]->shape.rank;
    for (int axis = 0; swaps && axis < from->rank; axis++) {
        swaps = from->factors[axis] == (axis < from->rank - 2 ? axis : 2 * from->rank - 3 - axis);
    }
    return swaps;
}

/* Some exporters transpose a batch of matrices between two reshapes, the first of which would take a copy. */
Value *match_transpose(Match *match) {
    const Node *root = match->root;
    const Node *arrange = root->op == &op_reshape ? match_op(match, root->operands[0], &op_arrange) : NULL;
    const Node *merge =
        arrange && swaps_last_two(arrange) ? match_op(match, arrange->operands[0], &op_reshape) : NULL;
    if (!merge || !keeps_matrices(merge) || !keeps_matrices(root) || !match_is_closed(match)) {
        return NULL;
    }
    Value *x = match_operand(match, merge->operands[0]);
    int permutation[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    permutation[x->shape.rank - 2]++;
    permutation[x->shape.rank - 1]--;
    Graph *graph = match->rewrite->target;
    return build_reshape(graph, build_transpose(graph, x, permutation), root->results[0]->shape);
}
