/* Finding the units that repeat, so that each kind's tables are made once. */
#ifndef WEFT_STRATEGY_SEARCH_KINDS_H
#define WEFT_STRATEGY_SEARCH_KINDS_H

#include "strategy/search/units.h"

/* A list of numbers that says all that a table depends on. */
typedef LIST(int64_t) Signature;

void units_sort_into_kinds(Units *units, Arena *arena);

#endif
