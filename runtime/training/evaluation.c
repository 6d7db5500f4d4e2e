#include "runtime/training/evaluation.h"

#include "ops/build.h"
#include "runtime/training/ranking.h"

#include <math.h>
#include <string.h>

enum { SUM_LOSS, SUM_WEIGHT, SUM_CORRECT, SUM_SCORED, SUM_COUNT };

static const char POSITIVES[] = "weft.positives";
static const char NEGATIVES[] = "weft.negatives";

void evaluation_add_outputs(Graph *graph, const Metrics *metrics) {
    Value *zero = build_scalar(graph, metrics->loss->dtype, 0);
    graph_add_output(graph, "weft.loss", metrics->loss);
    graph_add_output(graph, "weft.weight", metrics->weight);
    graph_add_output(graph, "weft.correct", metrics->correct ? metrics->correct : zero);
    graph_add_output(graph, "weft.scored", metrics->scored ? metrics->scored : zero);
    if (metrics->positives) {
        graph_add_output(graph, POSITIVES, metrics->positives);
        graph_add_output(graph, NEGATIVES, metrics->negatives);
    }
}

/* Collective, since in a pipeline only the last stage has that input. */
static bool masks_padding(const Runner *runner) {
    int64_t masks = false;
    for (int i = 0; i < executor_input_count(runner->executor); i++) {
        masks |= !strcmp(executor_input(runner->executor, i)->name, COUNTS_NAME);
    }
    transport_maximum(runner->transport, &masks, 1);
    return masks;
}

/* Padding repeats the last sample, so a batch of nothing else tells what it added to the sums. */
static bool remove_padding(Runner *runner, double *sums, Error *error) {
    const Feed *feed = &runner->feed;
    int64_t steps = feed_pass_steps(feed);
    int64_t padding = steps * feed->batch - feed->sample_count;
    double padded[SUM_COUNT];
    if (!padding || masks_padding(runner)) {
        return true;
    }
    if (!runner_run(runner, steps, padded, SUM_COUNT, error)) {
        return false;
    }
    for (int i = 0; i < SUM_COUNT; i++) {
        sums[i] -= padded[i] * (double)padding / (double)feed->batch;
    }
    return true;
}

static void collect(const Runner *runner, const char *name, Scores *scores, Error *error) {
    const Block *block = executor_find_output(runner->executor, name);
    if (block && block->held && layout_is_first_holder(block->layout, transport_rank(runner->transport))) {
        scores_add(scores, &block->tensor, error);
    }
}

static bool run_pass(Runner *runner, Scores *positives, Scores *negatives, Evaluation *evaluation,
                     Error *error) {
    double sums[SUM_COUNT] = {0};
    for (int64_t step = 0; step < feed_pass_steps(&runner->feed) && !runner->stopping; step++) {
        double batch[SUM_COUNT];
        if (!runner_run(runner, step, batch, SUM_COUNT, error)) {
            return false;
        }
        for (int i = 0; i < SUM_COUNT; i++) {
            sums[i] += batch[i];
        }
        collect(runner, POSITIVES, positives, error);
        collect(runner, NEGATIVES, negatives, error);
    }
    if (!transport_agree(runner->transport, error) || !remove_padding(runner, sums, error)) {
        return false;
    }
    bool ranks_scores = executor_find_output(runner->executor, POSITIVES) != NULL;
    *evaluation = (Evaluation){
        .loss = sums[SUM_LOSS] / sums[SUM_WEIGHT],
        .accuracy = sums[SUM_SCORED] > 0 ? sums[SUM_CORRECT] / sums[SUM_SCORED] : NAN,
        .area_under_curve =
            ranks_scores ? scores_area_under_curve(runner->transport, positives, negatives) : NAN,
    };
    return true;
}

bool evaluation_run(Runner *runner, Evaluation *evaluation, Error *error) {
    Scores positives = {0};
    Scores negatives = {0};
    bool ran = run_pass(runner, &positives, &negatives, evaluation, error);
    scores_release(&positives);
    scores_release(&negatives);
    return ran;
}
