/* The forward pass as a timeline, and its division into segments that the backward pass can compute again. */
#ifndef WEFT_STRATEGY_SEGMENTS_H
#define WEFT_STRATEGY_SEGMENTS_H

#include "strategy/strategy.h"

typedef struct {
    int time; /* How many heavy nodes come before it. */
    int segment;
    bool checkpoint; /* A later segment needs its result, which is therefore kept. */
} Moment;

typedef struct {
    int count;
    int time_count;
    Moment *moments; /* By a leader's node id. */
    int *ends;       /* By segment: one past its last time. */
} Segments;

/* By a leader's node id: the place among the leaders of the last that reads its results, also through views.
 */
int *forward_last_uses(const Strategy *strategy, Arena *arena);

/* By place among the leaders: the bytes of the activations that are made up to there and needed afterwards.
 */
int64_t *forward_crossing_bytes(const Strategy *strategy, const int *last_uses, Arena *arena);

/* Segments end where little crosses. Their number grows as the root of the model's depth, which about
 * balances what is kept against what one segment needs while it is computed again. */
Segments segments_find(const Strategy *strategy, Arena *arena);

/* Whether recomputing the node's segment would compute the node again. The last segment's turn comes at once.
 */
bool segments_would_repeat(const Segments *segments, const Node *node);

void segments_repeat_all(const Strategy *strategy);

#endif
