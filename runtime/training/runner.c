#include "runtime/training/runner.h"

#include "formats/file.h"
#include "ops/build.h"

#include <string.h>

Samples *dataset_find(const Dataset *dataset, const char *name) {
    for (int i = 0; i < dataset->count; i++) {
        if (!strcmp(dataset->items[i]->name, name)) {
            return dataset->items[i];
        }
    }
    return NULL;
}

void runner_give(const Runner *runner, const char *name, const Tensor *whole) {
    for (int i = 0; i < executor_input_count(runner->executor); i++) {
        const Block *block = executor_input(runner->executor, i);
        if (block->held && !strcmp(block->name, name)) {
            region_read(&block->region, &block->tensor, whole);
        }
    }
}

/* Samples with a batch or a count of their own go round at their own pace. */
static Feed feed_for(const Runner *runner, const Samples *samples, const Block *block) {
    Feed feed = runner->feed;
    if (block->shape.dims[0] != feed.batch || samples->count != feed.sample_count) {
        feed.batch = block->shape.dims[0];
        feed.sample_count = samples->count;
        feed.order = feed.order == FEED_ONCE ? FEED_IN_ORDER : feed.order;
    }
    return feed;
}

static void fill_inputs(Runner *runner, int64_t step, Error *error) {
    int64_t key[] = {(int64_t)runner->feed.seed, step};
    runner_give(runner, RANDOM_KEY_NAME, (Tensor[]){tensor_dense(key, DTYPE_I64, SHAPE(2))});
    bool follows = step > 0 && step == runner->next_step;
    runner->next_step = step + 1;
    for (int i = 0; i < executor_input_count(runner->executor); i++) {
        const Block *block = executor_input(runner->executor, i);
        const Samples *samples = dataset_find(&runner->dataset, block->name);
        if (block->held && samples) {
            Feed feed = feed_for(runner, samples, block);
            if (!follows || !feed_repeats(&feed, step)) {
                feed_fill(&feed, step, samples, &block->region, &block->tensor, error);
            }
        } else if (block->held && !strcmp(block->name, COUNTS_NAME)) {
            feed_fill_validity(&runner->feed, step, &block->region, &block->tensor);
        }
    }
}

/* While batches come from the disk, the next is fetched during this step. For cached ones that would only
 * cost time. */
static void read_ahead(Runner *runner, int64_t step) {
    int64_t fetched = file_blocks_fetched();
    bool from_disk = fetched != runner->blocks_fetched;
    runner->blocks_fetched = fetched;
    for (int i = 0; from_disk && i < executor_input_count(runner->executor); i++) {
        const Block *block = executor_input(runner->executor, i);
        const Samples *samples = dataset_find(&runner->dataset, block->name);
        if (block->held && samples) {
            Feed feed = feed_for(runner, samples, block);
            feed_read_ahead(&feed, step, samples, &block->region);
        }
    }
}

static void locate_index(const Runner *runner, int64_t step, Error *error) {
    for (int i = 0; i < runner->dataset.count; i++) {
        const Samples *samples = runner->dataset.items[i];
        bool may_index = samples != runner->labels && !dtype_is_float(samples->dtype);
        int64_t sample = may_index ? feed_find_value(&runner->feed, step, samples, error->culprit) : -1;
        if (sample >= 0) {
            Arena arena = {0};
            error_locate(error, "%s", samples_describe(&arena, samples, sample));
            arena_release(&arena);
            return;
        }
    }
}

/* A kernel knows a bad label or index but not its sample, so this looks for it in the batch. */
static void name_bad_sample(const Runner *runner, int64_t step, Error *error) {
    Error found = {0};
    if (runner->labels &&
        !feed_check_values(&runner->feed, step, runner->labels, runner->allowed_labels, &found)) {
        *error = found;
    } else if (error->has_culprit) {
        locate_index(runner, step, error);
    }
}

bool runner_run(Runner *runner, int64_t step, double *scalars, int count, Error *error) {
    fill_inputs(runner, step, error);
    read_ahead(runner, step + 1);
    bool filled = !error_is_set(error);
    if (!executor_run(runner->executor, error) && filled) {
        name_bad_sample(runner, step, error);
    }
    /* One collective carries the flags and the scalars' bits, since -0.0 is the least as an integer. */
    enum { FAILED, STOPPING, CHECKPOINT_DUE, SCALARS };
    int64_t shared[SCALARS + MAX_RUNNER_SCALARS] = {[FAILED] = error_is_set(error),
                                                    [STOPPING] =
                                                        runner->stop_request && *runner->stop_request,
                                                    [CHECKPOINT_DUE] = runner->checkpoint_due};
    for (int i = 0; i < count; i++) {
        const Block *block = executor_output(runner->executor, i);
        double scalar = block->held ? tensor_real(&block->tensor, 0) : -0.0;
        memcpy(&shared[SCALARS + i], &scalar, sizeof scalar);
    }
    bool heard = transport_maximum(runner->transport, shared, SCALARS + count);
    for (int i = 0; i < count; i++) {
        memcpy(&scalars[i], &shared[SCALARS + i], sizeof scalars[i]);
    }
    runner->stopping = shared[STOPPING];
    runner->checkpoint_due = shared[CHECKPOINT_DUE];
    return (heard && !shared[FAILED]) || transport_agree(runner->transport, error);
}
