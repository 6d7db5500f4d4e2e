/* Matrix products through OpenBLAS, on the calling thread. */
#ifndef WEFT_OPS_KERNELS_GEMM_BLAS_H
#define WEFT_OPS_KERNELS_GEMM_BLAS_H

#include "core/dtype.h"
#include "ops/kernels/gemm.h"

/* Whether BLAS can express the extents and strides. If so, it can for any block of the product too. */
bool blas_accepts(const Gemm *gemm);

/* Its release and how it was built. */
const char *blas_library(void);

/* For f32 or f64. With f64, the matrices' pointers are to doubles, and an addend must be the result. */
void blas_run(const Gemm *gemm, DType dtype);

/* The same product, with result' = right' left'. */
static inline Gemm gemm_transposed(const Gemm *gemm) {
    return (Gemm){.rows = gemm->columns,
                  .columns = gemm->rows,
                  .depth = gemm->depth,
                  .left = matrix_transposed(gemm->right),
                  .right = matrix_transposed(gemm->left),
                  .result = matrix_transposed(gemm->result),
                  .addend = matrix_transposed(gemm->addend)};
}

#endif
