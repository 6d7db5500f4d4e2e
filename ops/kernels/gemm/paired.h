/* A matrix product with a quarter fewer multiplications, for AVX2 on processors with spare adders.
 *
 * By Winograd's identity, two terms of a row a times a column b take one multiplication and two additions:
 *
 *     a1 b1 + a2 b2 = (a1 + b2)(a2 + b1) - a1 a2 - b1 b2
 *
 * The corrections a1 a2 and b1 b2 are summed once for a whole row or column. Half of all terms are paired so,
 * which leaves the processor time to issue the additions. Every other pair has its signs turned, so that the
 * corrections of like neighbours cancel instead of piling up.
 *
 * Rounding errors grow with the corrections. So rows and columns are scaled alike first, and a tile is paired
 * only where that provably keeps its errors near the plain sum's; balance.h has the proof. Other tiles are
 * summed plainly. No row's or column's values enter another's result. */
#ifndef WEFT_OPS_KERNELS_GEMM_PAIRED_H
#define WEFT_OPS_KERNELS_GEMM_PAIRED_H

#include "ops/kernels/gemm/packed.h"

/* It takes infinitely many cycles for a product that it cannot run. */
extern const PackedGemm paired_gemm;

/* Tries one tile of a product that it can run. Where few are paired, the scaling is only a cost. */
bool seems_to_pair(const Gemm *gemm, void *memory);

#endif
