/* The fast f32 kernel of max pooling and its derivatives. */
#ifndef WEFT_OPS_KERNELS_POOL_H
#define WEFT_OPS_KERNELS_POOL_H

#include "ops/kernels/instruction_set.h"
#include "ops/primitives/windows/pool.h"

extern const FastKernel fast_pool;

typedef struct {
    /* For one sample. Placing adds to the input. */
    void (*run)(const Pool *pool);
} PoolKernels;

DECLARE_VARIANTS(PoolKernels, pool_kernels);

#endif
