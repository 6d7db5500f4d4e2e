/* One row of register tiles: the innermost two loops of the paired product. */
#ifndef WEFT_OPS_KERNELS_GEMM_PAIRED_STRIP_H
#define WEFT_OPS_KERNELS_GEMM_PAIRED_STRIP_H

#include "ops/kernels/gemm/fetcher.h"
#include "ops/kernels/gemm/paired/balance.h"

/* The strip stands for the left matrix. The right one's data is its balanced panels, without gaps. The rows
 * of the result and the addend are contiguous. Each tile fetches once in each whole round. */
void strip_multiply(const Gemm *gemm, const Strip *strip, const Balance *balances, Fetchers *fetchers);

#endif
