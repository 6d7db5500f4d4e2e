/* Lagrange multipliers: a price for each byte at each moment. Adding what choices pay, and taking off what
 * the limit would pay, raises the cost of nothing that fits. So the least priced cost is a lower bound. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_PRICES_H
#define WEFT_STRATEGY_SOLVER_SEARCH_PRICES_H

#include "strategy/solver/model/model.h"

typedef struct {
    int moment;
    double rate;
} Toll;

typedef struct {
    const Model *model;
    double *before; /* For each moment and the end: the sum of the earlier rates, without rounding. */
    int64_t refund; /* What the room under the limit would pay, rounded up. */
} Prices;

/* All are 0. */
Prices prices_create(Arena *arena, const Model *model);

void prices_set(Prices *prices, const Toll *tolls, int count);

/* Adds what each of the site's choices pays, times a factor and rounded down. Returns the work done. */
int64_t prices_charge(const Prices *prices, int site, double factor, int64_t *costs);

/* What one choice pays. */
double prices_paid(const Prices *prices, int site, int choice);

#endif
