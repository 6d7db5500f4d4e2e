/* Working on a lookup's gradient without making it dense. */
#ifndef WEFT_OPS_TRAINING_ROWS_H
#define WEFT_OPS_TRAINING_ROWS_H

#include "ops/gradient.h"

/* As many rows, with the same sum for each index of a table of `extent` rows, but with at most one that is
 * not zero for each index. Those that are left over are zeros, at index 0. */
SparseRows build_coalesced_rows(Graph *graph, SparseRows sparse, int64_t extent);

#endif
