/* Chooses how a product runs: in plain loops, in OpenBLAS, or packed or paired, as it stands or transposed.
 */
#include "ops/kernels/gemm.h"

#include "core/integer.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/gemm/paired.h"

#include <math.h>
#include <stddef.h>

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

/* NULL where it would be no faster than the packed one. */
static const PackedGemm *paired_kernel(void) {
#if defined(__x86_64__)
    if (instruction_set() == INSTRUCTIONS_AVX2 && has_spare_adders()) {
        return &paired_gemm;
    }
#endif
    return NULL;
}

static bool suits_blas(const Gemm *gemm) {
    int64_t side = smaller(gemm->rows, gemm->columns);
    int64_t enough = instruction_set() == INSTRUCTIONS_BASELINE ? BASELINE_BLAS_EXTENT : BLAS_EXTENT;
    return (side == 1 || (smaller(side, gemm->depth) >= enough && !paired_kernel())) && blas_accepts(gemm);
}

static void run_fastest_packed(const Gemm *gemm, void *scratch) {
    const PackedGemm *kernels[] = {CHOOSE_VARIANT(packed_gemm), paired_kernel()};
    const Gemm ways[] = {*gemm, gemm_transposed(gemm)};
    double least = INFINITY;
    int best = 0;
    for (int choice = 0; choice < 4 && kernels[choice / 2]; choice++) {
        const double cycles = kernels[choice / 2]->cycles(&ways[choice % 2]);
        if (cycles < least) {
            least = cycles;
            best = choice;
        }
    }
    kernels[best / 2]->run(&ways[best % 2], scratch);
}

void gemm_run(const Gemm *gemm, void *scratch) {
    if ((double)gemm->rows * (double)gemm->columns * (double)gemm->depth <= TINY_WORK) {
        multiply_plainly(gemm);
    } else if (suits_blas(gemm)) {
        blas_run(gemm, DTYPE_F32);
    } else {
        run_fastest_packed(gemm, scratch);
    }
}
