/* The loop in which the solver spends its time. */
#ifndef WEFT_STRATEGY_SOLVER_COSTS_MIN_PLUS_H
#define WEFT_STRATEGY_SOLVER_COSTS_MIN_PLUS_H

#include "ops/kernels/instruction_set.h"

#include <stdint.h>

/* The cost of what is forbidden. Two add without overflow, and allowed totals stay below half of it. */
#define BARRED_BITS 61
#define BARRED (INT64_C(1) << BARRED_BITS)

typedef struct {
    /* least[j] is the least weights[i] + entries[i * columns + j], or BARRED if that is less. */
    void (*fold)(int64_t *least, const int64_t *weights, const int64_t *entries, int rows, int columns);
} MinPlus;

DECLARE_VARIANTS(MinPlus, min_plus);

#endif
