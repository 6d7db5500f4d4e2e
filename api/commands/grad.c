/* weft_job_grad: one forward and backward pass, between files of whole tensors. */
#include "api/step.h"
#include "runtime/results.h"

#include <string.h>

/* Inputs that are there, as samples, which is how labels are compared with them. */
static void add_given_samples(Session *session, const char *name, Dataset *dataset) {
    const Tensor *tensor = session_require_given(session, name);
    if (tensor && tensor->shape.rank > 1 && shape_count(&tensor->shape) && !dataset_find(dataset, name)) {
        Samples *samples = samples_of_tensor(session->arena, name, tensor, session->error);
        if (samples && samples_load(samples, session->error)) {
            LIST_PUSH(session->arena, dataset, samples);
        }
    }
}

static bool check_inputs(Session *session) {
    Dataset dataset = {0};
    for (int i = 0; i < model_input_count(session->model); i++) {
        add_given_samples(session, model_input(session->model, i)->name, &dataset);
    }
    if (session->job->loss.target) {
        add_given_samples(session, session->job->loss.target, &dataset);
    }
    return !error_is_set(session->error) && session_check_labels(session, &dataset);
}

/* A misspelt cotangent would silently be ones. */
static void check_cotangents(Session *session, const Step *step) {
    const Safetensors *given = session->given;
    size_t prefix = strlen(COTANGENT_PREFIX);
    for (int i = 0; !session->job->loss.entry && i < given->entries.count; i++) {
        const char *name = given->entries.items[i].name;
        if (!strncmp(name, COTANGENT_PREFIX, prefix) && !graph_find_output(step->graph, name + prefix) &&
            !graph_find_variable(step->graph, name)) {
            error_set(session->error, STATUS_BAD_INPUT, "%s: '%s' is the cotangent of no output of the model",
                      given->path, name);
        }
    }
}

static void differentiate(Session *session, void *context) {
    const FilePair *files = context;
    Step step = {.kind = STEP_GRADIENTS};
    session->given = safetensors_open(session->arena, files->inputs, session->error);
    if (session->given && check_inputs(session) && steps_plan(session, &step, 1)) {
        check_cotangents(session, &step);
    }
    Store *store = steps_start(session, &step, 1);
    if (store) {
        store_initialize(store, session->error);
    }
    if (!session_agree(session) || !runner_run(&step.runner, 0, NULL, 0, session->error)) {
        return;
    }
    int count = executor_output_count(step.runner.executor);
    Block *blocks = ARENA_ARRAY(session->arena, Block, count);
    for (int i = 0; i < count; i++) {
        blocks[i] = *executor_output(step.runner.executor, i);
    }
    results_save(session->transport, blocks, count, files->out, session->error);
}

WeftStatus weft_job_grad(const WeftJob *job, WeftWorld *world, const char *inputs, const char *out) {
    return session_run(job, world, differentiate, &(FilePair){.inputs = inputs, .out = out});
}
