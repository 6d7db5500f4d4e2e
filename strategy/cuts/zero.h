/* ZeRO, which here is only layouts: what the ranks would each hold whole is spread among them. */
#ifndef WEFT_STRATEGY_ZERO_H
#define WEFT_STRATEGY_ZERO_H

#include "strategy/strategy.h"

typedef enum { ZERO_NOTHING, ZERO_OPTIMIZER, ZERO_GRADIENTS, ZERO_WEIGHTS } ZeroLevel;

/* By value id: whether the update changes only some rows of the variable. Spreading that would make it dense.
 */
bool *updated_sparsely(const Graph *graph, Arena *arena);

/* Spreads a parameter's update, and at the last level the parameter, over the ranks that hold the same block.
 */
void zero_spread(const Strategy *strategy, const Value *parameter, ZeroLevel level);

/* Does so for every parameter whose place is not settled otherwise. */
void zero_spread_all(const Strategy *strategy, ZeroLevel level);

#endif
