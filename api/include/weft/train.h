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
    bool repeats_run;   /* The folder held an earlier run of this same job, which this one replaces. */
} WeftRun;

typedef enum {
    WEFT_EVENT_START,
    WEFT_EVENT_STEP,
    WEFT_EVENT_EVALUATION,
    WEFT_EVENT_END, /* The model is saved. */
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
} WeftEvent;

/* The event is good only during the call. */
typedef void WeftObserver(const WeftEvent *event, void *context);

/* Writes the results into the job's `train.output`. Each rank may give an observer, or NULL. */
WEFT_API WeftStatus weft_job_train(const WeftJob *job, WeftWorld *world, WeftObserver *observer,
                                   void *context);

/* The same, timing every kernel and move. Unless `trace_path` is NULL, rank 0 writes the last step's timeline
 * of all ranks there, in the trace format that Perfetto opens. */
WEFT_API WeftStatus weft_job_profile(const WeftJob *job, WeftWorld *world, const char *trace_path,
                                     WeftObserver *observer, void *context);

#endif
