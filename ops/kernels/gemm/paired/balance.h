/* Scaling the lines of a product, which are the left matrix's rows and the right one's columns, so that their
 * terms can be paired.
 *
 * A line's size is the root of the mean of |a1 a2| over its pairs. The line is divided by the nearest power
 * of two, which is exact. Its cover is the sum of x = min(1, 2 |a| / size) over its k elements. Any x and y
 * between 0 and 1 have x y >= x + y - 1. So a row and a column whose sizes, once scaled, are A and B have
 *
 *     sum |a b| >= A B (cover of the row + cover of the column - k) / 4.
 *
 * Their corrections come to no more than k (A A / 2 + B B / 4) in magnitude, and A and B are within a factor
 * of 2. So where the covers add up to 9 k / 8, the corrections are at most 36 times sum |a b|, by which a
 * plain sum's error is bounded too. For normally distributed elements they are half of it. Lines that are
 * sparse, unevenly scaled or not finite have too little cover. */
#ifndef WEFT_OPS_KERNELS_GEMM_PAIRED_BALANCE_H
#define WEFT_OPS_KERNELS_GEMM_PAIRED_BALANCE_H

#include "core/integer.h"
#include "ops/kernels/gemm/tile.h"

/* A round is eight pairs of steps. A tile's first vector of columns takes the even pairs as pairs, and its
 * second the odd ones. Pairs 2, 3, 6 and 7 have their signs turned. Steps past the last whole round are
 * plain. */
enum { ROUND_STEPS = 16, STRIP_ROWS = 5, ROUND_ELEMENTS = STRIP_ROWS * ROUND_STEPS };

/* STRIP_ROWS rows, or one fewer. */
typedef struct {
    float scales[STRIP_ROWS];
    float corrections[STRIP_ROWS][TILE_VECTORS];
    float cover;    /* The least of any row. */
    float values[]; /* [rounds, STRIP_ROWS, ROUND_STEPS] */
} Strip;

/* Of a panel's columns. */
typedef struct {
    Vector scales[TILE_VECTORS];
    Vector corrections[TILE_VECTORS];
    float cover; /* The least of any column. */
} Balance;

static inline int64_t strip_bytes(int64_t depth) {
    return (int64_t)(sizeof(Strip) + ceil_divide(depth, ROUND_STEPS) * ROUND_ELEMENTS * sizeof(float));
}

/* Whether the tile of a strip and a panel may be paired. */
static inline bool has_cover(const Strip *strip, const Balance *balance, int64_t depth) {
    return strip->cover + balance->cover >= 1.125F * (float)depth;
}

/* The rows are contiguous, and filled up with zeros to whole rounds. */
void balance_strip(Strip *strip, Matrix from, int64_t rows, int64_t depth);

/* Scales a panel of gemm_pack's in place. */
void balance_panel(Balance *balance, float *panel, int64_t depth, int64_t columns);

#endif
