/* The register tile that matrix products are built from, and packing for it. For *_simd.c files.
 *
 * A tile is a few rows by a few vectors of the result. Each step of the depth broadcasts one element of the
 * left matrix for each row, so that matrix may have any strides, and loads whole vectors of the right one.
 * Pass `rows` and `vectors` as constants, and the tile stays in registers. Tiles of one size follow each
 * other:
 *
 *     Tile tile = {0};
 *     for (each of them) {
 *         tile_multiply(&tile, TILE_ROWS, TILE_VECTORS, gemm);
 *     }
 *     tile_finish(&tile, TILE_ROWS, TILE_VECTORS); */
#ifndef WEFT_OPS_KERNELS_GEMM_TILE_H
#define WEFT_OPS_KERNELS_GEMM_TILE_H

#include "ops/kernels/gemm.h"
#include "ops/kernels/vector.h"

/* The sums take three quarters of the registers, and the operands the rest. */
enum { TILE_ROWS = 6, TILE_VECTORS = VECTOR_REGISTERS / 8, TILE_COLUMNS = TILE_VECTORS * LANES };

enum { TILE_STEPS = 8 }; /* Of the depth, in one round of the innermost loop. */

/* Calls function(arguments..., rows) with `rows`, from 1 to TILE_ROWS, as a constant. */
#define WITH_CONSTANT_ROWS(rows, function, ...) \
    ((rows) == 6   ? function(__VA_ARGS__, 6)   \
     : (rows) == 5 ? function(__VA_ARGS__, 5)   \
     : (rows) == 4 ? function(__VA_ARGS__, 4)   \
     : (rows) == 3 ? function(__VA_ARGS__, 3)   \
     : (rows) == 2 ? function(__VA_ARGS__, 2)   \
                   : function(__VA_ARGS__, 1))

/* Strips of tiles that are equally high, up to the row `end`. */
typedef struct {
    int64_t rows;
    int64_t end;
} Strips;

/* Those that start at `row`. A very low tile cannot hide the latency of its sums, so the last two share their
 * rows instead. */
static inline Strips strips_from(int64_t row, int64_t rows) {
    const int64_t lowest = 4;
    const int64_t left = rows - row;
    const int64_t odd = left % TILE_ROWS;
    const int64_t whole = left - odd - (odd > 0 && odd < lowest ? TILE_ROWS : 0);
    if (whole > 0) {
        return (Strips){TILE_ROWS, row + whole};
    }
    const int64_t height = left > TILE_ROWS ? left - left / 2 : left;
    return (Strips){height, row + height};
}

typedef struct {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    Matrix result; /* Where the sums are yet to go, if it has data. */
    Matrix addend;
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

/* Stores a sum and then starts it anew with a product, in exactly this order. */
ALWAYS_INLINE Vector turn_over(float *to, Vector sum, float x, Vector y) {
#if defined(__FMA__) && LANES > 4
    __asm__ volatile("vmovups %0, %1\n\tvmulps %3, %2, %0"
                     : "+v"(sum), "=m"(*(float(*)[LANES])to)
                     : "v"(vector_of(x)), "v"(y));
    return sum;
#else
    vector_store(to, sum);
    return x * y;
#endif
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

ALWAYS_INLINE void tile_take_addend(Tile *tile, int rows, int vectors) {
    float *from = tile->addend.data;
    if (from) {
        UNROLLED for (int row = 0; row < rows; row++, from = advanced(from, tile->addend.row_stride)) {
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile->sums[row][vector] += vector_load(from + vector * LANES);
            }
        }
    }
}

/* Takes the first step of a product, and moves its matrices on. The tile before is stored on the way, one
 * vector for each multiplication: stores in a row would leave the multipliers idle for five steps. */
ALWAYS_INLINE void tile_begin(Tile *tile, int rows, int vectors, Gemm *gemm) {
    Vector loaded[TILE_VECTORS];
    float *left = gemm->left.data;
    tile_take_addend(tile, rows, vectors);
    UNROLLED for (int vector = 0; vector < vectors; vector++) {
        loaded[vector] = vector_load(gemm->right.data + vector * LANES);
    }
    if (tile->result.data) {
        float *to = tile->result.data;
        UNROLLED for (int row = 0; row < rows; row++) {
            const float factor = *left;
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile->sums[row][vector] =
                    turn_over(to + vector * LANES, tile->sums[row][vector], factor, loaded[vector]);
            }
            left = advanced(left, gemm->left.row_stride);
            to = advanced(to, tile->result.row_stride);
        }
    } else {
        UNROLLED for (int row = 0; row < rows; row++, left = advanced(left, gemm->left.row_stride)) {
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile->sums[row][vector] = *left * loaded[vector];
            }
        }
    }
    tile->result = gemm->result;
    tile->addend = gemm->addend;
    gemm->left = matrix_from(gemm->left, 0, 1);
    gemm->right = matrix_from(gemm->right, 1, 0);
    gemm->depth--;
}

/* Takes the steps that are left over from whole rounds. */
ALWAYS_INLINE void tile_odd_steps(Tile *tile, int rows, int vectors, Gemm *gemm) {
    for (int64_t rest = gemm->depth & (TILE_STEPS - 1); rest > 0; rest--) {
        tile_steps(tile, rows, vectors, &gemm->left, &gemm->right, 1);
    }
}

/* Multiplies [rows, depth] by [depth, vectors * LANES], whatever the product's own rows and columns. Its
 * depth is not 0, and the column strides of all but its left matrix are taken to be 1. */
ALWAYS_INLINE void tile_multiply(Tile *tile, int rows, int vectors, Gemm gemm) {
    tile_begin(tile, rows, vectors, &gemm);
    tile_odd_steps(tile, rows, vectors, &gemm);
    for (int64_t rounds = gemm.depth / TILE_STEPS; rounds > 0; rounds--) {
        tile_steps(tile, rows, vectors, &gemm.left, &gemm.right, TILE_STEPS);
    }
}

/* Stores the last tile, if there was one. */
ALWAYS_INLINE void tile_finish(Tile *tile, int rows, int vectors) {
    float *to = tile->result.data;
    if (!to) {
        return;
    }
    tile_take_addend(tile, rows, vectors);
    UNROLLED for (int row = 0; row < rows; row++, to += tile->result.row_stride) {
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            vector_store(to + vector * LANES, tile->sums[row][vector]);
        }
    }
}

/* A tile on its own goes to `to`, whatever its result. */
ALWAYS_INLINE void tile_store(Tile *tile, int rows, int vectors, Matrix to) {
    tile->result = to;
    tile->addend.data = NULL;
    tile_finish(tile, rows, vectors);
}

/* Copies a matrix of any strides into panels of TILE_COLUMNS columns. Each is row-major, and starts
 * `panel_stride` elements after the one before. The last is filled up with zeros. */
void VARIANT(gemm_pack)(float *panels, int64_t panel_stride, Matrix from, int64_t rows, int64_t columns);

/* Copies between matrices of any strides, by vectors where each has a stride of 1. */
void VARIANT(gemm_copy)(Matrix to, Matrix from, int64_t rows, int64_t columns);

/* The caches set the pace of a copy by vectors, whatever their width. */
static inline double gemm_copy_cycles(Matrix matrix, int64_t elements) {
    return (double)elements * (matrix.column_stride == 1 ? 0.3 : matrix.row_stride == 1 ? 0.5 : 1.5);
}

/* to = from + addend, which may be `to` or have no data. All may have any strides. */
void VARIANT(gemm_add)(Matrix to, Matrix from, Matrix addend, int64_t rows, int64_t columns);

#endif
