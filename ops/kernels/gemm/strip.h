/* One row of register tiles: the innermost two loops of the packed product. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_GEMM_STRIP_H
#define WEFT_OPS_KERNELS_GEMM_STRIP_H

#include "ops/kernels/gemm/tile.h"

/* A part of a matrix. */
typedef struct {
    Matrix matrix;
    int64_t rows;
    int64_t columns;
} Patch;

typedef struct {
    int64_t rows; /* At most TILE_ROWS. */
    int64_t columns;
    int64_t depth;
    Matrix left;   /* Its rows are contiguous, and so are the result's. */
    float *panels; /* The right matrix, as gemm_pack leaves it, without gaps. */
    Matrix result;
    bool accumulate;
    Patch wanted[2]; /* To bring into the cache meanwhile. Either may be empty. */
} Strip;

void VARIANT(gemm_strip)(const Strip *strip);

#endif
