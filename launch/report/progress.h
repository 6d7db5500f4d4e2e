/* Showing a training run to a person: progress on standard error, and the result on standard output. */
#ifndef WEFT_LAUNCH_REPORT_PROGRESS_H
#define WEFT_LAUNCH_REPORT_PROGRESS_H

#include "arguments/options.h"

#include <weft/train.h>

typedef struct {
    ProgressStyle style;
    bool shows_profile;
    bool line_open; /* A live line is showing. */
    double seconds; /* Of all steps and evaluations so far. */
    int64_t steps;
    double recent_seconds; /* These three are of the steps since the last line. */
    double recent_loss;
    int64_t recent_steps;
    double loss;          /* The last step's. */
    WeftEvent evaluation; /* The last one, if its step is not 0. */
} Progress;

Progress progress_in_style(ProgressStyle style);

/* A WeftObserver whose context is a Progress. */
void progress_show(const WeftEvent *event, void *context);

/* Wipes a live line, so that something else can be printed. */
void progress_clear(Progress *progress);

#endif
