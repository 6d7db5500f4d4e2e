/* Working on a lookup's gradient without making it dense. */
#ifndef WEFT_OPS_TRAINING_ROWS_H
#define WEFT_OPS_TRAINING_ROWS_H

#include "ops/gradient.h"

/* Like gradient_sparse_rows, but also for the sum of several lookups' gradients, whose rows it joins. */
bool build_rows_of_gradient(Graph *graph, Value *gradient, SparseRows *sparse);

/* The same rows, with a vector of i64 indices from 0 up to `extent`. */
SparseRows build_listed_rows(Graph *graph, SparseRows sparse, int64_t extent);

/* As many rows, with the same sum for each index of a table of `extent` rows, but with at most one that is
 * not zero for each index. Those that are left over are zeros, at index 0. `used`, unless NULL, gets a bool
 * for each row that broadcasts to the rows, and is false for those. */
SparseRows build_coalesced_rows(Graph *graph, SparseRows sparse, int64_t extent, Value **used);

#endif
