/* Checks a problem against the rules of solver.h. */
#ifndef WEFT_STRATEGY_SOLVER_CHECK_H
#define WEFT_STRATEGY_SOLVER_CHECK_H

#include "strategy/solver/solver.h"

/* Sets `dearest` to a cost that no allowed set of choices passes. */
bool solver_check(const SolverProblem *problem, int64_t *dearest, Error *error);

#endif
