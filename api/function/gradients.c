/* The transforms that differentiate: grad, value_and_grad and jacobian. */
#include "api/function/function.h"
#include "core/glob.h"
#include "ops/build.h"
#include "ops/jacobian.h"
#include "ops/training/rows.h"

typedef LIST(WeftTensor *) Tensors;

/* One traced call of the inner function. */
typedef struct {
    const char *name;
    Trace *trace;
    const WeftGradOptions *options;
    Tensors targets; /* The chosen arguments as the function saw them, then the chosen parameters. */
    Values inputs;   /* By target. NULL for an integer. */
    const WeftList *results;
    int output_count;
    WeftTensor *const *cotangents;
} Derivation;

static WeftTensor *dense_part(WeftTensor *x) {
    return x->format ? x->values : x;
}

/* An argument that is chosen twice has its stand-in already. */
static bool add_argument(Derivation *derivation, WeftTensor **argument, const WeftTensor *original,
                         int position) {
    Trace *trace = derivation->trace;
    WeftTensor *given = *argument;
    Value *input = NULL;
    if (dtype_is_float(given->tensor.dtype)) {
        input = trace_value(trace, dense_part(given));
        input = *argument == original ? trace_stand_in(trace, input) : input;
        WeftTensor *traced = trace_tensor(trace, derivation->name, input);
        *argument = given->format ? sparse_like(given, traced) : traced;
    } else if (!derivation->options->allow_integers) {
        return REFUSE_CALL(
            "%s: argument %d is %s, so it has no gradient; choose others, or set allow_integers",
            derivation->name, position, dtype_name(given->tensor.dtype));
    }
    LIST_PUSH(trace->graph->arena, &derivation->targets, *argument);
    LIST_PUSH(trace->graph->arena, &derivation->inputs, input);
    return *argument != NULL;
}

static bool choose_arguments(Derivation *derivation, WeftTensor **arguments, const WeftList *originals,
                             int count) {
    const WeftGradOptions *options = derivation->options;
    const int chosen = options->all_arguments    ? count
                       : options->argument_count ? options->argument_count
                                                 : !options->parameter_count;
    for (int index = 0; index < chosen; index++) {
        const int position =
            options->argument_count && !options->all_arguments ? options->arguments[index] : index;
        if (position < 0 || position >= count) {
            return REFUSE_CALL("%s: there is no argument %d among %d", derivation->name, position, count);
        }
        if (!add_argument(derivation, &arguments[position], originals->items[position], position)) {
            return false;
        }
    }
    return true;
}

static bool choose_parameters(Derivation *derivation, const Frame *frame) {
    Arena *arena = derivation->trace->graph->arena;
    for (int index = 0; index < derivation->options->parameter_count; index++) {
        const char *pattern =
            arena_format(arena, "%s%s", module_prefix(), derivation->options->parameters[index]);
        const int before = derivation->inputs.count;
        for (int used = 0; used < frame->parameters.count; used++) {
            const Capture *parameter = &frame->parameters.items[used];
            const char *name = parameter->tensor->parameter->name;
            if (dtype_is_float(parameter->value->dtype) &&
                (glob_matches(pattern, name) || !strcmp(derivation->options->parameters[index], name))) {
                LIST_PUSH(arena, &derivation->targets, parameter->tensor);
                LIST_PUSH(arena, &derivation->inputs, parameter->value);
            }
        }
        if (derivation->inputs.count == before) {
            return REFUSE_CALL("%s: '%s' matches no floating parameter that the function uses",
                               derivation->name, pattern);
        }
    }
    return true;
}

/* A result may be a parameter itself, so results become values before the frame ends. */
static WeftList *call_in_frame(Derivation *derivation, WeftFunction *inner, const WeftList *arguments,
                               Frame *frame) {
    Trace *trace = derivation->trace;
    *frame = (Frame){.outer = trace->frame, .by_name = {.arena = trace->graph->arena}};
    trace->frame = frame;
    const WeftList *results = weft_call(inner, arguments);
    WeftTensor **items = ARENA_ARRAY(trace->graph->arena, WeftTensor *, weft_list_count(results));
    for (int index = 0; index < weft_list_count(results); index++) {
        WeftTensor *item = results->items[index];
        WeftTensor *traced = trace_tensor(trace, derivation->name, trace_value(trace, dense_part(item)));
        items[index] = item->format ? sparse_like(item, traced) : traced;
    }
    trace->frame = frame->outer;
    return results ? weft_list(results->count, items) : NULL;
}

static bool derive(Derivation *derivation, const WeftFunction *function, const WeftList *arguments) {
    const WeftGradOptions *options = derivation->options = function->context;
    derivation->trace = trace_current();
    Arena *arena = derivation->trace->graph->arena;
    const int count = arguments->count - options->cotangent_count;
    if (count < 0) {
        return REFUSE_CALL("%s: %d arguments cannot end in %d cotangents", derivation->name, arguments->count,
                           options->cotangent_count);
    }
    WeftTensor **items = arena_copy(arena, arguments->items, (size_t)count * sizeof *items);
    Frame frame;
    if (!choose_arguments(derivation, items, arguments, count)) {
        return false;
    }
    derivation->results = call_in_frame(derivation, function->inner, weft_list(count, items), &frame);
    if (!derivation->results) {
        return false;
    }
    derivation->output_count = derivation->results->count - options->auxiliary_count;
    derivation->cotangents = options->cotangent_count ? arguments->items + count : NULL;
    if (derivation->output_count < 1 ||
        (derivation->cotangents && options->cotangent_count != derivation->output_count)) {
        return REFUSE_CALL(
            "%s: the function has %d results, which do not fit %d auxiliary ones and %d cotangents",
            derivation->name, derivation->results->count, options->auxiliary_count, options->cotangent_count);
    }
    for (int index = 0; index < derivation->output_count; index++) {
        const DType dtype = derivation->results->items[index]->tensor.dtype;
        if (!dtype_is_float(dtype) && !options->allow_integers) {
            return REFUSE_CALL("%s: result %d is %s, so it has no gradient; make it auxiliary",
                               derivation->name, index, dtype_name(dtype));
        }
    }
    return choose_parameters(derivation, &frame);
}

static Value **differentiate(const Derivation *derivation) {
    Trace *trace = derivation->trace;
    Arena *arena = trace->graph->arena;
    Values outputs = {0};
    Values cotangents = {0};
    Values inputs = {0};
    for (int index = 0; index < derivation->output_count; index++) {
        Value *output = dense_part(derivation->results->items[index])->value;
        WeftTensor *given = derivation->cotangents ? dense_part(derivation->cotangents[index]) : NULL;
        Value *cotangent = given ? trace_value(trace, given) : NULL;
        LIST_PUSH(arena, &outputs, output);
        LIST_PUSH(arena, &cotangents,
                  given && given->weak ? build_cast(trace->graph, cotangent, output->dtype) : cotangent);
    }
    for (int index = 0; index < derivation->inputs.count; index++) {
        if (derivation->inputs.items[index]) {
            LIST_PUSH(arena, &inputs, derivation->inputs.items[index]);
        }
    }
    Value **gradients = ARENA_ARRAY(arena, Value *, inputs.count);
    build_free_gradients(trace->graph,
                         &(Differentiation){.output_count = outputs.count,
                                            .outputs = outputs.items,
                                            .cotangents = cotangents.items,
                                            .input_count = inputs.count,
                                            .inputs = inputs.items},
                         gradients);
    return gradients;
}

/* An integer target comes with NULL. */
static WeftTensor *gradient_tensor(const Derivation *derivation, WeftTensor *target, Value *gradient) {
    Trace *trace = derivation->trace;
    const Tensor *dense = &dense_part(target)->tensor;
    SparseRows rows;
    if (gradient && derivation->options->sparse && !target->format && !graph_failed(trace->graph) &&
        build_rows_of_gradient(trace->graph, gradient, &rows)) {
        rows = build_listed_rows(trace->graph, rows, dense->shape.dims[0]);
        WeftTensor *indices = trace_tensor(trace, derivation->name, rows.indices);
        return weft_row_sparse(indices, trace_tensor(trace, derivation->name, rows.rows), weft_shape(target));
    }
    gradient = gradient ? gradient : build_fill(trace->graph, dense->dtype, dense->shape, 0);
    WeftTensor *tensor = trace_tensor(trace, derivation->name, gradient);
    return target->format ? sparse_like(target, tensor) : tensor;
}

static void add_results(const Derivation *derivation, int first, Tensors *list) {
    for (int index = first; index < derivation->results->count; index++) {
        LIST_PUSH(derivation->trace->graph->arena, list, derivation->results->items[index]);
    }
}

static void add_gradients(const Derivation *derivation, Tensors *list) {
    Value **gradients = differentiate(derivation);
    for (int index = 0; index < derivation->targets.count && (!index || list->items[list->count - 1]);
         index++) {
        Value *gradient = derivation->inputs.items[index] ? *gradients++ : NULL;
        WeftTensor *tensor = gradient_tensor(derivation, derivation->targets.items[index], gradient);
        LIST_PUSH(derivation->trace->graph->arena, list, tensor);
    }
}

static WeftList *call_grad(const WeftFunction *function, const WeftList *arguments) {
    Derivation derivation = {.name = "grad"};
    Tensors list = {0};
    if (!derive(&derivation, function, arguments)) {
        return NULL;
    }
    add_gradients(&derivation, &list);
    add_results(&derivation, derivation.output_count, &list);
    return weft_list(list.count, list.items);
}

static WeftList *call_value_and_grad(const WeftFunction *function, const WeftList *arguments) {
    Derivation derivation = {.name = "value_and_grad"};
    Tensors list = {0};
    if (!derive(&derivation, function, arguments)) {
        return NULL;
    }
    add_results(&derivation, 0, &list);
    add_gradients(&derivation, &list);
    return weft_list(list.count, list.items);
}

static WeftList *call_jacobian(const WeftFunction *function, const WeftList *arguments) {
    Derivation derivation = {.name = "jacobian"};
    Tensors list = {0};
    if (!derive(&derivation, function, arguments)) {
        return NULL;
    }
    Trace *trace = derivation.trace;
    for (int result = 0; result < derivation.output_count; result++) {
        for (int index = 0; index < derivation.inputs.count; index++) {
            Value *input = derivation.inputs.items[index];
            const Shape *shape = &dense_part(derivation.targets.items[index])->tensor.shape;
            input = input ? input : trace_stand_in(trace, build_fill(trace->graph, DTYPE_F32, *shape, 0));
            Value *jacobian =
                build_jacobian(trace->graph, dense_part(derivation.results->items[result])->value, input,
                               derivation.options->chunk);
            LIST_PUSH(trace->graph->arena, &list, trace_tensor(trace, derivation.name, jacobian));
        }
    }
    add_results(&derivation, derivation.output_count, &list);
    return weft_list(list.count, list.items);
}

static WeftFunction *transform(WeftFunction *inner, Caller *call, WeftGradOptions options) {
    if ((options.argument_count | options.parameter_count | options.auxiliary_count |
         options.cotangent_count) < 0 ||
        options.chunk < 0 || (call == call_jacobian && options.cotangent_count)) {
        return REFUSE_CALL("a count among the options is negative, or a Jacobian was given cotangents");
    }
    WeftFunction *function = function_transform(inner, call);
    if (!function) {
        return NULL;
    }
    Arena *arena = &function->arena;
    const char **patterns = ARENA_ARRAY(arena, const char *, options.parameter_count);
    for (int index = 0; index < options.parameter_count; index++) {
        patterns[index] = arena_format(arena, "%s", options.parameters[index]);
    }
    options.parameters = patterns;
    options.arguments = arena_copy(arena, options.arguments, (size_t)options.argument_count * sizeof(int));
    function->context = arena_copy(arena, &options, sizeof options);
    return function;
}

WeftFunction *weft_grad(WeftFunction *function, WeftGradOptions options) {
    return transform(function, call_grad, options);
}

WeftFunction *weft_value_and_grad(WeftFunction *function, WeftGradOptions options) {
    return transform(function, call_value_and_grad, options);
}

WeftFunction *weft_jacobian(WeftFunction *function, WeftGradOptions options) {
    return transform(function, call_jacobian, options);
}
