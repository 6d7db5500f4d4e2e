/* Where a step's time goes: each kernel and move, over the steps of a run and over its ranks. */
#ifndef WEFT_RUNTIME_TRAINING_PROFILE_H
#define WEFT_RUNTIME_TRAINING_PROFILE_H

#include "runtime/executor.h"

typedef struct Profile Profile;

/* Local. Has the executor time its tasks from now on. */
Profile *profile_start(Executor *executor, Arena *arena);

/* Local. Counts the run that has just ended. The first, which faults memory in, counts only if it stays
 * alone. */
void profile_add_run(Profile *profile);

/* One task, or a move's begin and end together. The numbers are for one step, and means over the ranks. */
typedef struct {
    const char *kernel;
    const char *name;
    const char *phase;
    const char *shape; /* Of the whole result. */
    int slices;
    double seconds;
    double slowest_seconds; /* Those of the rank that takes longest. */
    double flops;
    double bytes;
} ProfileRow;

typedef LIST(ProfileRow) ProfileRows;

/* Collective. Gives rank 0 the rows, in the order in which they run. With a path, it also writes the last run
 * of every rank there in Chrome's trace format, which Perfetto opens. */
bool profile_finish(const Profile *profile, Transport *transport, const char *trace_path, ProfileRows *rows,
                    Error *error);

#endif
