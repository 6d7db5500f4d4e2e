/* Sorting integer keys in linear time, which is how the rows that a step touches are put together. */
#ifndef WEFT_OPS_KERNELS_SORT_H
#define WEFT_OPS_KERNELS_SORT_H

#include "core/dtype.h"

int64_t radix_sort_scratch_bytes(int64_t length);

/* Writes the i64 places that sort signed or narrow integers, stably. */
void radix_sort(Row places, Row keys, int64_t length, bool descending, void *scratch);

#endif
