/* The training loop. A step depends only on the store and on its own number, so a run can start at any. */
#ifndef WEFT_RUNTIME_TRAINING_LOOP_H
#define WEFT_RUNTIME_TRAINING_LOOP_H

#include "ops/training/optimizer.h"
#include "runtime/training/evaluation.h"

/* A step, or the evaluation after one. */
typedef struct {
    int64_t step; /* From 1. */
    double seconds;
    double loss;                  /* Before the step's update. */
    const Evaluation *evaluation; /* NULL for a step. */
} Milestone;

/* Called on every rank. A failure that it leaves in `error`, on any rank, ends the run on all. */
typedef void MilestoneObserver(const Milestone *milestone, void *context, Error *error);

/* Collective. Keeps the store as it is after `step` steps. It fails if `error` is set on any rank. */
typedef bool CheckpointWriter(int64_t step, void *context, Error *error);

typedef struct {
    Runner *trainer;   /* Its graph's first output is the loss. */
    Runner *evaluator; /* May be NULL. */
    const Optimizer *optimizer;
    Coefficients coefficients;
    int64_t done; /* How many steps the store has behind it. */
    int64_t steps;
    int64_t evaluate_every; /* 0 for only after the last step. */
    bool evaluated; /* An earlier run has made the evaluation after `done` steps, if one is due then. */
    int64_t checkpoint_every; /* 0 to go by time alone. */
    double checkpoint_seconds;
    MilestoneObserver *observe;
    CheckpointWriter *write_checkpoint; /* May be NULL. */
    void *context;
    bool stopped; /* At a runner's request, and before the end. */
} TrainingLoop;

/* Collective. Runs until `steps` are done or a stop is requested, and then writes a checkpoint. A loss that
 * is not finite is a failure. */
bool training_loop_run(TrainingLoop *loop, Error *error);

#endif
