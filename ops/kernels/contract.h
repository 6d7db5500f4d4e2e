/* Contractions of strided tensors, as loops over matrix products. */
#ifndef WEFT_OPS_KERNELS_CONTRACT_H
#define WEFT_OPS_KERNELS_CONTRACT_H

#include "ops/op.h"

/* Takes every call in f32, and those in f64 whose strides BLAS can express. */
extern const FastKernel contract_fast;

#endif
