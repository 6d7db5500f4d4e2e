#include "api/function/model.h"

#include "api/function/function.h"
#include "core/integer.h"

#include <string.h>

#define MODEL_PLACE "model"

typedef struct {
    Arena *arena;
    const WeftModel *source;
    Job *job;
    bool annotated; /* By an earlier import. */
} FunctionModel;

/* The operation that made x. NULL outside a model, and for a tensor that no operation made there. */
static Origin *origin_of(const WeftTensor *x) {
    const Trace *trace = trace_current();
    return trace && trace->is_model && x->value && x->trace == trace->number
               ? (Origin *)x->value->node->origin
               : NULL;
}

WeftTensor *weft_name(WeftTensor *x, const char *name) {
    if (x && (!name || !*name)) {
        return REFUSE_CALL("name: it is empty");
    }
    Origin *origin = x ? origin_of(x) : NULL;
    if (origin) {
        origin->name = x->value->name =
            arena_format(trace_current()->graph->arena, "%s%s", module_prefix(), name);
    }
    return x;
}

static Sharding sharding_of(const Graph *graph, Origin *origin, int count, const Shape *blocks) {
    int found = graph->user_nodes.count - 1;
    while (graph->user_nodes.items[found].origin != origin) {
        found--;
    }
    const UserNode *user = &graph->user_nodes.items[found];
    int *ranks = ARENA_ARRAY(graph->arena, int, user->input_count);
    for (int index = 0; index < user->input_count; index++) {
        ranks[index] = user->inputs[index]->shape.rank;
    }
    return (Sharding){.origin = origin, .user_node = found, .ranks = ranks, .count = count, .blocks = blocks};
}

WeftTensor *weft_shard(WeftTensor *x, int count, const WeftShape *blocks) {
    Trace *trace = trace_current();
    if (!x || !trace || !trace->is_model) {
        return x;
    }
    if (!origin_of(x) || count < 1) {
        return REFUSE_CALL("shard: it takes the result of a traced operation, and blocks for its operands");
    }
    Shape *shapes = ARENA_ARRAY(trace->graph->arena, Shape, count);
    for (int index = 0; index < count; index++) {
        if (!shape_from_public("shard", &blocks[index], false, &shapes[index])) {
            return NULL;
        }
        if (shape_count(&shapes[index]) == 0) {
            return REFUSE_CALL("shard: a dimension has at least one block");
        }
    }
    LIST_PUSH(trace->graph->arena, &trace->shardings, sharding_of(trace->graph, origin_of(x), count, shapes));
    return x;
}

/* A function that is called twice gives its names twice. */
static void part_names(const Graph *graph) {
    Table taken = {.arena = graph->arena};
    for (int index = 0; index < graph->user_nodes.count; index++) {
        Origin *origin = graph->user_nodes.items[index].origin;
        while (table_find_name(&taken, origin->name)) {
            origin->name = arena_format(graph->arena, "%s_%d", origin->name, index);
        }
        table_put_name(&taken, origin->name, origin);
    }
}

/* The axes that vmap has since put in front of an operand are not cut. Annotations outlast the graph. */
static ShardAnnotation annotation_of(Arena *arena, const Graph *graph, const Sharding *sharding) {
    ShardAnnotation annotation = {.pattern = arena_format(arena, "%s", sharding->origin->name),
                                  .place = "weft_shard"};
    const UserNode *user = &graph->user_nodes.items[sharding->user_node];
    for (int index = 0; index < sharding->count; index++) {
        const Shape *given = &sharding->blocks[index];
        const int added =
            index < user->input_count ? user->inputs[index]->shape.rank - sharding->ranks[index] : 0;
        Shape blocks = shape_keep(&(Shape){.rank = (int)smaller(given->rank + added, MAX_RANK)}, 0);
        memcpy(blocks.dims + blocks.rank - given->rank, given->dims,
               (size_t)given->rank * sizeof *given->dims);
        LIST_PUSH(arena, &annotation.inputs, blocks);
    }
    return annotation;
}

static void annotate(FunctionModel *model, const Trace *trace) {
    for (int index = 0; !model->annotated && index < trace->shardings.count; index++) {
        LIST_PUSH(model->arena, &model->job->parallelism.shards,
                  annotation_of(model->arena, trace->graph, &trace->shardings.items[index]));
    }
    model->annotated = true;
}

static void add_output(Trace *trace, const char *name, WeftTensor *result) {
    Graph *graph = trace->graph;
    if (result->format) {
        graph_add_output(graph, arena_format(graph->arena, "%s.indices", name),
                         trace_value(trace, result->indices));
        name = arena_format(graph->arena, "%s.values", name);
    }
    Value *value = trace_value(trace, result->format ? result->values : result);
    value->name = value->name || value->constant ? value->name : name;
    graph_add_output(graph, name, value);
}

static bool trace_model(const WeftModel *source, Trace *trace, Value *const *inputs) {
    WeftTensor **arguments = ARENA_ARRAY(trace->graph->arena, WeftTensor *, source->input_count);
    for (int index = 0; index < source->input_count; index++) {
        arguments[index] = trace_tensor(trace, MODEL_PLACE, inputs[index]);
    }
    const WeftList *results = weft_call(source->function, weft_list(source->input_count, arguments));
    if (results && results->count != source->output_count) {
        return REFUSE_CALL("the function has %d results for %d outputs", results->count,
                           source->output_count);
    }
    for (int index = 0; results && index < results->count; index++) {
        add_output(trace, source->outputs[index], results->items[index]);
    }
    Table names = {.arena = trace->graph->arena};
    for (int index = 0; index < trace->graph->variables.count; index++) {
        Variable *variable = trace->graph->variables.items[index]->variable;
        if (table_find_name(&names, variable->name)) {
            graph_refuse(trace->graph, "'%s' names an input and another input or a parameter",
                         variable->name);
        }
        table_put_name(&names, variable->name, variable);
    }
    return graph_failed(trace->graph) ? fail_call("outputs", trace->graph->error) : results;
}

/* The graph's error is the thread's, which the function's own calls use too, so it waits until they are done.
 */
static void build_model(Graph *graph, Value *const *inputs, ImportMode mode, void *context) {
    FunctionModel *model = context;
    Error *error = graph->error;
    Trace trace;
    WeftScope scope = weft_scope_begin();
    graph->error = scratch_graph(graph->arena)->error;
    trace_begin(&trace, graph);
    trace.is_model = true;
    trace.training = mode == IMPORT_TRAINING;
    const bool traced = trace_model(model->source, &trace, inputs);
    trace_end(&trace);
    weft_scope_end(scope);
    graph->error = error;
    if (traced) {
        error_clear(error);
        part_names(graph);
        annotate(model, &trace);
    } else {
        failed_status();
        error_locate(error, MODEL_PLACE);
    }
}

Model *model_from_function(Arena *arena, const WeftModel *source, Job *job) {
    ModelInput *inputs = ARENA_ARRAY(arena, ModelInput, source->input_count);
    for (int index = 0; index < source->input_count; index++) {
        const WeftInput *given = &source->inputs[index];
        inputs[index] = (ModelInput){.name = given->name, .dtype = (DType)given->dtype};
        shape_from_public(MODEL_PLACE, &given->shape, true, &inputs[index].shape);
        inputs[index].symbols[0] = given->shape.rank && given->shape.dims[0] < 0 ? "batch" : NULL;
    }
    FunctionModel *model =
        arena_copy(arena, &(FunctionModel){.arena = arena, .source = source, .job = job}, sizeof *model);
    return model_from_builder(arena, inputs, source->input_count, build_model, model);
}

WeftStatus weft_job_set_model(WeftJob *job, WeftModel model) {
    if (!job || !model.function) {
        return failed_status();
    }
    Arena *arena = &job->arena;
    if (model.input_count < 0 || model.output_count < 1) {
        record_refusal("a model needs at least one output");
        return failed_status();
    }
    WeftInput *inputs = ARENA_ARRAY(arena, WeftInput, model.input_count);
    const char **outputs = ARENA_ARRAY(arena, const char *, model.output_count);
    bool fine = true;
    for (int index = 0; fine && index < model.input_count; index++) {
        inputs[index] = model.inputs[index];
        fine = (inputs[index].name || REFUSE_CALL("input %d has no name", index)) &&
               dtype_check(inputs[index].name, inputs[index].dtype) &&
               shape_from_public(inputs[index].name, &inputs[index].shape, true, &(Shape){0});
        inputs[index].name = fine ? arena_format(arena, "%s", inputs[index].name) : NULL;
    }
    for (int index = 0; fine && index < model.output_count; index++) {
        outputs[index] = arena_format(arena, "%s", model.outputs[index]);
    }
    if (!fine || !document_set(arena, job->root, "model={function: true}", call_begin())) {
        return failed_status();
    }
    model.inputs = inputs;
    model.outputs = outputs;
    arena_defer(arena, weft_release, weft_keep(model.function));
    job->model = arena_copy(arena, &model, sizeof model);
    return WEFT_OK;
}

WeftStatus weft_job_set_data(WeftJob *job, const char *part, const char *name, WeftTensor *samples) {
    if (!job || !handle_elements("set_data", samples)) {
        return failed_status();
    }
    Arena *arena = &job->arena;
    if ((strcmp(part, "train") != 0 && strcmp(part, "eval") != 0) || strchr(name, '"')) {
        record_refusal("set_data: the part is 'train' or 'eval', and a name has no double quotes");
        return failed_status();
    }
    const char *key = arena_format(arena, "%s.%s", part, name);
    if (document_set(arena, job->root, arena_format(arena, "data.%s.\"%s\"=" MEMORY_SOURCE, part, name),
                     call_begin())) {
        job->data.arena = arena;
        table_put_name(&job->data, key, &samples->tensor);
        arena_defer(arena, weft_release, weft_keep(samples));
    }
    return call_status();
}
