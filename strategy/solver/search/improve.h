/* Local search: frees a region of sites, gives it its best choices at some prices, and keeps what helps. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_IMPROVE_H
#define WEFT_STRATEGY_SOLVER_SEARCH_IMPROVE_H

#include "strategy/solver/search/eliminate.h"
#include "strategy/solver/search/prices.h"
#include "strategy/solver/search/walk.h"

typedef struct Improver Improver;

Improver *improver_create(Arena *arena, Eliminator *eliminator, Walker *walker, const Prices *prices);

/* Tries one random region, of a size that should take less than `work`. While the walker has conflicts or is
 * over the limit, it works on that. Otherwise it lowers cost plus `thrift` times the prices, and stays within
 * the limit. */
void improver_step(Improver *improver, double thrift, int64_t work);

/* Takes over each connected part of the difference to `choices` that helps in the same sense. */
void improver_borrow(Improver *improver, const int *choices, double thrift);

#endif
