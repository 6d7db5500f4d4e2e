/* Chooses how a product runs: in plain loops, in OpenBLAS, or packed, as it stands or transposed. */
#include "ops/kernels/gemm.h"

#include "core/integer.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/gemm/packed.h"

enum {
    TINY_WORK = 128, /* Fewer multiplications than it costs to set anything else up. */
    /* OpenBLAS packs both matrices before it multiplies, which only large products repay. It does so sooner
     * where it has wider vectors or better scheduling than the baseline's. */
    BLAS_EXTENT = 2048,
    BASELINE_BLAS_EXTENT = 64,
};

static void multiply_plainly(const Gemm *gemm) {
    for (int64_t row = 0; row < gemm->rows; row++) {
        for (int64_t column = 0; column < gemm->columns; column++) {
            float sum = 0;
            for (int64_t step = 0; step < gemm->depth; step++) {
                sum +=
                    *matrix_from(gemm->left, row, step).data * *matrix_from(gemm->right, step, column).data;
            }
            const float *addend = addend_from(gemm->addend, row, column).data;
            *matrix_from(gemm->result, row, column).data = addend ? *addend + sum : sum;
        }
    }
}

static bool suits_blas(const Gemm *gemm) {
    int64_t side = smaller(gemm->rows, gemm->columns);
    int64_t enough = instruction_set() == INSTRUCTIONS_BASELINE ? BASELINE_BLAS_EXTENT : BLAS_EXTENT;
    return (side == 1 || smaller(side, gemm->depth) >= enough) && blas_accepts(gemm);
}

void gemm_run(const Gemm *gemm, void *scratch) {
    if ((double)gemm->rows * (double)gemm->columns * (double)gemm->depth <= TINY_WORK) {
        multiply_plainly(gemm);
    } else if (suits_blas(gemm)) {
        blas_run(gemm, DTYPE_F32);
    } else {
        const PackedGemm *packed = CHOOSE_VARIANT(packed_gemm);
        Gemm transposed = gemm_transposed(gemm);
        packed->run(packed->cycles(&transposed) < packed->cycles(gemm) ? &transposed : gemm, scratch);
    }
}
