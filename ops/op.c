#include "ops/op.h"

#include "ops/build.h"

/* Enough for shape arithmetic and small tables. Anything larger, such as a mask, is made in blocks by the
 * ranks. */
enum { LARGEST_FOLDED = 1024 };

Call op_whole_call(const Node *node, const Tensor *operands, Error *error) {
    Call call = {.node = node, .threads = 1, .error = error};
    for (int index = 0; index < node->rule->operand_count; index++) {
        call.operands[index] = operands[index];
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        call.results[index] = tensor_dense(NULL, node->results[index]->dtype, node->results[index]->shape);
    }
    return call;
}

static bool is_foldable(const Node *node) {
    bool foldable = node->op->reference && node->rule->operand_count > 0;
    for (int index = 0; foldable && index < node->rule->operand_count; index++) {
        foldable = node->operands[index]->constant != NULL;
    }
    for (int index = 0; foldable && index < node->rule->result_count; index++) {
        foldable = shape_count(&node->results[index]->shape) <= LARGEST_FOLDED;
    }
    return foldable;
}

static Value *const *fold_constants(Graph *graph, const Node *node) {
    Tensor operands[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = *node->operands[index]->constant;
    }
    Call call = op_whole_call(node, operands, graph->error);
    for (int index = 0; index < node->rule->result_count; index++) {
        call.results[index].data = arena_allocate(graph->arena, tensor_bytes(&call.results[index]));
    }
    node->op->reference(&call);
    Value **constants = ARENA_ARRAY(graph->arena, Value *, MAX_RESULTS);
    for (int index = 0; index < node->rule->result_count; index++) {
        constants[index] = build_constant(graph, &call.results[index]);
    }
    return constants;
}

Value *const *op_apply(Graph *graph, const NodeSpec *spec) {
    Value results[MAX_RESULTS];
    Node model = {.op = spec->op,
                  .rule = spec->rule,
                  .attributes = spec->attributes,
                  .attributes_size = spec->attributes_size};
    for (int index = 0; index < spec->rule->operand_count; index++) {
        model.operands[index] = spec->operands[index];
    }
    for (int index = 0; index < spec->rule->result_count; index++) {
        Shape shape = spec->shape ? *spec->shape : rule_shape(spec->rule, &spec->rule->results[index]);
        if (!shape_is_valid(&shape)) {
            graph_refuse(graph, "a tensor of shape %s is negative in size or has more than 2^44 elements",
                         shape_text(&shape).text);
        }
        results[index] = (Value){.dtype = spec->dtypes[index], .shape = shape};
        model.results[index] = &results[index];
    }
    if (graph->nodes.count >= MAX_NODES) {
        graph_refuse(graph, "the graph has more than %d primitives", MAX_NODES);
    }
    if (graph_failed(graph)) {
        return graph->poison->node->results;
    }
    if (is_foldable(&model)) {
        return fold_constants(graph, &model);
    }
    model.rule = graph_keep_rule(graph, spec->rule);
    model.attributes = arena_copy(graph->arena, spec->attributes, spec->attributes_size);
    return graph_append_copy(graph, &model, spec->operands)->results;
}

void op_copy_view(const Call *call) {
    Tensor view;
    call->node->op->view(call, &view);
    tensor_copy(&call->results[0], &view);
}

Tensor op_factor_view(const Tensor *tensor, const Mapping *mapping, const int64_t *extents,
                      int factor_count) {
    Tensor view = {.data = tensor->data, .dtype = tensor->dtype};
    for (int factor = 0; factor < factor_count; factor++) {
        if (extents[factor] != 1) {
            int axis = mapping_axis(mapping, factor);
            view.strides[view.shape.rank] = axis < 0 ? 0 : tensor->strides[axis];
            view.shape.dims[view.shape.rank++] = extents[factor];
        }
    }
    return view;
}

static void note_extents(const Tensor *tensor, const Mapping *mapping, int64_t *extents) {
    for (int axis = 0; axis < mapping->rank; axis++) {
        if (mapping->factors[axis] != NO_FACTOR && !mapping->windows[axis]) {
            extents[mapping->factors[axis]] = tensor->shape.dims[axis];
        }
    }
}

void op_factor_extents(const Call *call, int64_t *extents) {
    const Rule *rule = call->node->rule;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        extents[factor] = rule->factors[factor].extent;
    }
    for (int index = 0; index < rule->operand_count; index++) {
        note_extents(&call->operands[index], &rule->operands[index], extents);
    }
    for (int index = 0; index < rule->result_count; index++) {
        note_extents(&call->results[index], &rule->results[index], extents);
    }
}

void op_fold(const Call *call, Fold *fold) {
    const Rule *rule = call->node->rule;
    if (shape_count(&call->results[0].shape) == 0) {
        return;
    }
    int64_t extents[MAX_FACTORS];
    op_factor_extents(call, extents);
    Axes reduced = 0;
    for (int factor = 0, axis = 0; factor < rule->factor_count; factor++) {
        if (extents[factor] != 1) {
            reduced |= mapping_axis(&rule->results[0], factor) < 0 ? axis_bit(axis) : 0;
            axis++;
        }
    }
    Tensor operands[MAX_OPERANDS];
    for (int index = 0; index < rule->operand_count; index++) {
        operands[index] =
            op_factor_view(&call->operands[index], &rule->operands[index], extents, rule->factor_count);
    }
    Tensor result = op_factor_view(&call->results[0], &rule->results[0], extents, rule->factor_count);
    Shape kept = shape_keep(&result.shape, ~reduced);
    int64_t position[MAX_RANK] = {0};
    do {
        Tensor parts[MAX_OPERANDS];
        for (int index = 0; index < rule->operand_count; index++) {
            parts[index] = tensor_part(&operands[index], position, reduced);
        }
        fold(call, parts, &(Tensor){.data = tensor_at(&result, position), .dtype = result.dtype});
    } while (shape_next(&kept, position));
}

bool op_check_axis(Graph *graph, const Value *x, int axis) {
    if (axis < 0 || axis >= x->shape.rank) {
        graph_refuse(graph, "a tensor of shape %s has no axis %d", shape_text(&x->shape).text, axis);
    }
    return !graph_failed(graph);
}

bool op_check_axes(Graph *graph, const Value *x, Axes axes) {
    Axes beyond = axes & ~axes_between(0, x->shape.rank);
    return beyond ? op_check_axis(graph, x, __builtin_ctz(beyond)) : !graph_failed(graph);
}
