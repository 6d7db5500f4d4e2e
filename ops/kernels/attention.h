/* Attention in f32 that never stores the scores, and skips those that the bias masks. */
#ifndef WEFT_OPS_KERNELS_ATTENTION_H
#define WEFT_OPS_KERNELS_ATTENTION_H

#include "ops/op.h"

extern const FastKernel attention_fast; /* For both passes. */

#endif
