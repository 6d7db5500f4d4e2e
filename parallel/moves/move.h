/* A move as all ranks see it: what kind it is, how much it carries, and in which steps it is best made. */
#ifndef WEFT_PARALLEL_MOVE_H
#define WEFT_PARALLEL_MOVE_H

#include "parallel/layouts/layout.h"

typedef enum {
    MOVE_LOCAL, /* No rank lacks anything. */
    MOVE_ALL_GATHER,
    MOVE_ALL_REDUCE,
    MOVE_REDUCE_SCATTER,
    MOVE_ALL_TO_ALL,
    MOVE_HALO,
    MOVE_SEND, /* Between ranges of ranks. */
} MoveKind;

typedef struct {
    MoveKind kind;
    Digits group; /* Ranks exchange data only with those that differ in no other digits of the source. */
    int64_t most_received; /* Elements, by one rank. */
    int64_t all_received;  /* By all together. */
} MoveSummary;

const char *move_kind_name(MoveKind kind);

/* The elements that a rank receives from others. */
int64_t move_received(const Layout *from, const Layout *to, int rank);

/* MoveSummary.group, without the rest. */
Digits move_group(const Layout *from, const Layout *to);

/* Looks at every rank, in the last micro-batch that moves anything, once for each pair of layouts. */
const MoveSummary *move_summary(LayoutPool *pool, const Layout *from, const Layout *to);

/* Restates both layouts in one shape: the target's, the source's or, where neither can say both, a flat one.
 * A halo has no other shape, so then the target is left without it. */
void move_common_shape(LayoutPool *pool, const Layout **from, const Layout **to);

enum { MAX_MOVE_STEPS = MAX_DIGITS + 3 };

/* Fills `steps` with the layouts to go through, the last being `to`, and returns their number. A large
 * reduction scatters and then gathers. Data crosses between nodes, of `node_size` ranks, only once. */
int move_steps(LayoutPool *pool, const Layout *from, const Layout *to, int node_size, const Layout **steps);

#endif
