/* Builds a step's graph from the job. */
#include "api/step.h"
#include "ops/build.h"
#include "ops/composites/normalize.h"
#include "ops/gradient.h"
#include "ops/simplify.h"
#include "runtime/training/evaluation.h"

#include <string.h>

static const Tensor *given_tensor(const Session *session, const char *name) {
    return session->given ? safetensors_find(session->given, name) : NULL;
}

static int64_t batch_of(const Session *session, const Step *step, const Samples *samples) {
    const int64_t own = session_own_batch(session, &step->dataset, samples);
    return own ? own : step->batch;
}

/* The shape in which the data has an input or a target. False if it has none. */
static bool data_shape(const Session *session, const Step *step, const char *name, Shape *shape) {
    const Samples *samples = dataset_find(&step->dataset, name);
    if (!samples) {
        const Tensor *given = given_tensor(session, name);
        *shape = given ? given->shape : SCALAR_SHAPE;
        return given != NULL;
    }
    if (samples->shapeless || samples->shape.rank == MAX_RANK) {
        return false;
    }
    *shape = (Shape){.rank = samples->shape.rank + 1, .dims = {batch_of(session, step, samples)}};
    memcpy(shape->dims + 1, samples->shape.dims, (size_t)samples->shape.rank * sizeof *shape->dims);
    return true;
}

static bool has_fixed_samples(const ModelInput *input) {
    for (int axis = 1; axis < input->shape.rank; axis++) {
        if (input->shape.dims[axis] < 0) {
            return false;
        }
    }
    return input->shape.rank > 0;
}

/* Samples of a shape that the model fixes are fitted to it later, and so settle nothing. */
static void bind_inputs(Session *session, const Step *step, ImportOptions *options) {
    InputBinding *bindings = ARENA_ARRAY(session->arena, InputBinding, model_input_count(session->model));
    options->inputs = bindings;
    for (int i = 0; i < model_input_count(session->model); i++) {
        const ModelInput *input = model_input(session->model, i);
        InputBinding binding = {.name = input->name};
        const Samples *samples = dataset_find(&step->dataset, input->name);
        bool fitted = samples && has_fixed_samples(input);
        if (fitted && batch_of(session, step, samples) != step->batch) {
            binding.shape = input->shape;
            binding.shape.dims[0] = batch_of(session, step, samples);
            bindings[options->input_count++] = binding;
        } else if (!fitted && data_shape(session, step, input->name, &binding.shape)) {
            bindings[options->input_count++] = binding;
        }
    }
}

static bool import_model(Session *session, Step *step) {
    const Job *job = session->job;
    ImportOptions options = {
        .mode = step->kind == STEP_TRAIN                                        ? IMPORT_TRAINING
                : step->kind == STEP_GRADIENTS || step->kind == STEP_AS_WRITTEN ? IMPORT_AS_WRITTEN
                                                                                : IMPORT_EVALUATION,
        .frozen_statistics = job->frozen_statistics,
        .dimension_count = job->dimensions.count,
        .dimensions = job->dimensions.items,
        .batch = step->batch,
        .trainable = job->trainable,
        .frozen = job->frozen,
        .stop_gradient = job->stop_gradient,
        .find_weight = session_find_weight,
        .weight_context = session,
    };
    bind_inputs(session, step, &options);
    if (!model_import(session->model, &options, session->arena, &step->imported, session->error)) {
        return false;
    }
    if (session->weights && !step->imported.replaced) {
        return REFUSE(session->error, "%s: no tensor has the name of a weight of the model", job->weights);
    }
    plan_mark_annotated(step->imported.graph, &job->parallelism);
    step->graph = graph_simplify(step->imported.graph);
    if (job->parallelism.microbatch_statistics && step->kind == STEP_TRAIN) {
        step->graph = graph_normalize_by_group(step->graph, job->parallelism.staging.microbatches);
    }
    step->graph->stamp = (Stamp){.phase = PHASE_FORWARD};
    return !error_is_set(session->error);
}

static Value *scored_output(Session *session, const Graph *graph) {
    const JobLoss *loss = &session->job->loss;
    if (!loss->output && graph->outputs.count == 1) {
        return graph->outputs.items[0].value;
    }
    const char **names = ARENA_ARRAY(session->arena, const char *, graph->outputs.count + 1);
    for (int i = 0; i < graph->outputs.count; i++) {
        names[i] = graph->outputs.items[i].name;
    }
    const Entry *entry = entry_require(loss->entry, "output", session->error);
    int chosen = 0;
    return entry && entry_choice(entry, names, &chosen, session->error) ? graph->outputs.items[chosen].value
                                                                        : NULL;
}

static Value *add_input(Graph *graph, const char *name, DType dtype, Shape shape) {
    return build_variable(graph, &(Variable){.name = name, .role = ROLE_INPUT, .batched = shape.rank > 0},
                          dtype, shape);
}

static Value *add_target(Session *session, const Step *step, const Value *output) {
    const JobLoss *loss = &session->job->loss;
    Value *variable = graph_find_variable(step->graph, loss->target);
    if (variable) {
        return variable;
    }
    Shape shape;
    const Shape *given = data_shape(session, step, loss->target, &shape) ? &shape : NULL;
    return add_input(step->graph, loss->target, loss_target_type(&loss->loss, output, given),
                     loss_target_shape(&loss->loss, output, given));
}

/* What a loss is built from. */
typedef struct {
    Loss loss;
    Value *output;
    Value *target;
} Scoring;

static bool find_scoring(Session *session, Step *step, Scoring *scoring) {
    const JobLoss *job_loss = &session->job->loss;
    *scoring = (Scoring){.loss = job_loss->loss, .output = scored_output(session, step->graph)};
    if (!scoring->output || !job_loss->target) {
        return scoring->output != NULL;
    }
    Loss *loss = &scoring->loss;
    scoring->target = add_target(session, step, scoring->output);
    const Samples *labels = dataset_find(&step->dataset, job_loss->target);
    if (labels && loss->kind == LOSS_CROSS_ENTROPY && !dtype_is_float(scoring->target->dtype)) {
        loss->ignores &= loss->ignore_index >= 0 || !dtype_is_unsigned(labels->dtype);
        step->runner.labels = labels;
        step->runner.allowed_labels = (AllowedValues){.end = loss_class_count(loss, scoring->output),
                                                      .ignores = loss->ignores,
                                                      .ignored = loss->ignore_index};
    }
    return !graph_failed(step->graph);
}

static bool locate_at_loss(Session *session) {
    if (error_is_set(session->error)) {
        error_locate(session->error, "%s: loss", session->job->loss.entry->place);
    }
    return !error_is_set(session->error);
}

static Value *add_loss(Session *session, Step *step) {
    Scoring scoring;
    if (!find_scoring(session, step, &scoring)) {
        return NULL;
    }
    Value *loss = build_loss(step->graph, &scoring.loss, scoring.output, scoring.target);
    return locate_at_loss(session) ? loss : NULL;
}

static void add_training(Session *session, Step *step) {
    Value *loss = add_loss(session, step);
    if (loss) {
        step->graph->outputs.count = 0;
        graph_add_output(step->graph, LOSS_NAME, loss);
        step->coefficients = build_optimizer(step->graph, &session->job->optimizer, loss);
    }
}

static void add_evaluation(Session *session, Step *step) {
    Graph *graph = step->graph;
    Scoring scoring;
    if (!find_scoring(session, step, &scoring)) {
        return;
    }
    bool by_sample = loss_is_by_sample(&scoring.loss, scoring.output, step->batch);
    Value *counts = by_sample ? add_input(graph, COUNTS_NAME, DTYPE_BOOL, SHAPE(step->batch)) : NULL;
    Metrics metrics = build_metrics(graph, &scoring.loss, scoring.output, scoring.target, counts);
    if (locate_at_loss(session)) {
        graph->outputs.count = 0;
        evaluation_add_outputs(graph, &metrics);
    }
}

typedef LIST(Value *) Values;

/* The loss, which takes the place of an output of its name, or else the floating outputs. */
static bool add_objectives(Session *session, Step *step, Values *objectives, Values *cotangents) {
    Graph *graph = step->graph;
    Value *loss = session->job->loss.entry ? add_loss(session, step) : NULL;
    int kept = 0;
    for (int i = 0; i < graph->outputs.count; i++) {
        Output output = graph->outputs.items[i];
        if (!loss && dtype_is_float(output.value->dtype)) {
            const char *name = arena_format(session->arena, COTANGENT_PREFIX "%s", output.name);
            LIST_PUSH(session->arena, objectives, output.value);
            LIST_PUSH(session->arena, cotangents,
                      given_tensor(session, name)
                          ? add_input(graph, name, output.value->dtype, output.value->shape)
                          : NULL);
        }
        if (!loss || strcmp(output.name, LOSS_NAME) != 0) {
            graph->outputs.items[kept++] = output;
        }
    }
    graph->outputs.count = kept;
    if (loss) {
        LIST_PUSH(session->arena, objectives, loss);
        graph_add_output(graph, LOSS_NAME, loss);
    }
    return !graph_failed(graph);
}

static void add_gradients(Session *session, Step *step) {
    Graph *graph = step->graph;
    Values inputs = {0};
    for (int i = 0; i < graph->variables.count; i++) {
        Value *value = graph->variables.items[i];
        if (dtype_is_float(value->dtype) &&
            (value->variable->role == ROLE_INPUT || value->variable->trainable)) {
            LIST_PUSH(session->arena, &inputs, value);
        }
    }
    Values objectives = {0};
    Values cotangents = {0};
    if (!add_objectives(session, step, &objectives, &cotangents)) {
        return;
    }
    Value **gradients = ARENA_ARRAY(session->arena, Value *, inputs.count);
    graph->stamp = (Stamp){.phase = PHASE_BACKWARD};
    build_gradients(graph,
                    &(Differentiation){.output_count = objectives.count,
                                       .outputs = objectives.items,
                                       .cotangents = cotangents.items,
                                       .input_count = inputs.count,
                                       .inputs = inputs.items},
                    gradients);
    for (int i = 0; i < inputs.count && !graph_failed(graph); i++) {
        graph_add_output(graph,
                         arena_format(session->arena, GRADIENT_PREFIX "%s", inputs.items[i]->variable->name),
                         gradients[i]);
    }
}

static bool fit_dataset(Session *session, const Step *step) {
    for (int i = 0; i < step->dataset.count; i++) {
        Samples *samples = step->dataset.items[i];
        const Value *input = graph_find_variable(step->graph, samples->name);
        if (input->variable->role != ROLE_INPUT || !input->shape.rank ||
            input->shape.dims[0] != batch_of(session, step, samples)) {
            return REFUSE(
                session->error,
                "%s: '%s' has the shape %s, so it is no input with a batch of samples on its first axis",
                samples->place, samples->name, shape_text(&input->shape).text);
        }
        Shape sample = shape_without(&input->shape, 0);
        if (!samples_fit(samples, input->dtype, &sample, session->error)) {
            return false;
        }
    }
    return true;
}

bool step_build(Session *session, Step *step) {
    if (!import_model(session, step)) {
        return false;
    }
    if (step->kind == STEP_TRAIN) {
        add_training(session, step);
    } else if (step->kind == STEP_EVALUATE) {
        add_evaluation(session, step);
    } else if (step->kind == STEP_GRADIENTS) {
        add_gradients(session, step);
    }
    return !error_is_set(session->error) && fit_dataset(session, step);
}
