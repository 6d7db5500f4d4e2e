/* Between a strategy and a saved plan. */
#ifndef WEFT_STRATEGY_SAVED_H
#define WEFT_STRATEGY_SAVED_H

#include "strategy/strategy.h"

const SavedPlan *strategy_save(const Strategy *strategy, Arena *arena);

/* Cuts what the annotations have left open as the saved plan says, or adds a line to the error for each entry
 * that does not fit. Without an error such entries are passed over, and parameters follow the plan whatever
 * else says. */
void strategy_restore(Strategy *strategy, const SavedPlan *saved, Error *error);

#endif
