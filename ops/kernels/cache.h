/* What kernels assume of every processor's caches. */
#ifndef WEFT_OPS_KERNELS_CACHE_H
#define WEFT_OPS_KERNELS_CACHE_H

#include "core/integer.h"

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

/* A stride of an odd number of cache lines, so that rows do not compete for a cache set. */
static inline int64_t unaliased(int64_t floats) {
    return (ceil_divide(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

#endif
