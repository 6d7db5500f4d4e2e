/* The ranks and micro-batches that go with a number of stages. */
#ifndef WEFT_STRATEGY_STAGES_STAGING_H
#define WEFT_STRATEGY_STAGES_STAGING_H

#include "strategy/contest.h"

/* The ranks of a large stage that tensor or sequence cuts can be counted on to give one sample. */
enum { SAMPLE_SHARERS = 16 };

/* 0 if no input has samples. */
int64_t graph_batch(const Graph *graph);

/* As many as fill the pipeline, within what the batch and the layouts allow. */
int64_t most_microbatches(const Contest *contest, Staging staging);

/* Unless the job says how many, each micro-batch still has a sample for every rank of a stage. It may start
 * the contest's strategy over. */
Staging staging_of(const Contest *contest, int stages);

#endif
