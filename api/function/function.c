/* Making functions, and calling them. */
#include "api/function/function.h"

#include "api/tensor/interpret.h"

static void finish_function(Object *object) {
    WeftFunction *function = (WeftFunction *)object;
    weft_release(function->inner);
    arena_release(&function->arena);
}

static WeftFunction *create_function(WeftFunction *inner, Caller *call) {
    WeftFunction *function = object_create(sizeof *function, sizeof *function, finish_function);
    if (function) {
        function->inner = weft_keep(inner);
        function->call = call;
    }
    return function;
}

WeftFunction *function_transform(WeftFunction *inner, Caller *call) {
    WeftFunction *function = inner ? create_function(inner, call) : NULL;
    if (function) {
        function->needs_trace = true;
    }
    return function;
}

static WeftList *call_body(const WeftFunction *function, const WeftList *arguments) {
    WeftList *results = function->body(arguments, function->context);
    return results || weft_error_status() ? results : REFUSE_CALL("a function's body returned NULL");
}

WeftFunction *weft_function(WeftBody *body, void *context) {
    WeftFunction *function =
        body ? create_function(NULL, call_body) : REFUSE_CALL("function: the body is NULL");
    if (function) {
        function->body = body;
        function->context = context;
    }
    return function;
}

static WeftList *call_module(const WeftFunction *function, const WeftList *arguments) {
    Arena arena = {0};
    const char *outer = module_prefix();
    module_set_prefix(arena_format(&arena, "%s%s.", outer, (const char *)function->context));
    WeftList *results = weft_call(function->inner, arguments);
    module_set_prefix(outer);
    arena_release(&arena);
    return results;
}

WeftFunction *weft_module(const char *name, WeftFunction *function) {
    if (function && (!name || !*name)) {
        return REFUSE_CALL("module: it needs a name");
    }
    WeftFunction *module = function ? create_function(function, call_module) : NULL;
    if (module) {
        module->context = arena_format(&module->arena, "%s", name);
    }
    return module;
}

/* The values of a list's tensors, with a sparse one's indices before its values. */
static Values trace_values(Trace *trace, const WeftList *list) {
    Values values = {0};
    for (int index = 0; index < list->count; index++) {
        WeftTensor *item = list->items[index];
        if (item->format) {
            LIST_PUSH(trace->graph->arena, &values, trace_value(trace, item->indices));
        }
        LIST_PUSH(trace->graph->arena, &values, trace_value(trace, item->format ? item->values : item));
    }
    return values;
}

static WeftList *compute(Trace *trace, const WeftList *traced) {
    Graph *graph = trace->graph;
    const Values values = trace_values(trace, traced);
    WeftTensor **tensors = ARENA_ARRAY(graph->arena, WeftTensor *, values.count);
    if (!graph_interpret(graph, &trace->captures, values.items, values.count, tensors)) {
        return fail_call("call", graph->error);
    }
    for (int index = 0, next = 0; index < traced->count; index++) {
        const WeftTensor *item = traced->items[index];
        WeftTensor model = {.tensor = item->tensor, .format = item->format, .indices = tensors[next++]};
        tensors[index] = item->format ? sparse_like(&model, tensors[next++]) : model.indices;
    }
    return weft_list(traced->count, tensors);
}

static WeftList *trace_and_run(const WeftFunction *function, const WeftList *arguments) {
    Arena arena = {0};
    Trace trace;
    trace_begin(&trace, scratch_graph(&arena));
    const WeftList *traced = function->call(function, arguments);
    WeftList *results = traced ? compute(&trace, traced) : NULL;
    trace_end(&trace);
    arena_release(&arena);
    return results;
}

WeftList *weft_call(WeftFunction *function, const WeftList *arguments) {
    if (!function || !arguments) {
        return NULL;
    }
    WeftScope scope = weft_scope_begin();
    const bool starts_trace = function->needs_trace && !trace_current();
    return weft_scope_return(scope, (starts_trace ? trace_and_run : function->call)(function, arguments));
}

WeftTensor *weft_apply(WeftFunction *function, const WeftList *arguments) {
    return weft_list_item(weft_call(function, arguments), 0);
}
