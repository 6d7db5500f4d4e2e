/* Strategies compete by the estimates of their real programs: the fastest that fits wins, or else the
 * smallest. */
#ifndef WEFT_STRATEGY_CONTEST_H
#define WEFT_STRATEGY_CONTEST_H

#include "strategy/strategy.h"

/* Starts with its first three fields set and the rest zeroed. */
typedef struct {
    Strategy *strategy;
    Cluster cluster;
    int64_t limit; /* On a rank's bytes, or 0. */
    Arena *arena;  /* The winner's, or NULL before there is one. The caller destroys it. */
    Plan winner;
    bool hurried; /* It only asks whether something fits, in the job's own stages and micro-batches. */
} Contest;

/* Completes the strategy as it now stands, from its leaders, and keeps a copy if it is the best so far. False
 * if it cannot be staged. `gap` is what the search has proven of it. */
bool contest_enter(Contest *contest, double gap, Estimate *estimate, Error *error);

bool contest_fits(const Contest *contest, const Estimate *estimate);

/* Whether some entry has fitted. */
bool contest_is_won(const Contest *contest);

#endif
