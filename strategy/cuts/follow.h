/* Cuts that follow from others: a group's from its boundary, a gradient's from its forward node, and an
 * update's from its parameter. */
#ifndef WEFT_STRATEGY_FOLLOW_H
#define WEFT_STRATEGY_FOLLOW_H

#include "strategy/strategy.h"

typedef struct {
    const Value *value;
    const Layout *layout;
} Hint;

/* Cuts the nodes so that they take and make the values in the hinted layouts, as far as they can, and closes
 * them. */
void follow_hints(const Strategy *strategy, const NodeList *nodes, const Hint *hints, int hint_count);

/* Cuts anew each of the nodes, which are in order and have leaders. */
void follow_leaders(const Strategy *strategy, const NodeList *nodes);

/* Cuts anew each of the nodes, which are in order and of the update or its state. */
void follow_parameters(const Strategy *strategy, const NodeList *nodes);

/* Cuts every node but the strategy's leaders. */
void follow_all(const Strategy *strategy);

#endif
