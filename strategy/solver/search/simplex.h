/* Small dense linear programs: maximise c x, where A x <= b, x >= 0 and b >= 0. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_SIMPLEX_H
#define WEFT_STRATEGY_SOLVER_SEARCH_SIMPLEX_H

#include "strategy/solver/budget.h"

typedef struct {
    int rows;
    int columns;
    double *cells; /* Row r holds A's row and then b's entry. One more row holds -c and then the objective. */
    double *values; /* Once solved: x, and then the dual value of each row. */
    int *labels;    /* Which variable or slack each column stands for, and then each row. */
} Simplex;

/* With all cells 0. */
Simplex simplex_create(Arena *arena, int rows, int columns);

static inline double *simplex_row(const Simplex *simplex, int row) {
    return simplex->cells + row * (simplex->columns + 1);
}

/* Returns the objective. The program must be bounded. */
double simplex_solve(Simplex *simplex, Budget *budget);

#endif
