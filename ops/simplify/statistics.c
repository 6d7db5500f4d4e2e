/* Norms and softmax: a tensor divided by a statistic of itself. */
#include "ops/composites/inner.h"
#include "ops/composites/softmax.h"
#include "ops/primitives/source.h"
#include "ops/simplify/match.h"

/* Whose mean the value is, with the axes kept. */
static const Value *match_mean(Match *match, const Value *value, Axes *axes) {
    const Node *node = match_op(match, value, &op_elementwise);
    double factor = 0;
    const Value *x = node ? match_reduction(match, scaled_operand(node, &factor), REDUCE_SUM, axes) : NULL;
    if (!x) {
        return NULL;
    }
    const Shape group = shape_keep(&x->shape, *axes);
    return number_is_near(factor * (double)shape_count(&group), 1, x->dtype) ? x : NULL;
}

static const Value *match_power(Match *match, const Value *value, double exponent) {
    const Node *node = past_identities(value)->node;
    const bool fits = node_map(node) == MAP_POWER && value_is_number(node->operands[1], exponent);
    return fits && match_map(match, value, MAP_POWER) ? node->operands[0] : NULL;
}

static const Value *match_square(Match *match, const Value *value) {
    const Node *product = match_map(match, value, MAP_MULTIPLY);
    if (product) {
        return same_value(product->operands[0], product->operands[1]) ? product->operands[0] : NULL;
    }
    return match_power(match, value, 2);
}

static const Value *match_root(Match *match, const Value *value) {
    const Node *root = match_map(match, value, MAP_SQUARE_ROOT);
    return root ? root->operands[0] : match_power(match, value, 0.5);
}

static const Value *match_inverse_root(Match *match, const Value *value) {
    const Node *node = match_map(match, value, MAP_RECIPROCAL);
    if (node) {
        return match_root(match, node->operands[0]);
    }
    node = match_map(match, value, MAP_DIVIDE);
    if (node) {
        return value_is_number(node->operands[0], 1) ? match_root(match, node->operands[1]) : NULL;
    }
    return match_power(match, value, -0.5);
}

/* The x of x - mean(x). */
static const Value *match_centred(Match *match, const Value *value, Axes axes) {
    const Node *node = match_map(match, value, MAP_SUBTRACT);
    Axes own = 0;
    return node && same_value(match_mean(match, node->operands[1], &own), node->operands[0]) && own == axes
               ? node->operands[0]
               : NULL;
}

/* `padded` is to be mean(numerator^2) + epsilon. */
static Value *replace_norm(Match *match, const Value *numerator, const Value *padded) {
    const Node *sum = match_map(match, padded, MAP_ADD);
    double epsilon = 0;
    const int side = !sum                                           ? -1
                     : value_is_uniform(sum->operands[1], &epsilon) ? 0
                     : value_is_uniform(sum->operands[0], &epsilon) ? 1
                                                                    : -1;
    Axes axes = 0;
    const Value *square = side < 0 ? NULL : match_mean(match, sum->operands[side], &axes);
    const Value *deviation = square ? match_square(match, square) : NULL;
    const Shape *shape = &match->root->results[0]->shape;
    if (!deviation || !shape_equal(&deviation->shape, shape) || !shape_equal(&square->shape, shape)) {
        return NULL;
    }
    const int uncentred = match->count;
    const Value *x = match_centred(match, numerator, axes);
    const bool centre = x && same_value(x, match_centred(match, deviation, axes)) && match_is_closed(match);
    if (!centre) {
        match->count = uncentred;
        x = numerator;
    }
    if (!centre && !(same_value(x, deviation) && match_is_closed(match))) {
        return NULL;
    }
    return build_normalize(match->rewrite->target, match_operand(match, x), axes, epsilon, centre).normalized;
}

Value *match_normalize(Match *match) {
    const Node *root = match->root;
    if (node_map(root) == MAP_DIVIDE) {
        return replace_norm(match, root->operands[0], match_root(match, root->operands[1]));
    }
    Value *result = NULL;
    for (int side = 0; !result && node_map(root) == MAP_MULTIPLY && side < 2; side++) {
        match->count = 0;
        result =
            replace_norm(match, root->operands[side], match_inverse_root(match, root->operands[1 - side]));
    }
    return result;
}

/* exp(x - max(x)) / sum(exp(x - max(x))) */
Value *match_softmax(Match *match) {
    const Node *root = match->root;
    const Node *powers = node_map(root) == MAP_DIVIDE ? match_map(match, root->operands[0], MAP_EXP) : NULL;
    const Node *shifted = powers ? match_map(match, powers->operands[0], MAP_SUBTRACT) : NULL;
    Axes summed = 0;
    Axes compared = 0;
    if (!shifted ||
        !same_value(match_reduction(match, root->operands[1], REDUCE_SUM, &summed), root->operands[0]) ||
        !same_value(match_reduction(match, shifted->operands[1], REDUCE_MAX, &compared),
                    shifted->operands[0]) ||
        summed != compared || !match_is_closed(match)) {
        return NULL;
    }
    return build_softmax(match->rewrite->target, match_operand(match, shifted->operands[0]), summed, false);
}

/* where(isnan(softmax), 0, softmax), which is how exporters give zeros for a wholly masked row. */
Value *match_safe_softmax(Match *match) {
    const Node *root = match->root;
    const Node *test = node_map(root) == MAP_WHERE ? match_map(match, root->operands[0], MAP_IS_NAN) : NULL;
    const Node *softmax = test ? match_op(match, root->operands[2], &op_softmax) : NULL;
    if (!softmax || !same_value(test->operands[0], root->operands[2]) ||
        !value_is_number(root->operands[1], 0) ||
        !shape_equal(&root->results[0]->shape, &root->operands[2]->shape) || !match_is_closed(match)) {
        return NULL;
    }
    return build_softmax(match->rewrite->target, match_operand(match, softmax->operands[0]),
                         inner_axes(softmax), true);
}
