/* Chooses how a product runs: in plain loops, paired, in OpenBLAS or packed. */
#include "ops/kernels/gemm.h"

#include "core/integer.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/gemm/paired.h"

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

static bool is_large_for_blas(const Gemm *gemm) {
    int64_t side = smaller(gemm->rows, gemm->columns);
    int64_t enough = instruction_set() == INSTRUCTIONS_BASELINE ? BASELINE_BLAS_EXTENT : BLAS_EXTENT;
    return smaller(side, gemm->depth) >= enough && blas_accepts(gemm);
}

/* A product as it stands, or transposed. */
typedef struct {
    Gemm gemm;
    double cycles;
} Way;

static Way faster_way(const PackedGemm *kernel, const Gemm *gemm) {
    const Gemm transposed = gemm_transposed(gemm);
    const double own = kernel->cycles(gemm);
    const double other = kernel->cycles(&transposed);
    return other < own ? (Way){transposed, other} : (Way){*gemm, own};
}

void gemm_run(const Gemm *gemm, void *scratch) {
    if ((double)gemm->rows * (double)gemm->columns * (double)gemm->depth <= TINY_WORK) {
        multiply_plainly(gemm);
        return;
    }
    if (smaller(gemm->rows, gemm->columns) == 1 && blas_accepts(gemm)) {
        blas_run(gemm, DTYPE_F32);
        return;
    }
    const PackedGemm *packed = CHOOSE_VARIANT(packed_gemm);
    const Way way = faster_way(packed, gemm);
#if defined(__x86_64__)
    if (instruction_set() == INSTRUCTIONS_AVX2 && has_spare_adders()) {
        const Way paired = faster_way(&paired_gemm, gemm);
        if (paired.cycles < way.cycles && seems_to_pair(&paired.gemm, scratch)) {
            paired_gemm.run(&paired.gemm, scratch);
            return;
        }
    }
#endif
    if (is_large_for_blas(gemm)) {
        blas_run(gemm, DTYPE_F32);
    } else {
        packed->run(&way.gemm, scratch);
    }
}
