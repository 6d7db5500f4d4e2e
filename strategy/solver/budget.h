/* Work done and allowed, which stands in for the clock, and the solver's repeatable random numbers. */
#ifndef WEFT_STRATEGY_SOLVER_BUDGET_H
#define WEFT_STRATEGY_SOLVER_BUDGET_H

#include "strategy/solver/solver.h"

/* The unit is about a nanosecond. These were fitted to profiles of large and small problems. */
enum {
    ENTRIES_PER_WORK = 2, /* In vector code. */
    WORK_PER_VISIT = 20,  /* Following a pointer to an edge, a usage or a row. */
    WORK_PER_LOOKUP = 150 /* Hashing a short key and finding it. */
};

typedef struct {
    const SolverOptions *options;
    int64_t spent;
    uint64_t draws;
} Budget;

/* Whether the work has reached `until`, or the caller has cancelled. */
bool budget_reached(const Budget *budget, int64_t until);

int budget_draw_below(Budget *budget, int count);
double budget_draw_fraction(Budget *budget); /* On [0, 1). */

#endif
