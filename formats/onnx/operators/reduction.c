/* Reductions, and other operators that run along an axis. */
#include "formats/onnx/operators/lowering.h"

#include <math.h>

enum { SINGLE_AXIS_SOFTMAX_OPSET = 13 }; /* Before it, the softmax family spans all axes from `axis` on. */

static Axes reduced_axes(Lowering *node) {
    int rank = node->inputs[0]->shape.rank;
    Integers axes = input_integers(node, 1);
    if (axes.count) {
        return checked_axes(node, axes, rank);
    }
    return attribute_integer(node, "noop_with_empty_axes", 0) ? 0 : axes_between(0, rank);
}

static bool keeps_axes(Lowering *node) {
    return attribute_integer(node, "keepdims", 1);
}

static Value *reduce(Lowering *node, Reduction reduction, Value *x) {
    Axes axes = reduced_axes(node);
    return axes ? build_reduce(node->graph, reduction, x, axes, keeps_axes(node)) : x;
}

/* A function of real numbers, for any type. */
static Value *real_function(Lowering *node, Map map, Value *x) {
    Value *real = dtype_is_float(x->dtype) ? x : build_cast(node->graph, x, DTYPE_F64);
    return build_cast(node->graph, build_unary(node->graph, map, real), x->dtype);
}

static Value *lower_sum(Lowering *node) {
    return reduce(node, REDUCE_SUM, node->inputs[0]);
}

static Value *lower_max(Lowering *node) {
    return reduce(node, REDUCE_MAX, node->inputs[0]);
}

static Value *lower_min(Lowering *node) {
    return reduce(node, REDUCE_MIN, node->inputs[0]);
}

static Value *lower_product(Lowering *node) {
    return reduce(node, REDUCE_PRODUCT, node->inputs[0]);
}

static Value *lower_mean(Lowering *node) {
    Axes axes = reduced_axes(node);
    return axes ? build_mean(node->graph, node->inputs[0], axes, keeps_axes(node)) : node->inputs[0];
}

static Value *lower_l1(Lowering *node) {
    return reduce(node, REDUCE_SUM, build_unary(node->graph, MAP_ABSOLUTE, node->inputs[0]));
}

static Value *lower_sum_square(Lowering *node) {
    return reduce(node, REDUCE_SUM, build_multiply(node->graph, node->inputs[0], node->inputs[0]));
}

/* A square root whose gradient at 0 is 0, as that of a norm is in PyTorch. */
static Value *root_of_squares(Lowering *node, Value *squares) {
    Value *zero = build_with_scalar(node->graph, MAP_EQUAL, squares, 0);
    Value *nonzero = build_where(node->graph, zero, scalar_like(node, squares, 1), squares);
    return build_where(node->graph, zero, scalar_like(node, squares, 0),
                       real_function(node, MAP_SQUARE_ROOT, nonzero));
}

static Value *lower_l2(Lowering *node) {
    return root_of_squares(node, lower_sum_square(node));
}

static Value *lower_log_sum(Lowering *node) {
    return real_function(node, MAP_LOG, lower_sum(node));
}

static Value *lower_log_sum_exp(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Axes axes = reduced_axes(node);
    if (!axes) {
        return x;
    }
    Value *peak = build_stop_gradient(graph, build_reduce(graph, REDUCE_MAX, x, axes, true));
    Value *finite = build_with_scalar(graph, MAP_LESS, build_unary(graph, MAP_ABSOLUTE, peak), INFINITY);
    peak = keep_where(node, finite, peak, 0);
    Value *sum = build_reduce(graph, REDUCE_SUM, build_unary(graph, MAP_EXP, build_subtract(graph, x, peak)),
                              axes, true);
    Value *result = build_add(graph, build_unary(graph, MAP_LOG, sum), peak);
    return keeps_axes(node) ? result : squeeze(node, result, axes);
}

static Value *arg_extreme(Lowering *node, Reduction reduction) {
    int axis = attribute_axis(node, 0, node->inputs[0]->shape.rank);
    bool last = attribute_integer(node, "select_last_index", 0);
    Value *places = build_arg_extreme(node->graph, reduction, node->inputs[0], axis, last);
    return keeps_axes(node) ? places : squeeze(node, places, axis_bit(axis));
}

static Value *lower_arg_max(Lowering *node) {
    return arg_extreme(node, REDUCE_MAX);
}

static Value *lower_arg_min(Lowering *node) {
    return arg_extreme(node, REDUCE_MIN);
}

static Axes softmax_axes(Lowering *node) {
    int rank = node->inputs[0]->shape.rank;
    if (node->scope->opset < SINGLE_AXIS_SOFTMAX_OPSET) {
        return axes_between(attribute_axis(node, 1, rank), rank);
    }
    return axis_bit(attribute_axis(node, -1, rank));
}

static Value *lower_softmax(Lowering *node) {
    return build_softmax(node->graph, node->inputs[0], softmax_axes(node), false);
}

static Value *lower_log_softmax(Lowering *node) {
    return build_log_softmax(node->graph, node->inputs[0], softmax_axes(node));
}

static Value *lower_hardmax(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    int axis = attribute_axis(node, -1, x->shape.rank);
    Value *places = build_iota(graph, DTYPE_I64, x->shape.dims[axis], axis, x->shape.rank);
    Value *first = build_arg_extreme(graph, REDUCE_MAX, x, axis, false);
    return build_cast(graph, build_binary(graph, MAP_EQUAL, places, first), x->dtype);
}

static Value *lower_cumulative_sum(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    int axis = checked_axis(node, input_integer(node, 1, 0), x->shape.rank);
    bool reverse = attribute_integer(node, "reverse", 0);
    int64_t extent = x->shape.dims[axis];
    if (attribute_integer(node, "exclusive", 0) && extent) {
        x = build_embed(graph, build_slice(graph, x, axis, reverse, extent - 1, 1), axis, !reverse, extent,
                        1);
    }
    return build_cumulative_sum(graph, x, axis, reverse);
}

static Value *lower_top_k(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    int axis = attribute_axis(node, -1, x->shape.rank);
    int64_t count = input_integer(node, 1, 0);
    if (count < 0 || count > x->shape.dims[axis]) {
        return refuse(node, "k is %" PRId64 ", on an axis of %" PRId64, count, x->shape.dims[axis]);
    }
    Value *order = build_argsort(graph, x, axis, attribute_integer(node, "largest", 1));
    node->outputs[1] = build_slice(graph, order, axis, 0, count, 1);
    return build_take_along(graph, x, node->outputs[1], axis);
}

#define REDUCTION(name, lower) \
    { name, lower, 1, "data axes!?", "keepdims noop_with_empty_axes" }

const Operator REDUCTION_OPERATORS[] = {
    {"ArgMax", lower_arg_max, 1, "data", "axis keepdims select_last_index"},
    {"ArgMin", lower_arg_min, 1, "data", "axis keepdims select_last_index"},
    {"CumSum", lower_cumulative_sum, 1, "x axis!", "exclusive reverse"},
    {"Hardmax", lower_hardmax, SINGLE_AXIS_SOFTMAX_OPSET, "input", "axis"},
    {"LogSoftmax", lower_log_softmax, 1, "input", "axis"},
    REDUCTION("ReduceL1", lower_l1),
    REDUCTION("ReduceL2", lower_l2),
    REDUCTION("ReduceLogSum", lower_log_sum),
    REDUCTION("ReduceLogSumExp", lower_log_sum_exp),
    REDUCTION("ReduceMax", lower_max),
    REDUCTION("ReduceMean", lower_mean),
    REDUCTION("ReduceMin", lower_min),
    REDUCTION("ReduceProd", lower_product),
    REDUCTION("ReduceSum", lower_sum),
    REDUCTION("ReduceSumSquare", lower_sum_square),
    {"Softmax", lower_softmax, 1, "input", "axis"},
    {"TopK", lower_top_k, 1, "X k!", "axis largest sorted"},
    {0},
};
