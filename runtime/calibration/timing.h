/* Timing a piece of work that all ranks do together. */
#ifndef WEFT_RUNTIME_CALIBRATION_TIMING_H
#define WEFT_RUNTIME_CALIBRATION_TIMING_H

#include "runtime/transport.h"

typedef void Trial(void *context);

/* Collective. Repeats the trial for about `seconds`, equally often on all ranks, and returns what one takes
 * on the slowest, as the median of several rounds. */
double time_trial(Transport *transport, Trial *trial, void *context, double seconds);

#endif
