/* The search of auto_parallel. docs/search.md describes its candidates. */
#ifndef WEFT_STRATEGY_SEARCH_SEARCH_H
#define WEFT_STRATEGY_SEARCH_SEARCH_H

#include "strategy/contest.h"

/* Enters what it finds, for a strategy that has its annotations and nothing else. Its work is bounded by
 * counts, not by the clock, so every rank finds the same. If nothing fits, it lowers `least_bytes` to a limit
 * that would do. */
bool search_strategy(Contest *contest, int64_t *least_bytes, Error *error);

#endif
