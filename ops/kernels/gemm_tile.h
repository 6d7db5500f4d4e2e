/* The register tile that matrix products are built from, and packing for it. For *_simd.c files.
 *
 * A tile is a few rows by a few vectors of the result. Each step of the depth broadcasts one element of the
 * left matrix for each row, so that matrix may have any strides, and loads whole vectors of the right one.
 * Pass `rows` and `vectors` as constants, and the tile stays in registers:
 *
 *     Tile tile = {0};
 *     tile_multiply(&tile, TILE_ROWS, TILE_VECTORS, left, right, depth);
 *     tile_store(&tile, TILE_ROWS, TILE_VECTORS, result, false); */
#ifndef WEFT_OPS_KERNELS_GEMM_TILE_H
#define WEFT_OPS_KERNELS_GEMM_TILE_H

#include "ops/kernels/gemm.h"
#include "ops/kernels/vector.h"

/* The sums take three quarters of the registers, and the operands the rest. */
enum { TILE_ROWS = 6, TILE_VECTORS = VECTOR_REGISTERS / 8, TILE_COLUMNS = TILE_VECTORS * LANES };

#define UNROLLED _Pragma("GCC unroll 16")

/* Calls function(arguments..., rows) with `rows`, from 1 to TILE_ROWS, as a constant. */
#define WITH_CONSTANT_ROWS(rows, function, ...) \
    ((rows) == 6   ? function(__VA_ARGS__, 6)   \
     : (rows) == 5 ? function(__VA_ARGS__, 5)   \
     : (rows) == 4 ? function(__VA_ARGS__, 4)   \
     : (rows) == 3 ? function(__VA_ARGS__, 3)   \
     : (rows) == 2 ? function(__VA_ARGS__, 2)   \
                   : function(__VA_ARGS__, 1))

typedef struct {
    Vector sums[TILE_ROWS][TILE_VECTORS];
} Tile;

/* Adds the product of one column, whose elements are `row_stride` apart, and one row. */
ALWAYS_INLINE void tile_step(Tile *tile, int rows, int vectors, const float *column, int64_t row_stride,
                             const float *row) {
    Vector loaded[TILE_VECTORS];
    UNROLLED for (int vector = 0; vector < vectors; vector++) {
        loaded[vector] = vector_load(row + vector * LANES);
    }
    UNROLLED for (int index = 0; index < rows; index++) {
        Vector factor = vector_of(column[index * row_stride]);
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            tile->sums[index][vector] += factor * loaded[vector];
        }
    }
}

/* Spelled out, since GCC does not reliably unroll a loop around other loops. */
ALWAYS_INLINE void tile_four_steps(Tile *tile, int rows, int vectors, Matrix left, Matrix right) {
    tile_step(tile, rows, vectors, matrix_from(left, 0, 0).data, left.row_stride,
              matrix_from(right, 0, 0).data);
    tile_step(tile, rows, vectors, matrix_from(left, 0, 1).data, left.row_stride,
              matrix_from(right, 1, 0).data);
    tile_step(tile, rows, vectors, matrix_from(left, 0, 2).data, left.row_stride,
              matrix_from(right, 2, 0).data);
    tile_step(tile, rows, vectors, matrix_from(left, 0, 3).data, left.row_stride,
              matrix_from(right, 3, 0).data);
}

/* Adds left [rows, depth] times right [depth, vectors * LANES], whose column stride is taken to be 1. */
ALWAYS_INLINE void tile_multiply(Tile *tile, int rows, int vectors, Matrix left, Matrix right,
                                 int64_t depth) {
    for (; depth >= 4; depth -= 4) {
        tile_four_steps(tile, rows, vectors, left, right);
        left = matrix_from(left, 0, 4);
        right = matrix_from(right, 4, 0);
    }
    for (int64_t step = 0; step < depth; step++) {
        tile_step(tile, rows, vectors, matrix_from(left, 0, step).data, left.row_stride,
                  matrix_from(right, step, 0).data);
    }
}

/* Writes whole vectors. The result's column stride is taken to be 1. */
ALWAYS_INLINE void tile_store(const Tile *tile, int rows, int vectors, Matrix result, bool accumulate) {
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            float *to = result.data + row * result.row_stride + vector * LANES;
            vector_store(to,
                         accumulate ? tile->sums[row][vector] + vector_load(to) : tile->sums[row][vector]);
        }
    }
}

/* Copies a matrix of any strides into panels of TILE_COLUMNS columns. Each is row-major, and starts
 * `panel_stride` elements after the one before. The last is filled up with zeros. */
void VARIANT(gemm_pack)(float *panels, int64_t panel_stride, Matrix from, int64_t rows, int64_t columns);

/* Copies between matrices of any strides, by vectors where each has a stride of 1. */
void VARIANT(gemm_copy)(Matrix to, Matrix from, int64_t rows, int64_t columns);

/* Adds `from` to `to`, which may have any strides. */
void VARIANT(gemm_add)(Matrix to, Matrix from, int64_t rows, int64_t columns);

#endif
