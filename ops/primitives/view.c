#include "ops/primitives/view.h"

#include "ops/build.h"

static bool arrange_view(const Call *call, Tensor *view) {
    const Rule *rule = call->node->rule;
    *view = call->operands[0];
    view->shape = call->results[0].shape;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int source = mapping_axis(&rule->operands[0], rule->results[0].factors[axis]);
        view->strides[axis] = source < 0 ? 0 : call->operands[0].strides[source];
    }
    return true;
}

Value *build_spread_along(Graph *graph, Value *x, const Mapping *narrow, const Mapping *wide, Shape shape) {
    int sources[MAX_RANK] = {0};
    for (int axis = 0; axis < wide->rank; axis++) {
        sources[axis] = wide->factors[axis] == NO_FACTOR ? -1 : mapping_axis(narrow, wide->factors[axis]);
    }
    return build_arrange(graph, x, shape, sources);
}

Value *build_sum_along(Graph *graph, Value *x, const Mapping *wide, const Mapping *narrow, Shape shape) {
    Axes repeated = 0;
    Mapping left = {0};
    for (int axis = 0; axis < wide->rank; axis++) {
        if (wide->factors[axis] == NO_FACTOR || mapping_axis(narrow, wide->factors[axis]) < 0) {
            repeated |= axis_bit(axis);
        } else {
            left.factors[left.rank++] = wide->factors[axis];
        }
    }
    return build_spread_along(graph, build_reduce(graph, REDUCE_SUM, x, repeated, false), &left, narrow,
                              shape);
}

static void arrange_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    pullback->gradients[0] = build_sum_along(graph, pullback->cotangents[0], &node->rule->results[0],
                                             &node->rule->operands[0], node->operands[0]->shape);
}

const Op op_arrange = {
    .name = "arrange", .gradient = arrange_gradient, .reference = op_copy_view, .view = arrange_view};

Value *build_arrange(Graph *graph, Value *x, Shape shape, const int *sources) {
    Rule rule = {.operand_count = 1, .result_count = 1, .linear = 1};
    rule.results[0] = rule_add_factors(&rule, &shape);
    Mapping *mapping = &rule.operands[0];
    mapping->rank = (int8_t)x->shape.rank;
    bool unchanged = shape_equal(&shape, &x->shape);
    int named = 0;
    for (int own = 0; own < x->shape.rank; own++) {
        mapping->factors[own] = NO_FACTOR;
        for (int axis = 0; axis < shape.rank; axis++) {
            if (sources[axis] == own && shape.dims[axis] == x->shape.dims[own]) {
                mapping->factors[own] = (int8_t)axis;
            }
        }
        named += mapping->factors[own] != NO_FACTOR || x->shape.dims[own] == 1;
        unchanged = unchanged && mapping->factors[own] == own;
    }
    if (named < x->shape.rank) {
        return graph_refuse(graph, "cannot arrange a tensor of shape %s as %s", shape_text(&x->shape).text,
                            shape_text(&shape).text);
    }
    return unchanged
               ? x
               : op_apply(
                     graph,
                     &(NodeSpec){.op = &op_arrange, .rule = &rule, .operands = {x}, .dtypes = {x->dtype}})[0];
}

Value *build_transpose(Graph *graph, Value *x, const int *permutation) {
    Shape shape = {.rank = x->shape.rank};
    Axes seen = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!op_check_axis(graph, x, permutation[axis])) {
            return graph->poison;
        }
        seen |= axis_bit(permutation[axis]);
        shape.dims[axis] = x->shape.dims[permutation[axis]];
    }
    if (seen != axes_between(0, shape.rank)) {
        return graph_refuse(graph, "the permutation names an axis twice");
    }
    return build_arrange(graph, x, shape, permutation);
}

Value *build_broadcast(Graph *graph, Value *x, Shape shape) {
    Shape both;
    if (!shape_broadcast(&x->shape, &shape, &both) || !shape_equal(&both, &shape)) {
        return graph_refuse(graph, "cannot broadcast %s to %s", shape_text(&x->shape).text,
                            shape_text(&shape).text);
    }
    int sources[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        sources[axis] = axis - (shape.rank - x->shape.rank);
    }
    return build_arrange(graph, x, shape, sources);
}

static bool reshape_view(const Call *call, Tensor *view) {
    return tensor_reshape(&call->operands[0], &call->results[0].shape, view);
}

static void reshape_copy(const Call *call) {
    const Tensor *from = &call->operands[0];
    const Tensor *to = &call->results[0];
    Tensor view;
    if (tensor_reshape(to, &from->shape, &view)) {
        tensor_copy(&view, from);
    } else if (tensor_reshape(from, &to->shape, &view)) {
        tensor_copy(to, &view);
    } else {
        int64_t read[MAX_RANK] = {0};
        int64_t written[MAX_RANK] = {0};
        do {
            row_convert((Row){tensor_at(to, written), to->dtype, 1},
                        (Row){tensor_at(from, read), from->dtype, 1}, 1);
            shape_next(&to->shape, written);
        } while (shape_next(&from->shape, read));
    }
}

static void reshape_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] =
        build_reshape(graph, pullback->cotangents[0], pullback->node->operands[0]->shape);
}

const Op op_reshape = {
    .name = "reshape", .gradient = reshape_gradient, .reference = reshape_copy, .view = reshape_view};
const Op op_stop_gradient = {.name = "stop_gradient", .reference = reshape_copy, .view = reshape_view};

/* A dimension belongs to the factor in which it ends. `ends` has the running products at which factors end.
 */
static Mapping reshape_mapping(const Shape *shape, const int64_t *ends, int factor_count) {
    Mapping mapping = {.rank = (int8_t)shape->rank};
    int64_t product = 1;
    for (int axis = 0, factor = 0; axis < shape->rank; axis++) {
        product *= shape->dims[axis];
        while (factor < factor_count && ends[factor] < product) {
            factor++;
        }
        mapping.factors[axis] = (int8_t)(shape->dims[axis] > 1 && factor < factor_count ? factor : NO_FACTOR);
    }
    return mapping;
}

Rule reshape_rule(const Shape *from, const Shape *to) {
    Rule rule = {.operand_count = 1, .result_count = 1, .linear = 1, .reshapes = true};
    int64_t ends[MAX_RANK];
    int64_t closed = 1;
    int64_t before = 1;
    int64_t after = 1;
    for (int own = 0, axis = 0; own < from->rank && shape_count(to) > 0; own++) {
        before *= from->dims[own];
        while (after < before) {
            after *= to->dims[axis++];
        }
        if (after == before && before > closed) {
            ends[rule_add_factor(&rule, before / closed, FACTOR_FREE)] = before;
            closed = before;
        }
    }
    rule.operands[0] = reshape_mapping(from, ends, rule.factor_count);
    rule.results[0] = reshape_mapping(to, ends, rule.factor_count);
    return rule;
}

static Value *build_regrouping(Graph *graph, const Op *op, Value *x, const Shape *shape) {
    const Rule rule = reshape_rule(&x->shape, shape);
    return op_apply(
        graph,
        &(NodeSpec){.op = op, .rule = &rule, .operands = {x}, .dtypes = {x->dtype}, .shape = shape})[0];
}

Value *build_reshape(Graph *graph, Value *x, Shape shape) {
    if (!shape_is_valid(&shape) || shape_count(&shape) != shape_count(&x->shape)) {
        return graph_refuse(graph, "cannot reshape %s to %s", shape_text(&x->shape).text,
                            shape_text(&shape).text);
    }
    return shape_equal(&shape, &x->shape) ? x : build_regrouping(graph, &op_reshape, x, &shape);
}

Value *build_identity(Graph *graph, Value *x) {
    return build_regrouping(graph, &op_reshape, x, &x->shape);
}

Value *build_stop_gradient(Graph *graph, Value *x) {
    return build_regrouping(graph, &op_stop_gradient, x, &x->shape);
}
