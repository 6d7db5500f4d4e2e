#include "ops/primitives/source.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/view.h"

enum { IOTA_STAGE = 256 };

static void copy_constant(const Call *call) {
    const Tensor *constant = call->node->results[0]->constant;
    if (call->region) {
        region_read(call->region, &call->results[0], constant);
    } else {
        tensor_copy(&call->results[0], constant);
    }
}

static void count_up(const Call *call) {
    const Tensor *result = &call->results[0];
    Row row = {result->data, result->dtype, result->strides[0]};
    for (int64_t done = 0; done < result->shape.dims[0];) {
        const Stripe *stripe = call->region ? &call->region->stripes[0] : NULL;
        int64_t first = stripe ? stripe_index(stripe, done) : done;
        int64_t length =
            smaller(stripe ? stripe_run(stripe, done) : result->shape.dims[0] - done, IOTA_STAGE);
        int64_t stage[IOTA_STAGE];
        for (int64_t index = 0; index < length; index++) {
            stage[index] = first + index;
        }
        row_convert(row_after(row, done), (Row){stage, DTYPE_I64, 1}, length);
        done += length;
    }
}

const Op op_variable = {.name = "variable"};
const Op op_constant = {.name = "constant", .reference = copy_constant, .positional = true};
const Op op_iota = {.name = "iota", .reference = count_up, .positional = true};

static Value *build_source(Graph *graph, const Op *op, DType dtype, const Shape *shape) {
    Rule rule = {.result_count = 1};
    rule.results[0] = rule_add_factors(&rule, shape);
    return op_apply(graph, &(NodeSpec){.op = op, .rule = &rule, .dtypes = {dtype}})[0];
}

Value *build_variable(Graph *graph, const Variable *variable, DType dtype, Shape shape) {
    Value *value = build_source(graph, &op_variable, dtype, &shape);
    if (value != graph->poison) {
        value->variable = arena_copy(graph->arena, variable, sizeof *variable);
        value->name = variable->name;
        value->varies = true;
        LIST_PUSH(graph->arena, &graph->variables, value);
    }
    return value;
}

Value *build_constant(Graph *graph, const Tensor *tensor) {
    Value *value = build_source(graph, &op_constant, tensor->dtype, &tensor->shape);
    if (value != graph->poison) {
        value->constant = arena_copy(graph->arena, tensor, sizeof *tensor);
    }
    return value;
}

Value *build_scalar(Graph *graph, DType dtype, double value) {
    int64_t key[2] = {0, dtype};
    element_set_real(&key[0], dtype, value);
    void **slot = table_slot(&graph->scalars, key, sizeof key);
    if (!*slot && !graph_failed(graph)) {
        Tensor tensor = tensor_dense(arena_copy(graph->arena, key, sizeof key[0]), dtype, SCALAR_SHAPE);
        *slot = build_constant(graph, &tensor);
    }
    return graph_failed(graph) ? graph->poison : *slot;
}

Value *build_integers(Graph *graph, const int64_t *items, int64_t count) {
    Tensor tensor =
        tensor_dense(arena_copy(graph->arena, items, count * sizeof *items), DTYPE_I64, SHAPE(count));
    return build_constant(graph, &tensor);
}

Value *build_fill(Graph *graph, DType dtype, Shape shape, double value) {
    return build_broadcast(graph, build_scalar(graph, dtype, value), shape);
}

Value *build_iota(Graph *graph, DType dtype, int64_t count, int axis, int rank) {
    if (rank > MAX_RANK || axis < 0 || axis >= rank) {
        return graph_refuse(graph, "cannot count along axis %d of %d", axis, rank);
    }
    Shape shape = {.rank = rank};
    int sources[MAX_RANK];
    for (int other = 0; other < rank; other++) {
        shape.dims[other] = other == axis ? count : 1;
        sources[other] = other == axis ? 0 : -1;
    }
    return build_arrange(graph, build_source(graph, &op_iota, dtype, &SHAPE(count)), shape, sources);
}

bool value_is_uniform(const Value *value, double *number) {
    while (value->node->op == &op_arrange || value->node->op == &op_reshape) {
        value = value->node->operands[0];
    }
    int64_t count = shape_count(&value->shape);
    if (!value->constant || count == 0) {
        return false;
    }
    *number = tensor_real(value->constant, 0);
    for (int64_t index = 1; index < count; index++) {
        if (tensor_real(value->constant, index) != *number) {
            return false;
        }
    }
    return true;
}
