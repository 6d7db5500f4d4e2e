/* How the learning rate changes over a run. */
#ifndef WEFT_OPS_TRAINING_SCHEDULE_H
#define WEFT_OPS_TRAINING_SCHEDULE_H

#include <stdint.h>

typedef enum { SCHEDULE_CONSTANT, SCHEDULE_COSINE, SCHEDULE_LINEAR, SCHEDULE_STEP } ScheduleKind;

/* All zeros is a constant rate. */
typedef struct {
    ScheduleKind kind;
    int64_t warmup;     /* Steps over which the rate rises from 0. */
    int64_t steps;      /* When a cosine or a line ends, warm-up included. */
    double final_ratio; /* Where it ends. */
    int64_t every;      /* After warm-up, a step schedule multiplies by `gamma` this often. */
    double gamma;
} Schedule;

/* What the learning rate is multiplied by once `done` steps are done. */
double schedule_factor(const Schedule *schedule, int64_t done);

#endif
