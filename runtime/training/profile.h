/* Where a step's time goes: each kernel and move, over the steps of a run and over its ranks. */
#ifndef WEFT_RUNTIME_TRAINING_PROFILE_H
#define WEFT_RUNTIME_TRAINING_PROFILE_H

#include "runtime/executor/executor.h"

typedef struct Profile Profile;

/* Local. Has the executor time its tasks from now on. `predicted` has the seconds expected of each. */
Profile *profile_start(Executor *executor, const double *predicted, Arena *arena);

/* Local. Counts the run that has just ended. The first, which faults memory in, counts only if it stays
 * alone. */
void profile_add_run(Profile *profile);

/* Collective. Gives rank 0 the report as JSON, in the profile's arena. With a path, it also writes the last
 * run of every rank there in Chrome's trace format, which Perfetto opens. */
bool profile_finish(const Profile *profile, Transport *transport, const char *trace_path, const char **report,
                    Error *error);

#endif
