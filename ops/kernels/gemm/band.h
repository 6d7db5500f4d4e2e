/* Some rows of register tiles: the innermost three loops of the packed product. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_GEMM_BAND_H
#define WEFT_OPS_KERNELS_GEMM_BAND_H

#include "ops/kernels/gemm/fetcher.h"

/* The rows of the left matrix, the result and the addend are contiguous. The right matrix's data is as
 * gemm_pack leaves it, without gaps. Meanwhile the two `wanted` patches, which may be empty, are brought into
 * the cache. */
void VARIANT(gemm_band)(const Gemm *gemm, const Patch *wanted);

#endif
