/* Moving elements between a table and a dense tensor, by index: the kernel of gathers and scatters. */
#ifndef WEFT_OPS_KERNELS_LOOKUP_H
#define WEFT_OPS_KERNELS_LOOKUP_H

#include "core/rule.h"
#include "core/tensor.h"

/* The three tensors have the dense one's shape. The table's view is of its first row, and has stride 0 where
 * the indices vary alone. An index that the block lacks gathers zeros and scatters nothing. */
typedef struct {
    Tensor dense;
    Tensor table;
    Tensor indices;
    int64_t row_stride; /* Along the table's indexed axis. */
    Interval rows;      /* Which rows the table's block has. */
    int64_t extent;     /* How many the whole table has. */
    bool wraps;         /* Negative indices count from the end. */
    int threads;
} Lookup;

/* Both return false if an index is out of range, and then give the first such. */
bool lookup_gather(const Lookup *lookup, int64_t *bad_index);
bool lookup_scatter(const Lookup *lookup, Reduction reduction, int64_t *bad_index);

#endif
