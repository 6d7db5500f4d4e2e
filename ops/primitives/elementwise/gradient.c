/* The gradients of the functions in list.h. A function that is not here has none. */
#include "ops/build.h"

#include <math.h>

/* A node's operands x, y and z, its result, and the result's cotangent. */
typedef struct {
    Graph *graph;
    Value *x;
    Value *y;
    Value *z;
    Value *result;
    Value *cotangent;
} Terms;

static Value *number(const Terms *t, double value) {
    return build_scalar(t->graph, t->result->dtype, value);
}

static Value *apply(const Terms *t, Map map, Value *x) {
    return build_unary(t->graph, map, x);
}

/* scale * x * y + offset */
static Value *product_plus(const Terms *t, double scale, Value *x, Value *y, double offset) {
    return build_ternary(t->graph, MAP_MULTIPLY_ADD, build_scale(t->graph, x, scale), y, number(t, offset));
}

static Value *one_minus(const Terms *t, Value *x) {
    return build_subtract(t->graph, number(t, 1), x);
}

static Value *times(const Terms *t, Value *slope) {
    return build_multiply(t->graph, t->cotangent, slope);
}

static Value *over(const Terms *t, Value *divisor) {
    return build_divide(t->graph, t->cotangent, divisor);
}

static Value *gelu_curvature(const Terms *t) {
    Value *density = apply(t, MAP_EXP, product_plus(t, -0.5, t->x, t->x, -0.5 * log(2 * M_PI)));
    return build_multiply(t->graph, density, product_plus(t, -1, t->x, t->x, 2));
}

/* Of x s, where s = sigmoid(u) and u = linear x + cubic x^3:
 * s (1 - s) (2 u' + x u'' + x u'^2 (1 - 2 s)). */
static Value *gated_curvature(const Terms *t, double linear, double cubic) {
    Graph *graph = t->graph;
    Value *square = build_multiply(graph, t->x, t->x);
    Value *inner = build_multiply(graph, t->x, product_plus(t, 1, square, number(t, cubic), linear));
    Value *share = apply(t, MAP_SIGMOID, inner);
    Value *rate = product_plus(t, 1, square, number(t, 3 * cubic), linear);
    Value *bend =
        build_multiply(graph, build_multiply(graph, t->x, rate), product_plus(t, 1, share, number(t, -2), 1));
    Value *sum = build_add(graph, product_plus(t, 1, square, number(t, 12 * cubic), 2 * linear),
                           build_multiply(graph, bend, rate));
    return build_multiply(graph, build_multiply(graph, share, one_minus(t, share)), sum);
}

static Value *trigonometric_gradient(const Terms *t, Map map) {
    switch (map) {
    case MAP_SIN:
        return times(t, apply(t, MAP_COS, t->x));
    case MAP_COS:
        return times(t, apply(t, MAP_NEGATE, apply(t, MAP_SIN, t->x)));
    case MAP_TAN:
        return times(t, product_plus(t, 1, t->result, t->result, 1));
    case MAP_ASIN:
        return over(t, apply(t, MAP_SQUARE_ROOT, product_plus(t, -1, t->x, t->x, 1)));
    case MAP_ACOS:
        return apply(t, MAP_NEGATE, trigonometric_gradient(t, MAP_ASIN));
    case MAP_ATAN:
        return over(t, product_plus(t, 1, t->x, t->x, 1));
    case MAP_SINH:
        return times(t, apply(t, MAP_COSH, t->x));
    case MAP_COSH:
        return times(t, apply(t, MAP_SINH, t->x));
    case MAP_TANH:
        return times(t, product_plus(t, -1, t->result, t->result, 1));
    case MAP_ASINH:
        return over(t, apply(t, MAP_SQUARE_ROOT, product_plus(t, 1, t->x, t->x, 1)));
    case MAP_ACOSH:
        return over(t, apply(t, MAP_SQUARE_ROOT, product_plus(t, 1, t->x, t->x, -1)));
    case MAP_ATANH:
        return over(t, product_plus(t, -1, t->x, t->x, 1));
    default:
        return NULL;
    }
}

static Value *unary_gradient(const Terms *t, Map map) {
    Graph *graph = t->graph;
    switch (map) {
    case MAP_CAST:
        return build_cast(graph, t->cotangent, t->x->dtype);
    case MAP_NEGATE:
        return apply(t, MAP_NEGATE, t->cotangent);
    case MAP_ABSOLUTE:
        return times(t, apply(t, MAP_SIGN, t->x));
    case MAP_RECIPROCAL:
        return times(t, build_multiply(graph, apply(t, MAP_NEGATE, t->result), t->result));
    case MAP_SQUARE_ROOT:
        return over(t, build_scale(graph, t->result, 2));
    case MAP_EXP:
        return times(t, t->result);
    case MAP_EXP_MINUS_ONE:
        return times(t, build_add(graph, t->result, number(t, 1)));
    case MAP_LOG:
        return over(t, t->x);
    case MAP_LOG_ONE_PLUS:
        return over(t, build_add(graph, t->x, number(t, 1)));
    case MAP_ERF:
        return times(t, apply(t, MAP_EXP, product_plus(t, -1, t->x, t->x, log(M_2_SQRTPI))));
    case MAP_RELU:
        return build_binary(graph, MAP_PASS_POSITIVE, t->cotangent, t->result);
    case MAP_SIGMOID:
        return times(t, build_multiply(graph, t->result, one_minus(t, t->result)));
    case MAP_SOFTPLUS:
        return times(t, apply(t, MAP_SIGMOID, t->x));
    case MAP_GELU:
        return times(t, apply(t, MAP_GELU_SLOPE, t->x));
    case MAP_GELU_SLOPE:
        return times(t, gelu_curvature(t));
    case MAP_HARD_SWISH:
        return times(t, apply(t, MAP_HARD_SWISH_SLOPE, t->x));
    case MAP_HARD_SWISH_SLOPE:
        return build_binary(graph, MAP_PASS_POSITIVE, build_scale(graph, t->cotangent, 1.0 / 3),
                            product_plus(t, -1, t->x, t->x, 9));
    case MAP_GELU_TANH:
        return times(t, apply(t, MAP_GELU_TANH_SLOPE, t->x));
    case MAP_GELU_TANH_SLOPE:
        return times(t, gated_curvature(t, GELU_LINEAR, GELU_CUBIC));
    case MAP_SILU:
        return times(t, apply(t, MAP_SILU_SLOPE, t->x));
    case MAP_SILU_SLOPE:
        return times(t, gated_curvature(t, 1, 0));
    default:
        return trigonometric_gradient(t, map);
    }
}

/* All of the cotangent for the operand that wins, and half for each in a tie. */
static Value *winner_gradient(const Terms *t, Map wins, Value *own, Value *other) {
    Graph *graph = t->graph;
    Value *tied = build_where(graph, build_binary(graph, MAP_EQUAL, own, other),
                              build_scale(graph, t->cotangent, 0.5), number(t, 0));
    return build_where(graph, build_binary(graph, wins, own, other), t->cotangent, tied);
}

static Value *power_gradient(const Terms *t, bool first) {
    Graph *graph = t->graph;
    Value *slope =
        first
            ? build_multiply(graph, t->y,
                             build_binary(graph, MAP_POWER, t->x, build_subtract(graph, t->y, number(t, 1))))
            : build_multiply(graph, t->result, apply(t, MAP_LOG, t->x));
    Value *flat = build_binary(graph, MAP_EQUAL, first ? t->y : t->x, number(t, 0));
    return times(t, build_where(graph, flat, number(t, 0), slope));
}

static Value *binary_gradient(const Terms *t, Map map, bool first) {
    Graph *graph = t->graph;
    Value *own = first ? t->x : t->y;
    Value *other = first ? t->y : t->x;
    switch (map) {
    case MAP_ADD:
        return t->cotangent;
    case MAP_SUBTRACT:
        return first ? t->cotangent : apply(t, MAP_NEGATE, t->cotangent);
    case MAP_MULTIPLY:
        return times(t, other);
    case MAP_DIVIDE:
        return first ? over(t, t->y) : apply(t, MAP_NEGATE, build_multiply(graph, over(t, t->y), t->result));
    case MAP_MODULO:
    case MAP_REMAINDER:
        return first ? t->cotangent
                     : times(t, apply(t, MAP_ROUND,
                                      build_divide(graph, build_subtract(graph, t->result, t->x), t->y)));
    case MAP_POWER:
        return power_gradient(t, first);
    case MAP_MAXIMUM:
        return winner_gradient(t, MAP_GREATER, own, other);
    case MAP_MINIMUM:
        return winner_gradient(t, MAP_LESS, own, other);
    case MAP_PASS_POSITIVE:
        return first ? build_binary(graph, MAP_PASS_POSITIVE, t->cotangent, t->y) : NULL;
    default:
        return NULL;
    }
}

static Value *over_root_gradient(const Terms *t, int operand) {
    Graph *graph = t->graph;
    Value *of_dividend = build_ternary(graph, MAP_OVER_ROOT, t->cotangent, t->y, t->z);
    if (operand == 0) {
        return of_dividend;
    }
    Value *of_divisor = apply(t, MAP_NEGATE, build_multiply(graph, of_dividend, t->result));
    return operand == 2
               ? of_divisor
               : build_divide(graph, of_divisor, build_scale(graph, apply(t, MAP_SQUARE_ROOT, t->y), 2));
}

static Value *ternary_gradient(const Terms *t, Map map, int operand) {
    switch (map) {
    case MAP_MULTIPLY_ADD:
        return operand == 2 ? t->cotangent : times(t, operand == 0 ? t->y : t->x);
    case MAP_LERP:
        if (operand == 2) {
            return times(t, build_subtract(t->graph, t->y, t->x));
        }
        return times(t, operand == 0 ? one_minus(t, t->z) : t->z);
    case MAP_LERP_SQUARE:
        return times(t, operand == 0 ? one_minus(t, t->z)
                        : operand == 1
                            ? build_scale(t->graph, build_multiply(t->graph, t->y, t->z), 2)
                            : build_subtract(t->graph, build_multiply(t->graph, t->y, t->y), t->x));
    case MAP_OVER_ROOT:
        return over_root_gradient(t, operand);
    case MAP_WHERE:
        return operand == 1 ? build_where(t->graph, t->x, t->cotangent, number(t, 0))
                            : build_where(t->graph, t->x, number(t, 0), t->cotangent);
    default:
        return NULL;
    }
}

void elementwise_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    const Map map = node_map(node);
    const Terms terms = {graph,
                         node->operands[0],
                         node->operands[1],
                         node->operands[2],
                         node->results[0],
                         pullback->cotangents[0]};
    if (map == MAP_MULTIPLY && terms.x == terms.y) {
        /* The cotangent is often one number, which is cheaper to double than the product. */
        pullback->gradients[0] = build_multiply(graph, build_scale(graph, terms.cotangent, 2), terms.x);
        return;
    }
    for (int index = 0; index < node->rule->operand_count; index++) {
        if (!pullback->wanted[index]) {
            continue;
        }
        Value *full = NULL;
        if (node->rule->operand_count == 1) {
            full = unary_gradient(&terms, map);
        } else if (node->rule->operand_count == 2) {
            full = binary_gradient(&terms, map, index == 0);
        } else {
            full = ternary_gradient(&terms, map, index);
        }
        pullback->gradients[index] = full ? build_sum_to(graph, full, node->operands[index]->shape) : NULL;
    }
}
