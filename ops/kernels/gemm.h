/* The product of two strided f32 matrices, on one thread. */
#ifndef WEFT_OPS_KERNELS_GEMM_H
#define WEFT_OPS_KERNELS_GEMM_H

#include "ops/kernels/cache.h"

#include <stdbool.h>
#include <stdint.h>

/* Strides are in elements, and may be 0 or negative. It is fastest where one of them is 1. */
typedef struct {
    float *data;
    int64_t row_stride;
    int64_t column_stride;
} Matrix;

/* result = left right + addend. Any extent may be 0. */
typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrix left;   /* [rows, depth] */
    Matrix right;  /* [depth, columns] */
    Matrix result; /* [rows, columns] */
    Matrix addend; /* [rows, columns], or without data. It may be the result, but not overlap it otherwise. */
} Gemm;

enum { GEMM_SCRATCH_BYTES = 2 << 20 }; /* Enough for any product. Small ones touch only its start. */

/* `scratch` is aligned to 64 bytes. */
void gemm_run(const Gemm *gemm, void *scratch);

static inline Matrix matrix_transposed(Matrix matrix) {
    return (Matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

/* The part of a matrix that starts at this element. */
static inline Matrix matrix_from(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

static inline Matrix addend_from(Matrix addend, int64_t row, int64_t column) {
    return addend.data ? matrix_from(addend, row, column) : addend;
}

#endif
