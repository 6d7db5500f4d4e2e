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

/* Left to choose among x86's three forms of multiply-add, GCC moves the sums about until it has to spill
 * them. */
ALWAYS_INLINE Vector add_product(Vector sum, Vector x, Vector y) {
#if defined(__FMA__) && LANES > 4
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
    return sum;
#else
    return sum + x * y;
#endif
}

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
            tile->sums[index][vector] = add_product(tile->sums[index][vector], factor, loaded[vector]);
        }
    }
}

/* Unless the stride is a constant, this hides the sum from the compiler, which would else keep a pointer for
 * each unrolled step and run out of registers. */
ALWAYS_INLINE float *advanced(float *pointer, int64_t stride) {
    pointer += stride;
    if (!__builtin_constant_p(stride)) {
        __asm__("" : "+r"(pointer));
    }
    return pointer;
}

/* Takes a step, and moves both matrices on to the next. */
ALWAYS_INLINE void tile_advance(Tile *tile, int rows, int vectors, Matrix *left, Matrix *right) {
    tile_step(tile, rows, vectors, left->data, left->row_stride, right->data);
    left->data = advanced(left->data, left->column_stride);
    right->data = advanced(right->data, right->row_stride);
}

/* Spelled out, since GCC does not reliably unroll a loop around other loops. */
ALWAYS_INLINE void tile_four_steps(Tile *tile, int rows, int vectors, Matrix *left, Matrix *right) {
    tile_advance(tile, rows, vectors, left, right);
    tile_advance(tile, rows, vectors, left, right);
    tile_advance(tile, rows, vectors, left, right);
    tile_advance(tile, rows, vectors, left, right);
}

/* Adds left [rows, depth] times right [depth, vectors * LANES], whose column stride is taken to be 1. */
ALWAYS_INLINE void tile_multiply(Tile *tile, int rows, int vectors, Matrix left, Matrix right,
                                 int64_t depth) {
    for (int64_t fours = depth >> 2; fours > 0; fours--) {
        tile_four_steps(tile, rows, vectors, &left, &right);
    }
    for (int64_t rest = depth & 3; rest > 0; rest--) {
        tile_advance(tile, rows, vectors, &left, &right);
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
