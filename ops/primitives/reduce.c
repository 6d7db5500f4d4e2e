#include "ops/primitives/reduce.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/view.h"

enum { LANE_COUNT = 64 }; /* Running results, so that each call of the elementwise kernel does some work. */

static void reduce_part(const Call *call, const Tensor *parts, const Tensor *element) {
    const Reduction reduction = call->node->rule->reduction;
    const Map map = reduction_map(reduction);
    const DType dtype = dtype_is_float(element->dtype) ? DTYPE_F64 : element->dtype;
    int64_t memory[LANE_COUNT];
    Tensor lanes = tensor_dense(memory, dtype, SHAPE(clamp(shape_count(&parts[0].shape), 1, LANE_COUNT)));
    reduction_fill_identity(reduction, &lanes);
    Walk walk;
    for (walk_start(&walk, parts, 1); walk.length; walk_next(&walk)) {
        for (int64_t done = 0; done < walk.length; done += LANE_COUNT) {
            Row row = row_after(walk.rows[0], done);
            Tensor used = tensor_slice(&lanes, 0, 0, smaller(walk.length - done, LANE_COUNT));
            Tensor next = {
                .data = row.data, .dtype = row.dtype, .shape = used.shape, .strides = {row.stride}};
            map_tensors(map, (Tensor[]){used, next}, &used);
        }
    }
    for (int64_t left = lanes.shape.dims[0]; left > 1; left -= left / 2) {
        Tensor front = tensor_slice(&lanes, 0, 0, left / 2);
        map_tensors(map, (Tensor[]){front, tensor_slice(&lanes, 0, left - left / 2, left / 2)}, &front);
    }
    row_convert((Row){element->data, element->dtype, 1}, (Row){memory, dtype, 1}, 1);
}

static void reduce(const Call *call) {
    op_fold(call, reduce_part);
}

/* Where no element is zero, each gets the product of the others. A lone zero gets it too, and the rest
 * nothing. */
static Value *product_of_others(Graph *graph, const Node *node, const Grouping *grouping) {
    Value *x = node->operands[0];
    Value *is_zero = build_with_scalar(graph, MAP_EQUAL, x, 0);
    Value *own_zeros = build_cast(graph, is_zero, x->dtype);
    Value *nonzero = build_add(graph, x, own_zeros);
    NodeSpec spec = {.op = node->op,
                     .rule = node->rule,
                     .operands = {nonzero, node->operands[1]},
                     .dtypes = {x->dtype},
                     .attributes = node->attributes,
                     .attributes_size = node->attributes_size};
    Value *others = build_divide(graph, grouping->spread(graph, node, op_apply(graph, &spec)[0]), nonzero);
    Value *zeros = grouping->spread(graph, node, grouping->sum(graph, node, own_zeros));
    return build_where(graph, build_binary(graph, MAP_EQUAL, zeros, own_zeros), others,
                       build_scalar(graph, x->dtype, 0));
}

Value *build_reduction_gradient(Graph *graph, const Pullback *pullback, const Grouping *grouping) {
    const Node *node = pullback->node;
    Value *cotangent = pullback->cotangents[0];
    if (node->rule->reduction == REDUCE_SUM) {
        return grouping->spread(graph, node, cotangent);
    }
    if (node->rule->reduction == REDUCE_PRODUCT) {
        return build_multiply(graph, grouping->spread(graph, node, cotangent),
                              product_of_others(graph, node, grouping));
    }
    Value *wins =
        build_binary(graph, MAP_EQUAL, node->operands[0], grouping->spread(graph, node, node->results[0]));
    Value *winners = build_cast(graph, wins, cotangent->dtype);
    Value *share = build_divide(graph, cotangent, grouping->sum(graph, node, winners));
    return build_multiply(graph, grouping->spread(graph, node, share), winners);
}

static Value *sum_groups(Graph *graph, const Node *node, Value *elements) {
    return build_sum_along(graph, elements, &node->rule->operands[0], &node->rule->results[0],
                           node->results[0]->shape);
}

static Value *spread_groups(Graph *graph, const Node *node, Value *groups) {
    return build_spread_along(graph, groups, &node->rule->results[0], &node->rule->operands[0],
                              node->operands[0]->shape);
}

static void reduce_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] =
        build_reduction_gradient(graph, pullback, &(Grouping){sum_groups, spread_groups});
}

const Op op_reduce = {.name = "reduce", .gradient = reduce_gradient, .reference = reduce};

Axes node_reduced_axes(const Node *node, int result) {
    Axes axes = 0;
    for (int axis = 0; axis < node->rule->operands[0].rank; axis++) {
        axes |= mapping_axis(&node->rule->results[result], node->rule->operands[0].factors[axis]) < 0
                    ? axis_bit(axis)
                    : 0;
    }
    return axes;
}

/* Reduces over `axes`, of which the `dropped` ones do not stay as 1. */
static Value *build_reduce_dropping(Graph *graph, Reduction reduction, Value *x, Axes axes, Axes dropped) {
    if (!op_check_axes(graph, x, axes)) {
        return graph->poison;
    }
    if (!axes) {
        return x;
    }
    Rule rule = {.operand_count = 1,
                 .result_count = 1,
                 .reduction = reduction,
                 .linear = reduction == REDUCE_SUM,
                 .flops = 1};
    rule.operands[0] = rule_add_factors(&rule, &x->shape);
    Mapping *result = &rule.results[0];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(dropped & axis_bit(axis))) {
            result->factors[result->rank++] = (int8_t)(axes & axis_bit(axis) ? NO_FACTOR : axis);
        }
    }
    return op_apply(graph,
                    &(NodeSpec){.op = &op_reduce, .rule = &rule, .operands = {x}, .dtypes = {x->dtype}})[0];
}

Value *build_reduce(Graph *graph, Reduction reduction, Value *x, Axes axes, bool keep) {
    return build_reduce_dropping(graph, reduction, x, axes, keep ? 0 : axes);
}

Value *build_mean(Graph *graph, Value *x, Axes axes, bool keep) {
    Shape reduced = shape_keep(&x->shape, axes);
    double count = (double)shape_count(&reduced);
    Value *sum = build_reduce(graph, REDUCE_SUM, x, axes, keep);
    return dtype_is_float(x->dtype) ? build_scale(graph, sum, 1 / count)
                                    : build_with_scalar(graph, MAP_DIVIDE, sum, count);
}

Value *build_sum_to(Graph *graph, Value *x, Shape shape) {
    const int added = x->shape.rank - shape.rank;
    Axes axes = axes_between(0, added);
    for (int axis = 0; axis < shape.rank && added >= 0; axis++) {
        axes |= shape.dims[axis] != x->shape.dims[added + axis] ? axis_bit(added + axis) : 0;
    }
    return build_reduce_dropping(graph, REDUCE_SUM, x, axes, axes_between(0, added));
}

Value *build_arg_extreme(Graph *graph, Reduction reduction, Value *x, int axis, bool last) {
    if (!op_check_axis(graph, x, axis)) {
        return graph->poison;
    }
    /* f32 has the vector kernels, and counts exactly up to 2^24. */
    const int64_t extent = x->shape.dims[axis];
    const DType counter = x->dtype == DTYPE_F32 && extent < (1 << 24) ? DTYPE_F32 : DTYPE_I64;
    Value *wins = build_binary(graph, MAP_EQUAL, x, build_reduce(graph, reduction, x, axis_bit(axis), true));
    if (dtype_is_float(x->dtype)) {
        wins = build_binary(graph, MAP_OR, wins, build_unary(graph, MAP_IS_NAN, x));
    }
    Value *places = build_where(graph, wins, build_iota(graph, counter, extent, axis, x->shape.rank),
                                build_scalar(graph, counter, last ? 0 : (double)extent));
    return build_cast(
        graph, build_reduce(graph, last ? REDUCE_MAX : REDUCE_MIN, places, axis_bit(axis), true), DTYPE_I64);
}
