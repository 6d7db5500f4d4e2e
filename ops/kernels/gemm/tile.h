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

enum { TILE_STEPS = 8 }; /* Of the depth, in one round of the innermost loop. */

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

/* Left to choose and to order the multiply-adds, GCC moves the sums about until it has to spill them. */
ALWAYS_INLINE Vector add_product(Vector sum, float x, Vector y) {
#if defined(__FMA__) && LANES > 4
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(vector_of(x)), "v"(y));
#elif defined(__aarch64__)
    __asm__ volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum) : "w"(x), "w"(y) : "memory");
#else
    sum += x * y;
#endif
    return sum;
}

/* Where the stride is not a constant, this hides the sum from the compiler, which would else keep an offset
 * for each row of each unrolled step, and run out of registers. */
ALWAYS_INLINE float *advanced(float *pointer, int64_t stride) {
    pointer += stride;
    if (!__builtin_constant_p(stride)) {
        __asm__ volatile("" : "+r"(pointer));
    }
    return pointer;
}

/* Adds the product of one column, whose elements are `offset` past `lefts`, and one row. */
ALWAYS_INLINE void tile_step(Tile *tile, int rows, int vectors, float *const *lefts, int64_t offset,
                             const float *row) {
    Vector loaded[TILE_VECTORS];
    UNROLLED for (int vector = 0; vector < vectors; vector++) {
        loaded[vector] = vector_load(row + vector * LANES);
    }
    UNROLLED for (int index = 0; index < rows; index++) {
        const float factor = lefts[index][offset];
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            tile->sums[index][vector] = add_product(tile->sums[index][vector], factor, loaded[vector]);
        }
    }
}

/* Takes a constant number of steps, and moves both matrices on past them. */
ALWAYS_INLINE void tile_steps(Tile *tile, int rows, int vectors, Matrix *left, Matrix *right, int steps) {
    float *lefts[TILE_ROWS];
    const bool at_offsets = __builtin_constant_p(left->column_stride);
    UNROLLED for (int step = 0; step < steps; step++) {
        UNROLLED for (int row = 0; row < rows; row++) {
            if (step == 0 || !at_offsets) {
                lefts[row] = row ? advanced(lefts[row - 1], left->row_stride) : left->data;
            }
        }
        tile_step(tile, rows, vectors, lefts, at_offsets ? step * left->column_stride : 0, right->data);
        left->data = advanced(left->data, left->column_stride);
        right->data = advanced(right->data, right->row_stride);
    }
}

/* Adds left [rows, depth] times right [depth, vectors * LANES], whose column stride is taken to be 1. */
ALWAYS_INLINE void tile_multiply(Tile *tile, int rows, int vectors, Matrix left, Matrix right,
                                 int64_t depth) {
    for (int64_t rounds = depth / TILE_STEPS; rounds > 0; rounds--) {
        tile_steps(tile, rows, vectors, &left, &right, TILE_STEPS);
    }
    for (int64_t rest = depth % TILE_STEPS; rest > 0; rest--) {
        tile_steps(tile, rows, vectors, &left, &right, 1);
    }
}

/* Writes whole vectors. The result's column stride is taken to be 1. */
ALWAYS_INLINE void tile_store(const Tile *tile, int rows, int vectors, Matrix result, bool accumulate) {
    float *to = result.data;
    if (accumulate) {
        UNROLLED for (int row = 0; row < rows; row++, to += result.row_stride) {
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                vector_store(to + vector * LANES, tile->sums[row][vector] + vector_load(to + vector * LANES));
            }
        }
        return;
    }
    UNROLLED for (int row = 0; row < rows; row++, to += result.row_stride) {
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            vector_store(to + vector * LANES, tile->sums[row][vector]);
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
