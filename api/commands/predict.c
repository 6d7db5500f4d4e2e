/* weft_job_predict: the model's outputs for any number of samples, a batch at a time. */
#include "api/step.h"
#include "core/integer.h"
#include "runtime/results.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_BATCH = 64 }; /* Enough for matrix products to run near their peak. */

/* Exporters often give one batch dimension several symbols, so with those the data decides. */
static bool shares_batch(const Session *session, const ModelInput *input, const ModelInput *leader) {
    if (!input->shape.rank || input->shape.dims[0] != leader->shape.dims[0]) {
        return false;
    }
    bool named_apart =
        input->symbols[0] && leader->symbols[0] && strcmp(input->symbols[0], leader->symbols[0]) != 0;
    return !named_apart || safetensors_find(session->given, input->name)->shape.dims[0] ==
                               safetensors_find(session->given, leader->name)->shape.dims[0];
}

/* The first input has the samples, and so has any other that shares its batch. The rest are given whole. */
static bool open_samples(Session *session, Step *step) {
    const ModelInput *leader = NULL;
    for (int i = 0; i < model_input_count(session->model); i++) {
        const ModelInput *input = model_input(session->model, i);
        const Tensor *tensor = session_require_given(session, input->name);
        if (!tensor) {
            return false;
        }
        leader = !leader && input->shape.rank ? input : leader;
        if (leader && shares_batch(session, input, leader)) {
            Samples *samples = samples_of_tensor(session->arena, input->name, tensor, session->error);
            if (!samples) {
                return false;
            }
            samples->place = session->given->path;
            LIST_PUSH(session->arena, &step->dataset, samples);
        }
    }
    if (leader) {
        int64_t batch = session_batch(session);
        int64_t count = larger(1, step->dataset.items[0]->count);
        step->batch = leader->shape.dims[0] < 0 ? smaller(count, batch ? batch : DEFAULT_BATCH) : batch;
    }
    return true;
}

/* The one axis that grows with the batch, or -1. */
static int grown_axis(const Shape *shape, const Shape *doubled) {
    for (int axis = 0; axis < shape->rank; axis++) {
        Shape grown = *shape;
        grown.dims[axis] *= 2;
        if (shape->dims[axis] && shape_equal(&grown, doubled)) {
            return axis;
        }
    }
    return shape->rank && !shape_count(shape) ? 0 : -1;
}

/* For each output, the axis that has the samples, or -1. The same model for twice the batch shows it. One
 * that has no other batch is taken to have them first. */
static const int *find_sample_axes(const Session *session, const Step *step) {
    Arena scratch = {0};
    Session trial = *session;
    trial.arena = &scratch;
    trial.error = ARENA_NEW(&scratch, Error);
    const Feed *feed = &step->runner.feed;
    Step doubled = {.kind = step->kind, .batch = 2 * feed->batch, .dataset = step->dataset};
    bool compares = feed->sample_count != feed->batch && step_build(&trial, &doubled);
    int *axes = ARENA_ARRAY(session->arena, int, step->graph->outputs.count);
    for (int i = 0; i < step->graph->outputs.count; i++) {
        const Shape *shape = &step->graph->outputs.items[i].value->shape;
        const Shape *other = compares ? &doubled.graph->outputs.items[i].value->shape : NULL;
        int axis = other && other->rank == shape->rank ? grown_axis(shape, other) : shape->rank ? 0 : -1;
        axes[i] = axis >= 0 && shape->dims[axis] % feed->batch == 0 ? axis : -1;
    }
    arena_release(&scratch);
    return axes;
}

/* An output has some rows for each sample, unless one batch is all there is. */
static Safetensors *describe_outputs(Session *session, const Step *step, const int *axes) {
    const Feed *feed = &step->runner.feed;
    Safetensors *contents = safetensors_begin(session->arena);
    for (int i = 0; i < step->graph->outputs.count; i++) {
        const Output *output = &step->graph->outputs.items[i];
        Shape shape = output->value->shape;
        int64_t *rows = axes[i] < 0 ? NULL : &shape.dims[axes[i]];
        if (rows && __builtin_mul_overflow(*rows / feed->batch, feed->sample_count, rows)) {
            *rows = -1;
        }
        if ((!rows && feed->sample_count != feed->batch) || !shape_is_valid(&shape)) {
            error_set(session->error, STATUS_BAD_INPUT,
                      "%s: the output '%s' has the shape %s for a batch of %" PRId64
                      ", so it cannot be put together for %" PRId64 " samples",
                      session->given->path, output->name, shape_text(&output->value->shape).text, feed->batch,
                      feed->sample_count);
            return NULL;
        }
        safetensors_add(contents, output->name, output->value->dtype, shape);
    }
    return contents;
}

static void write_batches(Session *session, Runner *runner, const int *axes, Results *results) {
    for (int64_t step = 0; step < feed_pass_steps(&runner->feed); step++) {
        if (!runner_run(runner, step, NULL, 0, session->error)) {
            return;
        }
        for (int i = 0; i < executor_output_count(runner->executor); i++) {
            const Block *block = executor_output(runner->executor, i);
            if (axes[i] >= 0) {
                results_write_rows(results, block->name, block, axes[i], step * block->shape.dims[axes[i]],
                                   session->error);
            } else {
                results_write(results, block->name, block, session->error);
            }
        }
    }
    results_commit(results, session->error);
}

static void predict(Session *session, void *context) {
    const FilePair *files = context;
    Step step = {.kind = STEP_PREDICT};
    int64_t count = 1;
    session->given = safetensors_open(session->arena, files->inputs, session->error);
    if (session->given && open_samples(session, &step) && steps_plan(session, &step, 1) &&
        step.dataset.count) {
        session_load_data(session, &step.dataset, &count);
    }
    Store *store = steps_start(session, &step, 1);
    if (!store) {
        return;
    }
    step.runner.feed.order = FEED_ONCE;
    step.runner.feed.sample_count = count;
    step.runner.feed.batch = larger(1, step.batch);
    const int *axes = find_sample_axes(session, &step);
    Safetensors *contents =
        store_initialize(store, session->error) ? describe_outputs(session, &step, axes) : NULL;
    Results *results = session_agree(session) ? results_open(session->arena, session->transport, contents,
                                                             files->out, session->error)
                                              : NULL;
    if (results) {
        write_batches(session, &step.runner, axes, results);
    }
}

WeftStatus weft_job_predict(const WeftJob *job, WeftWorld *world, const char *inputs, const char *out) {
    return session_run(job, world, predict, &(FilePair){.inputs = inputs, .out = out});
}
