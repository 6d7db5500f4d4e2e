/* The fast f32 kernel of all three passes of a convolution. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_FAST_H
#define WEFT_OPS_KERNELS_CONVOLUTION_FAST_H

#include "ops/op.h"

extern const FastKernel fast_convolution;

#endif
