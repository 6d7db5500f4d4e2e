#include "ops/composites/softmax.h"

#include "ops/build.h"
#include "ops/composites/inner.h"
#include "ops/primitives/lookup.h"

#include <math.h>

enum { SOFTMAX_FLOPS = 14 };

bool softmax_is_safe(const Node *node) {
    return *(const bool *)node->attributes;
}

static Value *replace_number(Graph *graph, Value *x, double number, double replacement) {
    return build_where(graph, build_with_scalar(graph, MAP_EQUAL, x, number),
                       build_scalar(graph, x->dtype, replacement), x);
}

Exponentials build_exponentials(Graph *graph, Value *x, Axes axes, bool safe) {
    Exponentials parts = {.peak = build_reduce(graph, REDUCE_MAX, x, axes, true)};
    parts.peak = safe ? replace_number(graph, parts.peak, -INFINITY, 0) : parts.peak;
    parts.shifted = build_subtract(graph, x, parts.peak);
    parts.powers = build_unary(graph, MAP_EXP, parts.shifted);
    parts.sum = build_reduce(graph, REDUCE_SUM, parts.powers, axes, true);
    return parts;
}

static void softmax_decompose(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    Exponentials parts = build_exponentials(graph, operands[0], inner_axes(node), softmax_is_safe(node));
    Value *sum = softmax_is_safe(node) ? replace_number(graph, parts.sum, 0, 1) : parts.sum;
    results[0] = build_multiply(graph, parts.powers, build_unary(graph, MAP_RECIPROCAL, sum));
}

static void softmax_gradient(Graph *graph, Pullback *pullback) {
    Value *result = pullback->node->results[0];
    Value *cotangent = pullback->cotangents[0];
    Value *mean = build_reduce(graph, REDUCE_SUM, build_multiply(graph, cotangent, result),
                               inner_axes(pullback->node), true);
    pullback->gradients[0] = build_multiply(graph, build_subtract(graph, cotangent, mean), result);
}

static void log_softmax_decompose(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    Exponentials parts = build_exponentials(graph, operands[0], inner_axes(node), false);
    results[0] = build_subtract(graph, parts.shifted, build_unary(graph, MAP_LOG, parts.sum));
}

static void log_softmax_gradient(Graph *graph, Pullback *pullback) {
    Value *cotangent = pullback->cotangents[0];
    Value *total = build_reduce(graph, REDUCE_SUM, cotangent, inner_axes(pullback->node), true);
    Value *shares = build_unary(graph, MAP_EXP, pullback->node->results[0]);
    pullback->gradients[0] = build_subtract(graph, cotangent, build_multiply(graph, shares, total));
}

/* The results are the loss, then the peak and the sum, which spare the gradient a copy of the logits. */
static void cross_entropy_decompose(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    Value *picked = build_take_label(graph, operands[0], operands[1], __builtin_ctz(inner_axes(node)));
    Exponentials parts = build_exponentials(graph, operands[0], inner_axes(node), false);
    results[0] =
        build_add(graph, build_unary(graph, MAP_LOG, parts.sum), build_subtract(graph, parts.peak, picked));
    results[1] = parts.peak;
    results[2] = parts.sum;
}

/* The peak counts as a constant: nothing that is made from it and the sum depends on its value. */
static void cross_entropy_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    Value *logits = node->operands[0];
    Value *zero = build_scalar(graph, logits->dtype, 0);
    Value *of_loss = pullback->cotangents[0] ? pullback->cotangents[0] : zero;
    Value *of_sum = build_divide(graph, of_loss, node->results[2]);
    of_sum = pullback->cotangents[2] ? build_add(graph, of_sum, pullback->cotangents[2]) : of_sum;

    /* f32 has the vector kernels, and counts exactly up to 2^24. */
    const int axis = __builtin_ctz(inner_axes(node));
    const DType counter = logits->shape.dims[axis] < (1 << 24) ? DTYPE_F32 : DTYPE_I64;
    Value *classes = build_iota(graph, counter, logits->shape.dims[axis], axis, logits->shape.rank);
    Value *labels = build_cast(graph, node->operands[1], counter);
    Value *against = build_unary(graph, MAP_NEGATE, of_loss);
    Value *powers = build_unary(graph, MAP_EXP, build_subtract(graph, logits, node->results[1]));
    Value *at_label = build_where(graph, build_binary(graph, MAP_EQUAL, classes, labels), against, zero);
    pullback->gradients[0] = build_ternary(graph, MAP_MULTIPLY_ADD, powers, of_sum, at_label);
}

const Op op_softmax = {.name = "softmax", .gradient = softmax_gradient, .decompose = softmax_decompose};
const Op op_log_softmax = {
    .name = "log_softmax", .gradient = log_softmax_gradient, .decompose = log_softmax_decompose};
const Op op_cross_entropy = {
    .name = "cross_entropy", .gradient = cross_entropy_gradient, .decompose = cross_entropy_decompose};

static Value *build_any_softmax(Graph *graph, const Op *op, Value *x, Axes axes, bool safe) {
    Rule rule = {.operand_count = 1, .result_count = 1, .flops = SOFTMAX_FLOPS};
    Mapping statistic;
    if (!inner_rule(graph, &rule, x, axes, &statistic)) {
        return graph->poison;
    }
    rule.results[0] = rule.operands[0];
    return op_apply(graph, &(NodeSpec){.op = op,
                                       .rule = &rule,
                                       .operands = {x},
                                       .dtypes = {x->dtype},
                                       .attributes = &safe,
                                       .attributes_size = sizeof safe})[0];
}

Value *build_softmax(Graph *graph, Value *x, Axes axes, bool safe) {
    return build_any_softmax(graph, &op_softmax, x, axes, safe);
}

Value *build_log_softmax(Graph *graph, Value *x, Axes axes) {
    return build_any_softmax(graph, &op_log_softmax, x, axes, false);
}

Value *build_cross_entropy(Graph *graph, Value *logits, Value *labels, int axis) {
    Rule rule = {.operand_count = 2, .result_count = 3, .flops = SOFTMAX_FLOPS};
    if (!op_check_axis(graph, logits, axis) ||
        !inner_rule(graph, &rule, logits, axis_bit(axis), &rule.operands[1])) {
        return graph->poison;
    }
    Shape needed = shape_keep(&logits->shape, ~axis_bit(axis));
    if (!shape_equal(&labels->shape, &needed) || dtype_is_float(labels->dtype) ||
        labels->dtype == DTYPE_BOOL) {
        return graph_refuse(graph, "the labels are %s %s, but must be integers of shape %s",
                            dtype_name(labels->dtype), shape_text(&labels->shape).text,
                            shape_text(&needed).text);
    }
    rule.results[0] = rule.results[1] = rule.results[2] = rule.operands[1];
    const DType dtype = logits->dtype;
    return op_apply(graph, &(NodeSpec){.op = &op_cross_entropy,
                                       .rule = &rule,
                                       .operands = {logits, labels},
                                       .dtypes = {dtype, dtype, dtype}})[0];
}
