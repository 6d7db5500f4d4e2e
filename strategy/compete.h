/* Which strategies enter the contest for a job. */
#ifndef WEFT_STRATEGY_COMPETE_H
#define WEFT_STRATEGY_COMPETE_H

#include "strategy/contest.h"
#include "strategy/cuts/zero.h"

typedef struct {
    bool searched;
    Estimate data_parallel; /* If it searched. */
    int64_t least_bytes;    /* If nothing fitted: a limit under which something will. */
} Outcome;

/* Enters the job's own strategy or, in auto_parallel, what the search finds and plain data parallelism, and
 * then other stages and micro-batches where the job leaves those open and they might help. */
bool compete(Contest *contest, Outcome *outcome, Error *error);

/* Cuts what is still open without a search. `plain` leaves the annotations' neighbours to the batch. */
void strategy_complete(Strategy *strategy, bool plain, ZeroLevel usual_level);

#endif
