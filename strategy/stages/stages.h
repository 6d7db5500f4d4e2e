/* Pipeline stages: which part of the forward pass runs on which ranks.
 *
 * A strategy is always made for the ranks of the widest stage. Staging then gives each node its stage's
 * range, and with micro-batches their digit too. */
#ifndef WEFT_STRATEGY_STAGES_H
#define WEFT_STRATEGY_STAGES_H

#include "strategy/strategy.h"

/* Gives every node its chunk: as the job or a saved plan has placed it, or else so that all chunks take about
 * as long and little crosses between them. The strategy must be complete. */
bool stages_place(const Strategy *strategy, const Cluster *cluster, Error *error);

/* The assignment for all ranks, which with micro-batches are virtual ones. */
const Assignment *stages_assign(const Strategy *strategy, Arena *arena);

#endif
