/* An import from start to end: the variables, the nodes, the outputs. */
#include "core/glob.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/pytorch.h"
#include "ops/build.h"

#include <inttypes.h>
#include <stdio.h>

Value *import_constant(Graph *graph, const Initial *initial) {
    const Tensor *stored = &initial->stored;
    if (initial->kind != INITIAL_STORED) {
        return graph_refuse(graph, "the file with a constant's external data is missing");
    }
    DType dtype = dtype_widened(stored->dtype);
    bool aligned = (uintptr_t)stored->data % dtype_size(dtype) == 0;
    if (aligned && dtype == stored->dtype && !stored->swapped && tensor_is_dense(stored)) {
        return build_constant(graph, stored);
    }
    Tensor *copy = ARENA_NEW(graph->arena, Tensor);
    if (!tensor_allocate(graph->arena, dtype, stored->shape, copy, graph->error)) {
        return graph->poison;
    }
    tensor_copy(copy, stored);
    return build_constant(graph, copy);
}

/* Globs, with a note of which have matched. */
typedef struct {
    const Globs *globs;
    bool *matched;
} Selection;

static Selection selection_start(Arena *arena, const Globs *globs) {
    return (Selection){.globs = globs, .matched = ARENA_ARRAY(arena, bool, globs->count)};
}

static bool selects(Selection selection, const Weight *weight) {
    bool selected = false;
    for (int index = 0; index < selection.globs->count; index++) {
        const char *pattern = selection.globs->patterns[index];
        bool matches = glob_matches(pattern, weight->name);
        for (int alias = 0; alias < weight->aliases.count; alias++) {
            matches |= glob_matches(pattern, weight->aliases.items[alias]);
        }
        selection.matched[index] |= matches;
        selected |= matches;
    }
    return selected;
}

static void report_unmatched(const Importer *importer, Selection selection, const char *key,
                             const char *what) {
    for (int index = 0; index < selection.globs->count; index++) {
        if (!selection.matched[index]) {
            error_add_line(importer->graph->error, "%s: %s: '%s' matches no %s", importer->model->place, key,
                           selection.globs->patterns[index], what);
        }
    }
}

static Initial find_initial(Importer *importer, const Weight *weight) {
    Initial initial = {.kind = INITIAL_STORED};
    if (!weight_find(weight, importer->options->find_weight, importer->options->weight_context,
                     &initial.stored, importer->graph->error)) {
        return weight->initial;
    }
    importer->imported->replaced++;
    return initial;
}

static void count_parameter(Imported *imported, const Weight *weight, bool trainable) {
    *(trainable ? &imported->trainable_tensors : &imported->frozen_tensors) += 1;
    int64_t *elements = trainable ? &imported->trainable_elements : &imported->frozen_elements;
    if (__builtin_add_overflow(*elements, shape_count(&weight->shape), elements)) {
        *elements = INT64_MAX;
    }
}

static Variable weight_variable(Importer *importer, const Weight *weight, Selection trainable,
                                Selection frozen) {
    Variable variable = {
        .name = weight->name, .role = ROLE_BUFFER, .initial = find_initial(importer, weight)};
    bool eligible = weight->kind == WEIGHT_PARAMETER || weight->kind == WEIGHT_FOLDED;
    bool chosen = eligible && selects(trainable, weight);
    bool held = selects(frozen, weight);
    if (weight->kind == WEIGHT_PARAMETER || chosen) {
        variable.role = ROLE_PARAMETER;
        variable.trainable = dtype_is_float(weight->dtype) && !held && (chosen || !trainable.globs->count);
        count_parameter(importer->imported, weight, variable.trainable);
    }
    return variable;
}

static Value *import_weight(Importer *importer, const Weight *weight, Selection trainable, Selection frozen) {
    Graph *graph = importer->graph;
    Variable variable = weight_variable(importer, weight, trainable, frozen);
    if (variable.role != ROLE_PARAMETER && weight->kind != WEIGHT_BUFFER &&
        variable.initial.kind == INITIAL_STORED) {
        return build_cast(graph, import_constant(graph, &variable.initial), weight->dtype);
    }
    for (int index = 0; index < weight->aliases.count; index++) {
        Alias alias = {.alias = weight->aliases.items[index], .name = weight->name};
        LIST_PUSH(graph->arena, &importer->imported->aliases, alias);
    }
    return build_variable(graph, &variable, weight->dtype, weight->shape);
}

static void define_tensor(Importer *importer, Scope *scope, const char *name, Value *value) {
    scope_define(importer, scope, name, (Datum){.tensor = import_stop_gradient(importer, value, name, NULL)});
}

/* A builder makes its weights as it goes, and they are then treated like any others. */
static void run_builder(Importer *importer, const Scope *scope, Selection trainable, Selection frozen) {
    const Model *model = importer->model;
    Graph *graph = importer->graph;
    Value **inputs = ARENA_ARRAY(graph->arena, Value *, model->inputs.count);
    for (int index = 0; index < model->inputs.count; index++) {
        inputs[index] = scope_find(importer, scope, model->inputs.items[index].name).tensor;
    }
    if (importer->options->stop_gradient.count) {
        graph_refuse(graph,
                     "a model that is a function takes no `stop_gradient`; call weft_stop_gradient in it");
        return;
    }
    model->build(graph, inputs, importer->options->mode, model->build_context);
    for (int index = 0; index < graph->variables.count && !graph_failed(graph); index++) {
        const Value *value = graph->variables.items[index];
        Weight weight = {.name = value->variable->name,
                         .dtype = value->dtype,
                         .shape = value->shape,
                         .initial = value->variable->initial};
        if (value->variable->role == ROLE_PARAMETER) {
            *value->variable = weight_variable(importer, &weight, trainable, frozen);
        }
    }
}

static void import_weights(Importer *importer, Scope *scope) {
    const Model *model = importer->model;
    Selection trainable = selection_start(importer->graph->arena, &importer->options->trainable);
    Selection frozen = selection_start(importer->graph->arena, &importer->options->frozen);
    for (int index = 0; index < model->weights.count; index++) {
        const Weight *weight = model->weights.items[index];
        define_tensor(importer, scope, weight->name, import_weight(importer, weight, trainable, frozen));
    }
    if (graph_failed(importer->graph)) {
        error_locate(importer->graph->error, "%s", model->place);
        return;
    }
    if (model->build) {
        run_builder(importer, scope, trainable, frozen);
    }
    if (graph_failed(importer->graph)) {
        return;
    }
    report_unmatched(importer, trainable, "trainable", "parameter");
    report_unmatched(importer, frozen, "frozen", "parameter");
}

/* The batch size that the model was written with, where the caller asks for `batch` instead. */
static int64_t baked_batch(const Model *model, const ImportOptions *options, const Shape *shapes,
                           int64_t batch) {
    for (int index = 0; index < model->inputs.count; index++) {
        const InputBinding *binding = options_find_input(options, model->inputs.items[index].name);
        int64_t asked = binding ? binding->shape.dims[0] : options->batch;
        if (shapes[index].rank && asked == batch && shapes[index].dims[0] != batch) {
            return shapes[index].dims[0];
        }
    }
    return batch;
}

static void import_inputs(Importer *importer, Scope *scope, const Shape *shapes) {
    Graph *graph = importer->graph;
    for (int index = 0; index < importer->model->inputs.count; index++) {
        const ModelInput *input = &importer->model->inputs.items[index];
        const InputBinding *binding = options_find_input(importer->options, input->name);
        Value *value = NULL;
        if (binding && binding->constant) {
            Initial *given = ARENA_NEW(graph->arena, Initial);
            *given = (Initial){.kind = INITIAL_STORED, .stored = *binding->constant};
            value = build_cast(graph, import_constant(graph, given), input->dtype);
        } else {
            Variable variable = {.name = input->name, .role = ROLE_INPUT, .batched = shapes[index].rank > 0};
            value = build_variable(graph, &variable, input->dtype, shapes[index]);
        }
        define_tensor(importer, scope, input->name, value);
    }
}

static void import_outputs(Importer *importer, const Scope *scope) {
    const Onnx__Graph *proto = importer->model->proto->graph;
    Graph *graph = importer->graph;
    for (size_t index = 0; !graph_failed(graph) && index < proto->n_output; index++) {
        const char *name = proto->output[index]->name;
        Value *value = scope_find(importer, scope, name).tensor;
        if (value && !graph_failed(graph)) {
            graph_add_output(graph, name, value);
        } else {
            graph_refuse(graph, "'%s' is no tensor", name);
            error_locate(graph->error, "%s: outputs", importer->model->place);
        }
    }
    if (!graph_failed(graph)) {
        Selection stops = {.globs = &importer->options->stop_gradient, .matched = importer->stop_matched};
        report_unmatched(importer, stops, "stop_gradient", "node, module or tensor");
    }
}

Update *import_update(Importer *importer, Value *buffer) {
    Graph *graph = importer->graph;
    void **slot = table_slot(&importer->updates, &buffer, sizeof buffer);
    if (!*slot) {
        *slot = arena_copy(graph->arena, &graph->updates.count, sizeof(int));
        graph_add_update(graph, buffer, buffer);
    }
    return &graph->updates.items[*(int *)*slot];
}

/* The file lacks a buffer that is only written, which the trained weights need all the same. */
static void import_mutation(Importer *importer, const Scope *scope, Mutation mutation) {
    Graph *graph = importer->graph;
    const Datum *datum = scope_lookup(scope, mutation.value);
    Value *value = datum ? datum->tensor : NULL;
    Value *buffer = graph_find_variable(graph, mutation.buffer);
    if (value && !buffer) {
        buffer = build_variable(graph, &(Variable){.name = mutation.buffer, .role = ROLE_BUFFER},
                                value->dtype, value->shape);
    }
    if (!buffer || table_find(&importer->updates, &buffer, sizeof buffer)) {
        return;
    }
    if (!value || buffer->variable->role != ROLE_BUFFER || !shape_equal(&value->shape, &buffer->shape)) {
        graph_refuse(graph,
                     "%s: the model changes its buffer '%s', but the exporter left out how; set "
                     "`frozen_statistics: true` to train with all buffers as they are",
                     importer->model->place, mutation.buffer);
        return;
    }
    import_update(importer, buffer)->value = build_cast(graph, value, buffer->dtype);
}

static void import_graph(Importer *importer, Scope *scope) {
    const Onnx__Graph *proto = importer->model->proto->graph;
    Mutations mutations = pytorch_mutations(importer->graph->arena, importer->model);
    for (int index = 0; index < mutations.count; index++) {
        table_put_name(&importer->buffer_values, mutations.items[index].value, &mutations.items[index]);
    }
    import_nodes(importer, scope, proto->node, proto->n_node);
    import_outputs(importer, scope);
    bool updates = importer->options->mode == IMPORT_TRAINING && !importer->options->frozen_statistics;
    for (int index = 0; updates && index < mutations.count && !graph_failed(importer->graph); index++) {
        import_mutation(importer, scope, mutations.items[index]);
    }
}

static bool check_unfolded(const Model *model, const ImportOptions *options, Error *error) {
    if (!model->folded || options->mode != IMPORT_TRAINING || options->trainable.count) {
        return true;
    }
    return REFUSE(
        error,
        "%s: the exporter folded parameters into constants (%s), so training would not match PyTorch's. "
        "Export with optimize=False, or with dynamo=False and do_constant_folding=False, or list the "
        "tensors to train under `trainable`",
        model->place, model->folded);
}

static void explain_batch(const Model *model, int64_t baked, int64_t batch, Error *error) {
    char cause[ERROR_CAPACITY / 8];
    snprintf(cause, sizeof cause, "%.*s", (int)sizeof cause - 1, error->message);
    error_clear(error);
    error_set(
        error, STATUS_BAD_INPUT,
        "%s: the model has a batch size of %" PRId64 " built in, which cannot safely become %" PRId64
        ": %s. Use a batch of %" PRId64 ", or %s",
        model->place, baked, batch, cause, baked,
        model_is_inline(model)
            ? "name the dimension, as in shape: [batch, ...]"
            : "export with a dynamic batch: dynamic_shapes=({0: 'batch'},) with an example of at least two "
              "samples, or with dynamo=False, dynamic_axes={NAME: {0: 'batch'}}");
}

bool model_import(const Model *model, const ImportOptions *options, Arena *arena, Imported *imported,
                  Error *error) {
    Shape *shapes = ARENA_ARRAY(arena, Shape, model->inputs.count);
    int64_t batch = 0;
    if (!check_unfolded(model, options, error) ||
        !model_settle_inputs(model, options, shapes, &batch, error)) {
        return false;
    }
    int64_t baked = batch ? baked_batch(model, options, shapes, batch) : 0;
    *imported = (Imported){.graph = graph_create(arena, error)};
    Importer importer = {.model = model,
                         .options = options,
                         .imported = imported,
                         .graph = imported->graph,
                         .batch_ratio = batch ? (double)batch / (double)baked : 1,
                         .node_names = {.arena = arena},
                         .updates = {.arena = arena},
                         .buffer_values = {.arena = arena},
                         .stop_matched = ARENA_ARRAY(arena, bool, options->stop_gradient.count)};
    Scope scope = {.data = {.arena = arena}, .prefix = "", .opset = model->opset};
    importer.root = &scope;
    import_inputs(&importer, &scope, shapes);
    import_weights(&importer, &scope);
    if (model->proto) {
        import_graph(&importer, &scope);
    }
    if (batch && !error_is_set(error)) {
        imported->graph = graph_rebatch(imported->graph, baked, batch);
        if (error_is_set(error)) {
            explain_batch(model, baked, batch, error);
        }
    }
    imported->graph->stamp = (Stamp){0};
    return !error_is_set(error);
}
