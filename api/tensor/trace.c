#include "api/tensor/trace.h"

#include "api/tensor/interpret.h"
#include "ops/build.h"
#include "ops/vmap.h"

#include <string.h>

static _Thread_local Trace *current;
static _Thread_local const char *current_prefix = "";
static _Thread_local Error scratch_error;
static atomic_llong traces_begun;

const char *module_prefix(void) {
    return current_prefix;
}

void module_set_prefix(const char *prefix) {
    current_prefix = prefix;
}

Trace *trace_current(void) {
    return current;
}

Graph *scratch_graph(Arena *arena) {
    return graph_create(arena, &scratch_error);
}

void trace_begin(Trace *trace, Graph *graph) {
    *trace = (Trace){.graph = graph,
                     .outer = current,
                     .number = atomic_fetch_add(&traces_begun, 1) + 1,
                     .root = {.by_name = {.arena = graph->arena}},
                     .frame = &trace->root};
    current = trace;
}

void trace_end(Trace *trace) {
    current = trace->outer;
}

bool handle_is_traced(const WeftTensor *x) {
    return x->value || (x->parameter && current);
}

bool handle_is_plain(const WeftTensor *x) {
    return x && x->tensor.data && !handle_is_traced(x);
}

static void *kept_by(Graph *graph, void *object) {
    arena_defer(graph->arena, weft_release, weft_keep(object));
    return object;
}

/* A number is a constant, so that patterns such as x * 0.5 are recognised. */
static Value *lift(Trace *trace, WeftTensor *x) {
    Graph *graph = trace->graph;
    if (!handle_elements("trace", x)) {
        return graph_refuse(graph, "%s", weft_error_message());
    }
    if (trace->is_model || (trace->number && x->tensor.shape.rank == 0)) {
        Tensor copy;
        if (!tensor_allocate(graph->arena, x->tensor.dtype, x->tensor.shape, &copy, graph->error)) {
            return graph->poison;
        }
        tensor_copy(&copy, &x->tensor);
        return build_constant(graph, &copy);
    }
    Value *placeholder = build_placeholder(graph, x->tensor.dtype, x->tensor.shape);
    LIST_PUSH(graph->arena, &trace->captures, (Capture){placeholder, trace->number ? kept_by(graph, x) : x});
    return placeholder;
}

static bool may_overlap(const Tensor *a, const Tensor *b) {
    const Interval first = tensor_addresses(a);
    const Interval second = tensor_addresses(b);
    return first.start < second.end && second.start < first.end;
}

bool trace_preserve(const Tensor *written) {
    for (int index = 0; current && index < current->captures.count; index++) {
        WeftTensor **captured = &current->captures.items[index].tensor;
        if (may_overlap(&(*captured)->tensor, written)) {
            WeftTensor *copy = handle_copy(&(*captured)->tensor, (*captured)->tensor.dtype);
            if (!copy) {
                return false;
            }
            *captured = kept_by(current->graph, copy);
        }
    }
    return true;
}

Value *trace_stand_in(Trace *trace, Value *x) {
    Graph *graph = trace->graph;
    const Value *model = build_identity(graph, build_placeholder(graph, x->dtype, x->shape));
    return graph_failed(graph) ? graph->poison : graph_append_copy(graph, model->node, &x)->results[0];
}

static Value *add_variable(Graph *graph, WeftTensor *x) {
    Variable variable = *x->parameter;
    variable.trainable = dtype_is_float(x->tensor.dtype);
    if (x->tensor.data) {
        variable.initial = (Initial){.kind = INITIAL_STORED, .stored = x->tensor};
    }
    return build_variable(graph, &variable, x->tensor.dtype, x->tensor.shape);
}

/* Within a transform it is a stand-in, so that its gradient leaves out what the arguments owe to it. */
static Value *parameter_in(Trace *trace, Frame *frame, WeftTensor *x) {
    Graph *graph = trace->graph;
    const char *name = x->parameter->name;
    Value *value = table_find_name(&frame->by_name, name);
    if (!value) {
        value = frame->outer      ? trace_stand_in(trace, parameter_in(trace, frame->outer, x))
                : trace->is_model ? add_variable(graph, x)
                                  : lift(trace, x);
        table_put_name(&frame->by_name, name, value);
        LIST_PUSH(graph->arena, &frame->parameters, (Capture){value, kept_by(graph, x)});
    }
    if (value->dtype != x->tensor.dtype || !shape_equal(&value->shape, &x->tensor.shape)) {
        return graph_refuse(graph, "the parameter '%s' is both %s %s and %s %s", name,
                            dtype_name(value->dtype), shape_text(&value->shape).text,
                            dtype_name(x->tensor.dtype), shape_text(&x->tensor.shape).text);
    }
    return value;
}

Value *trace_value(Trace *trace, WeftTensor *x) {
    Graph *graph = trace->graph;
    if (x->format) {
        return graph_refuse(graph, "the tensor is sparse; use weft_to_dense or weft_sparse_values");
    }
    if (x->value) {
        return x->trace == trace->number ? x->value
                                         : graph_refuse(graph, "the tensor was traced in another call");
    }
    return x->parameter && trace->number ? parameter_in(trace, trace->frame, x) : lift(trace, x);
}

WeftTensor *trace_tensor(Trace *trace, const char *operation, Value *value) {
    if (graph_failed(trace->graph)) {
        return fail_call(operation, trace->graph->error);
    }
    Tensor described = tensor_dense(NULL, value->dtype, value->shape);
    WeftTensor *x = handle_view(&described, NULL);
    if (x) {
        x->value = value;
        x->trace = trace->number;
    }
    return x;
}

/* One node of the user's, with distinct inputs and a result of its own. */
static Value *build_user_node(Graph *graph, const Operation *operation, int count, Value **inputs) {
    Arena *arena = graph->arena;
    const size_t prefix_length = strlen(current_prefix);
    Origin *origin = ARENA_NEW(arena, Origin);
    *origin = (Origin){
        .name = arena_format(arena, "%s%s_%d", current_prefix, operation->name, graph->user_nodes.count),
        .op = operation->name,
        .module = prefix_length ? arena_format(arena, "%.*s", (int)prefix_length - 1, current_prefix) : NULL,
        .place = "model"};
    for (int index = 1; index < count && index < MAX_OPERANDS; index++) {
        for (int earlier = 0; earlier < index; earlier++) {
            inputs[index] =
                inputs[earlier] == inputs[index] ? build_identity(graph, inputs[index]) : inputs[index];
        }
    }
    graph->stamp.origin = origin;
    Value *result = operation->build(graph, inputs, operation->attributes);
    result = result->node->origin == origin || result->constant ? result : build_identity(graph, result);
    graph->stamp.origin = NULL;
    if (!graph_failed(graph)) {
        LIST_PUSH(arena, &graph->user_nodes,
                  (UserNode){.origin = origin, .input_count = count, .inputs = inputs});
    }
    return result;
}

static Value *build_in(Trace *trace, const Operation *operation, int count, WeftTensor *const *operands) {
    Graph *graph = trace->graph;
    Value **inputs = ARENA_ARRAY(graph->arena, Value *, count);
    for (int index = 0; index < count; index++) {
        inputs[index] = trace_value(trace, operands[index]);
    }
    if (graph_failed(graph)) {
        return graph->poison;
    }
    return trace->is_model ? build_user_node(graph, operation, count, inputs)
                           : operation->build(graph, inputs, operation->attributes);
}

WeftTensor *operation_apply(const Operation *operation, int count, WeftTensor *const *operands) {
    bool traced = false;
    for (int index = 0; index < count; index++) {
        if (!operands[index]) {
            return NULL;
        }
        traced |= handle_is_traced(operands[index]);
    }
    if (traced && current) {
        return trace_tensor(current, operation->name, build_in(current, operation, count, operands));
    }
    Arena arena = {0};
    Trace once = {.graph = scratch_graph(&arena)};
    Value *value = build_in(&once, operation, count, operands);
    WeftTensor *result = NULL;
    if (!graph_interpret(once.graph, &once.captures, &value, 1, &result)) {
        fail_call(operation->name, once.graph->error);
    }
    arena_release(&arena);
    return result;
}
