/* The solver's problem for one mesh: a variable for each unit, and an edge for each pair that passes values.
 */
#ifndef WEFT_STRATEGY_SEARCH_PROBLEM_H
#define WEFT_STRATEGY_SEARCH_PROBLEM_H

#include "strategy/search/appraise.h"
#include "strategy/solver/solver.h"

typedef struct Menu Menu;

typedef struct {
    const Units *units;
    Mesh mesh;
    const Menu *menus;    /* By kind. */
    SolverProblem solver; /* In nanoseconds, and without a limit. */
} Problem;

/* `frugal` adds the choices that only save memory: spread weights and recomputed segments. */
Problem problem_create(Appraiser *appraiser, const Mesh *mesh, bool frugal, Arena *arena);

/* Gives the strategy's leaders the solver's choices. */
void problem_apply(const Problem *problem, const int *choices);

#endif
