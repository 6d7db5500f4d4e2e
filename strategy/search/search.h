/* The search of auto_parallel. docs/strategies.md describes its candidates. */
#ifndef WEFT_STRATEGY_SEARCH_SEARCH_H
#define WEFT_STRATEGY_SEARCH_SEARCH_H

#include "strategy/contest.h"

typedef struct {
    double gap;          /* Proven, as a fraction of the cost of the best that fitted. */
    int64_t least_bytes; /* If nothing fitted: a limit under which something will. */
} SearchResult;

/* Enters what it finds, for a strategy that has its annotations and nothing else. Its work is bounded by
 * counts, not by the clock, so every rank finds the same. */
bool search_strategy(Contest *contest, SearchResult *result, Error *error);

#endif
