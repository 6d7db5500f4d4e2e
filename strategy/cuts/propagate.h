/* Cuts for the forward pass without a search: from the annotated nodes outwards, and then along the batch. */
#ifndef WEFT_STRATEGY_PROPAGATE_H
#define WEFT_STRATEGY_PROPAGATE_H

#include "strategy/strategy.h"

/* Passes cuts between neighbours, both ways, until nothing changes. Activations' cuts go first, so that a
 * weight that is cut like the batch is gathered instead. */
void propagate_cuts(Strategy *strategy);

/* Cuts the batch of the nodes that are still open. Unless `plain`, those in reach of an annotation keep off
 * its digits. */
void propagate_batch(Strategy *strategy, bool plain);

/* Gives views, inputs and, with `parameters`, the variables that last, the layouts that their users want. */
void propagate_to_sources(Strategy *strategy, bool parameters);

/* The same for the operands of one node. */
void propagate_to_operands(Strategy *strategy, const Node *node, bool parameters);

/* By node id: the cuts that follow when the samples are cut by these digits. */
NodeCuts *batch_cuts(const Strategy *strategy, const Digits *digits, Arena *arena);

#endif
