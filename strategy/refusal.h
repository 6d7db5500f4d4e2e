/* What to tell a user whose job does not fit. */
#ifndef WEFT_STRATEGY_REFUSAL_H
#define WEFT_STRATEGY_REFUSAL_H

#include "strategy/contest.h"

/* For a contest that nothing has won. Plans for other rank counts, to name the least that would do. */
void refuse_limit(const Contest *contest, int64_t least_bytes, Error *error);

#endif
