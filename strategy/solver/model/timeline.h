/* Memory over time. Only the times at which it can peak matter, and those are called moments. */
#ifndef WEFT_STRATEGY_SOLVER_MODEL_TIMELINE_H
#define WEFT_STRATEGY_SOLVER_MODEL_TIMELINE_H

#include "strategy/solver/solver.h"

/* The moments from `first` up to, and without, `end`. */
typedef struct {
    int first;
    int end;
} Period;

typedef struct {
    const SolverProblem *problem;
    int moment_count;
    Period *periods;   /* For each usage. */
    int64_t *greatest; /* For each moment: what it would hold if every usage were at its largest. */
    int64_t floor;     /* The peak if every usage were at its smallest. */
} Timeline;

Timeline timeline_build(Arena *arena, const SolverProblem *problem);
int64_t timeline_peak(const Timeline *timeline, const int *choices);

/* To build levels: start from count + 1 zeros, mark each period, then accumulate, which returns the highest
 * level, or INT64_MIN if there are no moments. */
static inline void levels_mark(int64_t *levels, Period period, int64_t bytes) {
    levels[period.first] += bytes;
    levels[period.end] -= bytes;
}

int64_t levels_accumulate(int64_t *levels, int count);

/* Levels that change by periods, in logarithmic time. */
typedef struct {
    int leaves;
    int64_t *added;   /* To a whole subtree. */
    int64_t *highest; /* In a subtree, with what was added to it but not to its ancestors. */
} Profile;

Profile profile_create(Arena *arena, const int64_t *levels, int count);
void profile_add(Profile *profile, Period period, int64_t bytes);
int64_t profile_highest_in(const Profile *profile, Period period);
int profile_highest_moment(const Profile *profile);

/* Far below 0 if there are no moments. */
static inline int64_t profile_highest(const Profile *profile) {
    return profile->highest[1];
}

#endif
