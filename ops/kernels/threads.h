/* Sharing a kernel's work among threads. */
#ifndef WEFT_OPS_KERNELS_THREADS_H
#define WEFT_OPS_KERNELS_THREADS_H

#include "core/integer.h"

enum {
    THREAD_MULTIPLICATIONS = 1 << 18, /* What repays waking a thread for products. */
    PRODUCTS_A_THREAD = 8,            /* With so many, one more for some threads is little imbalance. */
};

/* As many as each have `least` of the work, and at least one. */
static inline int threads_for(double work, int64_t least, int available) {
    const double worthwhile = work / (double)least;
    return (int)larger(worthwhile < available ? (int)worthwhile : available, 1);
}

/* Into how many pieces to cut each of a batch of equal products, so that the threads have equal shares. */
static inline int64_t pieces_for(int64_t products, int threads) {
    return products >= PRODUCTS_A_THREAD * threads ? 1 : threads / greatest_common_divisor(products, threads);
}

#endif
