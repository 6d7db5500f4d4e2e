/* One pass over the evaluation data, in which every sample counts once. */
#ifndef WEFT_RUNTIME_TRAINING_EVALUATION_H
#define WEFT_RUNTIME_TRAINING_EVALUATION_H

#include "ops/training/loss.h"
#include "runtime/training/runner.h"

/* What does not apply to the loss, or to this data, is NaN. */
typedef struct {
    double loss;
    double accuracy;
    double area_under_curve;
} Evaluation;

/* Makes the metrics the outputs of a graph that has no others, as evaluation_run expects them. */
void evaluation_add_outputs(Graph *graph, const Metrics *metrics);

/* Collective. The runner's feed is FEED_ONCE. A graph without the input COUNTS_NAME must give a mean over its
 * batch, from which the padding's share is then taken out. */
bool evaluation_run(Runner *runner, Evaluation *evaluation, Error *error);

#endif
