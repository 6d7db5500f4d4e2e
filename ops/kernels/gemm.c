#include "ops/kernels/gemm.h"

#include "ops/kernels/gemm_blas.h"

static void multiply_plainly(const Gemm *gemm) {
    for (int64_t row = 0; row < gemm->rows; row++) {
        for (int64_t column = 0; column < gemm->columns; column++) {
            float sum = 0;
            for (int64_t step = 0; step < gemm->depth; step++) {
                sum +=
                    *matrix_from(gemm->left, row, step).data * *matrix_from(gemm->right, step, column).data;
            }
            float *result = matrix_from(gemm->result, row, column).data;
            *result = gemm->accumulate ? *result + sum : sum;
        }
    }
}

void gemm_run(const Gemm *gemm, void *scratch) {
    (void)scratch;
    if (gemm->rows && gemm->columns && gemm->depth && blas_accepts(gemm)) {
        blas_run(gemm, DTYPE_F32);
    } else {
        multiply_plainly(gemm);
    }
}
