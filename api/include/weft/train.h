/* Training a job, and watching it train. */
#ifndef WEFT_TRAIN_H
#define WEFT_TRAIN_H

#include "weft/job.h"

#include <stdint.h>

/* What stays the same throughout a run. */
typedef struct {
    int ranks;
    int threads; /* Of each rank. */
    int64_t steps;
    int64_t batch;
    int64_t samples;
    int64_t trainable_tensors;
    int64_t trainable_elements;
    int64_t frozen_tensors;
    int64_t frozen_elements;
    int64_t loaded_tensors; /* From the job's `weights`. */
    int64_t dropouts;
    const char *output; /* The folder. */
    bool repeats_run; /* The folder held a run of this same job without a checkpoint, which this one replaces.
                       */
} WeftRun;

typedef enum {
    WEFT_EVENT_START, /* Its step is that of the checkpoint that the run resumes from, or 0. */
    WEFT_EVENT_STEP,
    WEFT_EVENT_EVALUATION,
    WEFT_EVENT_END, /* The model is saved. */
    WEFT_EVENT_CHECKPOINT,
    WEFT_EVENT_STOP,    /* In place of the end, after weft_world_request_stop. */
    WEFT_EVENT_WARNING, /* May come before the start. */
} WeftEventKind;

/* A number that does not apply is NaN. */
typedef struct {
    WeftEventKind kind;
    const WeftRun *run;
    int64_t step; /* How many are done. */
    double seconds;
    double loss; /* A step's, before its update, or the mean over the evaluation data. */
    double accuracy;
    double area_under_curve;
    const char *profile; /* At the end of weft_job_profile, on rank 0: JSON, as docs/profiling.md has it. */
    const char *warning;
} WeftEvent;

/* The event is good only during the call. */
typedef void WeftObserver(const WeftEvent *event, void *context);

/* Writes the results into the job's `train.output`, resuming from a checkpoint there. Each rank may give an
 * observer, or NULL. */
WEFT_API WeftStatus weft_job_train(const WeftJob *job, WeftWorld *world, WeftObserver *observer,
                                   void *context);

/* The same, timing every kernel and move. Unless `trace_path` is NULL, rank 0 writes the last step's timeline
 * of all ranks there, in the trace format that Perfetto opens. */
WEFT_API WeftStatus weft_job_profile(const WeftJob *job, WeftWorld *world, const char *trace_path,
                                     WeftObserver *observer, void *context);

#endif
