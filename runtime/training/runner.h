/* Runs an executor on one batch after another. */
#ifndef WEFT_RUNTIME_TRAINING_RUNNER_H
#define WEFT_RUNTIME_TRAINING_RUNNER_H

#include "runtime/executor/executor.h"
#include "runtime/feed.h"

#include <stdatomic.h>

/* The bool input, of the batch's length, that tells samples from padding. */
#define COUNTS_NAME "weft.counts"

typedef LIST(Samples *) Dataset;

/* NULL if there are none of that name. */
Samples *dataset_find(const Dataset *dataset, const char *name);

typedef struct {
    Executor *executor;
    Transport *transport;
    Dataset dataset; /* Loaded, and fitted to the inputs of the same names. Other inputs are left alone. */
    Feed feed;
    const Samples *labels; /* NULL, or those to search when a step fails, to name the bad one. */
    AllowedValues allowed_labels;
    int64_t next_step;               /* After the one whose batch the inputs hold, or 0. */
    int64_t blocks_fetched;          /* From the disk, by the time that batch was read. */
    const atomic_bool *stop_request; /* May be NULL. */
    bool stopping;                   /* Some rank had that request by the end of a run. */
    bool checkpoint_due;             /* Set on any rank before a run, it is set on all after it. */
} Runner;

/* Local. Fills this rank's blocks of an input, if the graph has it, from the whole tensor. */
void runner_give(const Runner *runner, const char *name, const Tensor *whole);

enum { MAX_RUNNER_SCALARS = 8 };

/* Collective. Runs the step's batch, counting from 0, and gives every rank the graph's first `count` outputs,
 * which are scalars. It fails on all ranks if it fails on any, or if `error` was set on any. */
bool runner_run(Runner *runner, int64_t step, double *scalars, int count, Error *error);

#endif
