#include "ops/primitives/lookup.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/gradient.h"
#include "ops/kernels/lookup.h"
#include "ops/primitives/reduce.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int32_t axes_after; /* How many axes of the table follow the indexed one. Batching adds axes in front. */
    int16_t of_labels;
    int16_t strict; /* A negative index is out of range, as a negative label is. */
} LookupAttributes;

static int indexed_axis(const Node *node, int table_rank) {
    return table_rank - 1 - ((const LookupAttributes *)node->attributes)->axes_after;
}

/* A tensor with the dense one's axes. It does not move along `skipped`, an axis of its own, or -1. */
static Tensor seen_as_dense(const Tensor *tensor, const Mapping *mapping, int skipped, const Tensor *dense,
                            const Mapping *dense_mapping) {
    Tensor view = {.data = tensor->data, .dtype = tensor->dtype, .shape = dense->shape};
    for (int axis = 0; axis < dense_mapping->rank; axis++) {
        int own = dense_mapping->factors[axis] == NO_FACTOR
                      ? -1
                      : mapping_axis(mapping, dense_mapping->factors[axis]);
        view.strides[axis] = own < 0 || own == skipped ? 0 : tensor->strides[own];
    }
    return view;
}

static void run_lookup(const Call *call) {
    const Node *node = call->node;
    const Rule *rule = node->rule;
    const bool gathers = node->op == &op_gather;
    const int last = rule->operand_count - 1;
    const Tensor *table = gathers ? &call->operands[0] : &call->results[0];
    const Tensor *dense = gathers ? &call->results[0] : &call->operands[last - 1];
    const Mapping *dense_mapping = gathers ? &rule->results[0] : &rule->operands[last - 1];
    const int axis = indexed_axis(node, table->shape.rank);
    const int64_t start = gathers ? call->operand_starts[0][axis] : call->result_starts[0][axis];
    const bool of_labels = ((const LookupAttributes *)node->attributes)->of_labels;
    Lookup lookup = {
        .dense = *dense,
        .table = seen_as_dense(table, gathers ? &rule->operands[0] : &rule->results[0], axis, dense,
                               dense_mapping),
        .indices = seen_as_dense(&call->operands[last], &rule->operands[last], -1, dense, dense_mapping),
        .row_stride = table->strides[axis],
        .rows = {start, start + table->shape.dims[axis]},
        .extent = (gathers ? node->operands[0] : node->results[0])->shape.dims[axis],
        .wraps = !of_labels && !((const LookupAttributes *)node->attributes)->strict,
        .threads = call->threads,
    };
    int64_t bad = 0;
    if (gathers ? lookup_gather(&lookup, &bad) : lookup_scatter(&lookup, rule->reduction, &bad)) {
        return;
    }
    if (!of_labels && !error_is_set(call->error)) {
        call->error->has_culprit = true;
        call->error->culprit = bad;
    }
    if (of_labels) {
        error_set(call->error, STATUS_BAD_INPUT,
                  "the label %" PRId64 " is out of range for %" PRId64 " classes", bad, lookup.extent);
    } else {
        error_set(call->error, STATUS_BAD_INPUT,
                  "the index %" PRId64 " is out of range for a dimension of %" PRId64, bad, lookup.extent);
    }
}

static void scatter(const Call *call) {
    reduction_fill_identity(call->node->rule->reduction, &call->results[0]);
    run_lookup(call);
}

static void scatter_into(const Call *call) {
    if (call->results[0].data != call->operands[0].data) {
        tensor_copy(&call->results[0], &call->operands[0]);
    }
    run_lookup(call);
}

static Value *apply_lookup(Graph *graph, const Op *op, const Rule *rule, Value *const *operands,
                           const LookupAttributes *attributes) {
    NodeSpec spec = {.op = op,
                     .rule = rule,
                     .dtypes = {operands[0]->dtype},
                     .attributes = attributes,
                     .attributes_size = sizeof *attributes};
    memcpy(spec.operands, operands, rule->operand_count * sizeof *operands);
    const Value *indices = operands[rule->operand_count - 1];
    if (dtype_is_float(indices->dtype) || indices->dtype == DTYPE_BOOL) {
        return graph_refuse(graph, "%s must be integers, not %s",
                            attributes->of_labels ? "labels" : "indices", dtype_name(indices->dtype));
    }
    return op_apply(graph, &spec)[0];
}

static Mapping without_windows(Mapping mapping) {
    memset(mapping.windows, 0, sizeof mapping.windows);
    return mapping;
}

/* The scatter that transposes a gather, or the gather that transposes a scatter, applied to x. */
static Value *build_transposed(Graph *graph, const Node *node, Value *x) {
    const bool scatters = node->op == &op_gather;
    const int last = node->rule->operand_count - 1;
    Rule rule = {.factor_count = node->rule->factor_count,
                 .operand_count = 2,
                 .result_count = 1,
                 .linear = 1,
                 .flops = 1};
    memcpy(rule.factors, node->rule->factors, sizeof rule.factors);
    rule.operands[0] = node->rule->results[0];
    rule.operands[1] = without_windows(node->rule->operands[last]);
    rule.results[0] = without_windows(node->rule->operands[last - 1]);
    for (int factor = 0; factor < rule.factor_count; factor++) {
        rule.factors[factor].kind = FACTOR_FREE;
    }
    if (node->rule
            ->window_count) { /* A resampling: its factor now runs along the other side of the window. */
        const int axis = indexed_axis(node, x->shape.rank);
        const int factor = rule.results[0].factors[axis];
        const Window window = window_invert(rule_window(node->rule, 0, axis));
        rule.factors[factor].extent = node->operands[0]->shape.dims[axis];
        rule_add_window(&rule, 0, axis, window);
        if (scatters) {
            rule_add_window(&rule, 1, mapping_axis(&rule.operands[1], factor), window);
        }
    }
    return apply_lookup(graph, scatters ? &op_scatter : &op_gather, &rule,
                        (Value *[]){x, node->operands[last]}, node->attributes);
}

static void gather_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] = build_transposed(graph, pullback->node, pullback->cotangents[0]);
}

static Value *scatter_sum(Graph *graph, const Node *node, Value *updates) {
    Rule rule = *node->rule;
    rule.reduction = REDUCE_SUM;
    rule.linear = 1;
    return apply_lookup(graph, &op_scatter, &rule, (Value *[]){updates, node->operands[1]}, node->attributes);
}

static void scatter_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] =
        build_reduction_gradient(graph, pullback, &(Grouping){scatter_sum, build_transposed});
}

static void scatter_into_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] = pullback->cotangents[0];
    pullback->gradients[1] =
        pullback->wanted[1] ? build_transposed(graph, pullback->node, pullback->cotangents[0]) : NULL;
}

const Op op_gather = {.name = "gather", .gradient = gather_gradient, .reference = run_lookup};
const Op op_scatter = {.name = "scatter", .gradient = scatter_gradient, .reference = scatter};
const Op op_scatter_into = {
    .name = "scatter_into", .gradient = scatter_into_gradient, .reference = scatter_into, .in_place = true};

static int add_indexed_factor(Rule *rule, int64_t extent) {
    int factor = rule_add_factor(rule, extent, FACTOR_FREE);
    rule->factors[factor].indexed = true;
    return factor;
}

/* The rule of build_take. A cut table gives a partial sum, in which each rank has its own rows and zeros. */
static Rule take_rule(const Shape *table, const Shape *indices, int axis) {
    Rule rule = {.operand_count = 2, .result_count = 1, .linear = 1, .flops = 1};
    rule.operands[0] = rule_add_factors(&rule, table);
    rule.operands[1] = rule_add_factors(&rule, indices);
    rule.factors[axis].indexed = true;
    Mapping *result = &rule.results[0];
    for (int own = 0; own < table->rank; own++) {
        for (int index = 0; index < (own == axis ? indices->rank : 1); index++) {
            result->factors[result->rank++] = (int8_t)(own == axis ? rule.operands[1].factors[index] : own);
        }
    }
    return rule;
}

static Value *build_gather(Graph *graph, Value *table, Value *indices, int axis, bool strict) {
    if (table->shape.rank - 1 + indices->shape.rank > MAX_RANK) {
        return graph_refuse(graph, "the result would have more than %d dimensions", MAX_RANK);
    }
    if (!op_check_axis(graph, table, axis)) {
        return graph->poison;
    }
    Rule rule = take_rule(&table->shape, &indices->shape, axis);
    return apply_lookup(graph, &op_gather, &rule, (Value *[]){table, indices},
                        &(LookupAttributes){.axes_after = table->shape.rank - 1 - axis, .strict = strict});
}

Value *build_take(Graph *graph, Value *table, Value *indices, int axis) {
    return build_gather(graph, table, indices, axis, false);
}

Value *build_take_strictly(Graph *graph, Value *table, Value *indices) {
    return build_gather(graph, table, indices, 0, true);
}

static Value *build_gather_along(Graph *graph, Value *table, Value *indices, int axis, bool of_labels) {
    if (!op_check_axis(graph, table, axis)) {
        return graph->poison;
    }
    Shape row = shape_keep(&table->shape, ~axis_bit(axis));
    Shape shape;
    if (indices->shape.rank != row.rank || !shape_broadcast(&row, &indices->shape, &shape)) {
        return graph_refuse(graph, "indices of shape %s do not fit a tensor of shape %s along axis %d",
                            shape_text(&indices->shape).text, shape_text(&table->shape).text, axis);
    }
    Rule rule = {.operand_count = 2, .result_count = 1, .linear = 1, .flops = 1};
    rule.results[0] = rule_add_factors(&rule, &shape);
    rule.operands[0] = rule_broadcast_mapping(&rule, &rule.results[0], &row);
    rule.operands[1] = rule_broadcast_mapping(&rule, &rule.results[0], &indices->shape);
    rule.operands[0].factors[axis] = (int8_t)add_indexed_factor(&rule, table->shape.dims[axis]);
    return apply_lookup(graph, &op_gather, &rule, (Value *[]){table, indices},
                        &(LookupAttributes){.axes_after = shape.rank - 1 - axis, .of_labels = of_labels});
}

Value *build_take_along(Graph *graph, Value *table, Value *indices, int axis) {
    return build_gather_along(graph, table, indices, axis, false);
}

Value *build_take_label(Graph *graph, Value *scores, Value *labels, int axis) {
    return build_gather_along(graph, scores, labels, axis, true);
}

Value *build_scatter_along(Graph *graph, Reduction reduction, Value *updates, Value *indices, int axis,
                           int64_t extent) {
    Shape both;
    if (!shape_broadcast(&updates->shape, &indices->shape, &both) || !shape_equal(&both, &updates->shape)) {
        return graph_refuse(graph, "indices of shape %s do not fit updates of shape %s",
                            shape_text(&indices->shape).text, shape_text(&updates->shape).text);
    }
    if (!op_check_axis(graph, updates, axis)) {
        return graph->poison;
    }
    Rule rule = {.operand_count = 2,
                 .result_count = 1,
                 .reduction = reduction,
                 .linear = reduction == REDUCE_SUM,
                 .flops = 1};
    rule.results[0] = rule.operands[0] = rule_add_factors(&rule, &both);
    rule.operands[1] = rule_broadcast_mapping(&rule, &rule.operands[0], &indices->shape);
    rule.results[0].factors[axis] = (int8_t)add_indexed_factor(&rule, extent);
    return apply_lookup(graph, &op_scatter, &rule, (Value *[]){updates, indices},
                        &(LookupAttributes){.axes_after = both.rank - 1 - axis});
}

/* The narrowest band, along the line from the first index to the last, that has them all. */
static Window band_around(const int64_t *indices, int64_t count) {
    const int64_t rise = count > 1 ? indices[count - 1] - indices[0] : 0;
    const int64_t divisor = greatest_common_divisor(rise < 0 ? -rise : rise, count - 1);
    Window window = {.scale = rise ? (count - 1) / divisor : 1, .step = rise ? rise / divisor : 1};
    for (int64_t place = 0; place < count; place++) {
        int64_t offset = window.scale * indices[place] - window.step * place;
        window.low = place ? smaller(window.low, offset) : offset;
        window.high = place ? larger(window.high, offset) : offset;
    }
    return window;
}

Value *build_resample(Graph *graph, Value *x, int axis, const int64_t *indices, int64_t count) {
    if (!op_check_axis(graph, x, axis)) {
        return graph->poison;
    }
    bool banded =
        x->shape.dims[axis] <= INT32_MAX && count <= INT32_MAX; /* So that the band's products fit. */
    for (int64_t place = 0; place < count; place++) {
        banded = banded && indices[place] >= 0 && indices[place] < x->shape.dims[axis];
    }
    Value *constant = build_integers(graph, indices, count);
    if (!banded) {
        return build_take(graph, x, constant, axis);
    }
    Shape shape = x->shape;
    shape.dims[axis] = count;
    Rule rule = {.operand_count = 2,
                 .result_count = 1,
                 .operands = {{0}, {.rank = 1, .factors = {(int8_t)axis}}},
                 .linear = 1,
                 .flops = 1};
    rule.operands[0] = rule.results[0] = rule_add_factors(&rule, &shape);
    rule_add_window(&rule, 0, axis, band_around(indices, count));
    return apply_lookup(graph, &op_gather, &rule, (Value *[]){x, constant},
                        &(LookupAttributes){.axes_after = shape.rank - 1 - axis});
}

bool gradient_sparse_rows(const Value *gradient, SparseRows *sparse) {
    const Node *node = gradient->node;
    if (node->op != &op_scatter || node->rule->reduction != REDUCE_SUM ||
        indexed_axis(node, gradient->shape.rank) != 0 ||
        node->operands[0]->shape.rank != gradient->shape.rank - 1 + node->operands[1]->shape.rank) {
        return false;
    }
    Rule rows = take_rule(&gradient->shape, &node->operands[1]->shape, 0);
    *sparse = (SparseRows){.indices = node->operands[1], .rows = node->operands[0]};
    return !memcmp(&rows.results[0], &node->rule->operands[0], sizeof(Mapping)) &&
           !memcmp(&rows.operands[1], &node->rule->operands[1], sizeof(Mapping));
}

Value *build_add_rows(Graph *graph, Value *table, SparseRows sparse) {
    if (!op_check_axis(graph, table, 0) ||
        table->shape.rank - 1 + sparse.indices->shape.rank != sparse.rows->shape.rank) {
        return graph_refuse(graph, "the rows do not fit the table and the indices");
    }
    Rule rule = take_rule(&table->shape, &sparse.indices->shape, 0);
    Shape rows = rule_shape(&rule, &rule.results[0]);
    if (!shape_equal(&rows, &sparse.rows->shape) || table->dtype != sparse.rows->dtype) {
        return graph_refuse(graph, "the rows must be %s %s", dtype_name(table->dtype),
                            shape_text(&rows).text);
    }
    /* Every holder of a row must see all the updates, so the ranks exchange those instead of a partial table.
     */
    for (int factor = table->shape.rank; factor < rule.factor_count; factor++) {
        rule.factors[factor].kind = FACTOR_WHOLE;
    }
    rule.operand_count = 3;
    rule.operands[2] = rule.operands[1];
    rule.operands[1] = rule.results[0];
    rule.results[0] = rule.operands[0];
    rule.linear = 0;
    return apply_lookup(graph, &op_scatter_into, &rule, (Value *[]){table, sparse.rows, sparse.indices},
                        &(LookupAttributes){.axes_after = table->shape.rank - 1});
}
