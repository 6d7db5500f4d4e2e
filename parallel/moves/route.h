/* One rank's part in a move, found by intersecting what each rank holds with what it needs.
 *
 * A move goes between two layouts of one shape. The first has no halo, and the second's partial digits are
 * among the first's. A rank receives exactly the elements that it lacks, each from the nearest holder: the
 * one that has the rank's own value in every digit that does not matter. */
#ifndef WEFT_PARALLEL_ROUTE_H
#define WEFT_PARALLEL_ROUTE_H

#include "parallel/layouts/layout.h"
#include "parallel/moves/overlap.h"

/* The product of the dimensions' overlaps. Two ranks have at most one each way in a move. */
typedef struct {
    int peer;
    int turn; /* Terms of one partial value are listed together. Turn 0 is stored, and the later ones
                 combined. */
    int64_t count;
    const Overlap *dims[MAX_RANK];
} Transfer;

typedef struct {
    LIST(Transfer) receives; /* With what the rank takes from itself. */
    LIST(Transfer) sends;    /* To other ranks. */
} Route;

Route route_find(Arena *arena, const Layout *from, const Layout *to, int rank);

/* For a virtual rank: the transfers within its own micro-batch, with real ranks for peers. A move that
 * collects the micro-batches is complete once each has made its own. */
Route route_in_microbatch(Arena *arena, const Layout *from, const Layout *to, int rank, int microbatches);

/* The digits that the move reduces. */
Digits route_reduced_digits(const Layout *from, const Layout *to);

#endif
