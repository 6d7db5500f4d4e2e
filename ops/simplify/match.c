#include "ops/simplify/match.h"

#include "ops/primitives/reduce.h"
#include "ops/primitives/source.h"
#include "ops/primitives/view.h"

#include <math.h>

enum { MAX_IDENTITIES = 8 }; /* In a row. The limit keeps the time linear. */

bool node_is_annotated(const Node *node) {
    return node->origin && node->origin->annotated;
}

static bool is_identity(const Node *node) {
    return node->op == &op_reshape && shape_equal(&node->operands[0]->shape, &node->results[0]->shape) &&
           !node_is_annotated(node);
}

const Value *past_identities(const Value *value) {
    for (int passed = 0; passed < MAX_IDENTITIES && is_identity(value->node); passed++) {
        value = value->node->operands[0];
    }
    return value;
}

bool same_value(const Value *a, const Value *b) {
    return a && b && past_identities(a) == past_identities(b);
}

int *count_uses(const Graph *graph, Arena *arena) {
    int *uses = ARENA_ARRAY(arena, int, graph->values.count);
    for (int index = 0; index < graph->outputs.count; index++) {
        uses[graph->outputs.items[index].value->id]++;
    }
    for (int index = 0; index < graph->updates.count; index++) {
        uses[graph->updates.items[index].value->id]++;
    }
    const bool *live = graph_live_nodes(graph, arena);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int index = 0; live[id] && index < node->rule->operand_count; index++) {
            uses[node->operands[index]->id] += is_identity(node) ? uses[node->results[0]->id] : 1;
        }
    }
    return uses;
}

const Node *match_op(Match *match, const Value *value, const Op *op) {
    const Node *node = value ? past_identities(value)->node : NULL;
    if (!node || node->op != op || node_is_annotated(node) || is_identity(node) ||
        match->count == MAX_TAKEN) {
        return NULL;
    }
    bool known = node == match->root;
    for (int index = 0; index < match->count; index++) {
        known = known || match->taken[index] == node;
    }
    if (!known) {
        match->taken[match->count++] = node;
    }
    return node;
}

const Node *match_map(Match *match, const Value *value, Map map) {
    return value && node_map(past_identities(value)->node) == map ? match_op(match, value, &op_elementwise)
                                                                  : NULL;
}

const Value *match_reduction(Match *match, const Value *value, Reduction reduction, Axes *axes) {
    const Node *node = value ? past_identities(value)->node : NULL;
    if (!node || node->op != &op_reduce || node->rule->reduction != reduction ||
        node->operands[0]->shape.rank != value->shape.rank || !match_op(match, value, &op_reduce)) {
        return NULL;
    }
    *axes = node_reduced_axes(node, 0);
    return node->operands[0];
}

const Value *scaled_operand(const Node *node, double *factor) {
    const Map map = node_map(node);
    if ((map != MAP_MULTIPLY && map != MAP_DIVIDE) || !dtype_is_float(node->results[0]->dtype)) {
        return NULL;
    }
    for (int side = 0; side < (map == MAP_MULTIPLY ? 2 : 1); side++) {
        const Value *operand = node->operands[side];
        double number = 0;
        if (shape_equal(&operand->shape, &node->results[0]->shape) &&
            value_is_uniform(node->operands[1 - side], &number) && isfinite(number) && number != 0) {
            *factor = map == MAP_MULTIPLY ? number : 1 / number;
            return operand;
        }
    }
    return NULL;
}

bool match_is_closed(const Match *match) {
    for (int inner = 0; inner < match->count; inner++) {
        const Value *value = match->taken[inner]->results[0];
        int inside = 0;
        for (int user = -1; user < match->count; user++) {
            const Node *node = user < 0 ? match->root : match->taken[user];
            for (int index = 0; index < node->rule->operand_count; index++) {
                inside += past_identities(node->operands[index]) == value;
            }
        }
        if (inside != match->uses[value->id]) {
            return false;
        }
    }
    return true;
}

bool number_is_near(double number, double wanted, DType dtype) {
    const double tolerance = dtype == DTYPE_F64 ? 1e-14 : 5e-7;
    return number == wanted || (isfinite(wanted) && fabs(number - wanted) <= tolerance * fabs(wanted));
}

bool value_is_number(const Value *value, double wanted) {
    double number = 0;
    return value_is_uniform(value, &number) && number == wanted;
}

bool keeps_matrices(const Node *reshape) {
    const Shape *from = &reshape->operands[0]->shape;
    const Shape *to = &reshape->results[0]->shape;
    return from->rank >= 2 && to->rank >= 2 && from->dims[from->rank - 1] == to->dims[to->rank - 1] &&
           from->dims[from->rank - 2] == to->dims[to->rank - 2];
}
