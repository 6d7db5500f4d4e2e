#include "ops/kernels/gemm/paired/balance.h"

#include <math.h>

/* Lines whose squared size lies outside of these get no cover, and the product of any two scales is normal.
 */
#define LEAST_SQUARE 0x1p-100F
#define MOST_SQUARE 0x1p100F

/* Every element's square adds so much to the pairs' sum. Else one with zeros around it could overflow. */
#define SQUARES_WEIGHT 0x1p-16F

enum { EXPONENT_BITS = 0x7F800000 };

/* For a line in each lane. */
typedef struct {
    Vector scale;
    Vector inverse;
    Vector level;  /* Half the size. Larger elements add no more to the cover. */
    Vector weight; /* Turns what `rescale` gives into cover. */
} Scaling;

/* In each lane, over some of a line's pairs. */
typedef struct {
    Vector magnitudes;
    Vector squares;
} Sums;

ALWAYS_INLINE Vector sums_total(Sums sums) {
    return sums.magnitudes + sums.squares * SQUARES_WEIGHT;
}

ALWAYS_INLINE Scaling scaling_for(Vector square) {
    const VectorMask in_range = (square > LEAST_SQUARE) & (square < MOST_SQUARE);
    const Vector size = vector_square_root(
        NATIVE_MAXIMUM(NATIVE_MINIMUM(square, vector_of(MOST_SQUARE)), vector_of(LEAST_SQUARE)));
    const Vector scale = (Vector)((VectorMask)(size * (float)M_SQRT2) & EXPONENT_BITS);
    return (Scaling){scale, 1 / scale, size / 2, vector_select(in_range, 2 / size, vector_of(0))};
}

ALWAYS_INLINE Vector rescale(float *to, const float *from, Vector inverse, Vector level) {
    const Vector x = vector_load(from);
    vector_store(to, x * inverse);
    return NATIVE_MINIMUM(vector_absolute(x), level);
}

static float least_of(const float *covers, int64_t count) {
    float least = covers[0];
    for (int64_t line = 1; line < count; line++) {
        least = covers[line] < least ? covers[line] : least;
    }
    return least;
}

/* The sums of a vector's even lanes and of its odd ones. */
typedef struct {
    float even;
    float odd;
} Halves;

ALWAYS_INLINE Halves add_lanes(Vector x) {
    x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
    x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
    return (Halves){x[0], x[1]};
}

ALWAYS_INLINE float add_all_lanes(Vector x) {
    const Halves halves = add_lanes(x);
    return halves.even + halves.odd;
}

/* Gives the sum for the row's size. The lanes of `products` are for the pairs 0, 1, 4, 5, 2, 3, 6 and 7. */
ALWAYS_INLINE float measure_row(const float *row, int64_t depth, Vector *products) {
    Sums sums = {0};
    Vector whole = {0};
    for (int64_t step = 0; step < depth; step += ROUND_STEPS) {
        const Vector x = vector_load(row + step);
        const Vector y = vector_load(row + step + LANES);
        const Vector product = __builtin_shufflevector(x, y, 0, 2, 8, 10, 4, 6, 12, 14) *
                               __builtin_shufflevector(x, y, 1, 3, 9, 11, 5, 7, 13, 15);
        sums.magnitudes += vector_absolute(product);
        sums.squares += x * x + y * y;
        if (step + ROUND_STEPS <= depth) {
            whole += product;
        }
    }
    *products = whole;
    return add_all_lanes(sums_total(sums));
}

ALWAYS_INLINE float rescale_row(float *to, const float *row, int64_t depth, Vector inverse, Vector level) {
    Vector cover = {0};
    for (int64_t step = 0; step < depth; step += ROUND_STEPS, to += ROUND_ELEMENTS) {
        cover +=
            rescale(to, row + step, inverse, level) + rescale(to + LANES, row + step + LANES, inverse, level);
    }
    return add_all_lanes(cover);
}

void balance_strip(Strip *strip, Matrix from, int64_t rows, int64_t depth) {
    const Vector signs = {-1, -1, -1, -1, 1, 1, 1, 1};
    Vector products[STRIP_ROWS];
    float totals[LANES] = {0};
    for (int64_t row = 0; row < rows; row++) {
        totals[row] = measure_row(from.data + row * from.row_stride, depth, &products[row]);
    }
    const Scaling scaling = scaling_for(vector_load(totals) * (2 / (float)depth));
    float covers[STRIP_ROWS] = {0};
    for (int64_t row = 0; row < rows; row++) {
        const Vector inverse = vector_of(scaling.inverse[row]);
        covers[row] = scaling.weight[row] * rescale_row(strip->values + row * ROUND_STEPS,
                                                        from.data + row * from.row_stride, depth, inverse,
                                                        vector_of(scaling.level[row]));
        const Halves corrections = add_lanes(products[row] * inverse * inverse * signs);
        strip->corrections[row][0] = corrections.even;
        strip->corrections[row][1] = corrections.odd;
        strip->scales[row] = scaling.scale[row];
    }
    strip->cover = least_of(covers, rows);
}

ALWAYS_INLINE void measure_round(const float *round, Sums *sums, Vector *corrections) {
    UNROLLED for (int pair = 0; pair < ROUND_STEPS / 2; pair++) {
        UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
            const Vector x = vector_load(round + 2 * pair * TILE_COLUMNS + vector * LANES);
            const Vector y = vector_load(round + (2 * pair + 1) * TILE_COLUMNS + vector * LANES);
            sums[vector].squares += x * x + y * y;
            if (pair % 2 == vector) {
                sums[vector].magnitudes += vector_absolute(x * y);
                corrections[vector] += pair / 2 % 2 ? x * y : -(x * y);
            }
        }
    }
}

void balance_panel(Balance *balance, float *panel, int64_t depth, int64_t columns) {
    const int64_t whole = depth / ROUND_STEPS * ROUND_STEPS;
    Sums sums[TILE_VECTORS] = {0};
    Vector corrections[TILE_VECTORS] = {0};
    for (int64_t step = 0; step < whole; step += ROUND_STEPS) {
        measure_round(panel + step * TILE_COLUMNS, sums, corrections);
    }
    float covers[TILE_COLUMNS];
    UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
        float *values = panel + vector * LANES;
        for (int64_t step = whole; step < depth; step++) {
            const Vector x = vector_load(values + step * TILE_COLUMNS);
            sums[vector].squares += x * x;
        }
        const Scaling scaling = scaling_for(sums_total(sums[vector]) * (4 / (float)depth));
        Vector cover[2] = {0}; /* One sum would wait for itself. */
        for (int64_t step = 0; step < depth; step += 2, values += 2 * TILE_COLUMNS) {
            cover[0] += rescale(values, values, scaling.inverse, scaling.level);
            if (step + 1 < depth) {
                cover[1] +=
                    rescale(values + TILE_COLUMNS, values + TILE_COLUMNS, scaling.inverse, scaling.level);
            }
        }
        vector_store(covers + vector * LANES, (cover[0] + cover[1]) * scaling.weight);
        balance->scales[vector] = scaling.scale;
        balance->corrections[vector] = corrections[vector] * scaling.inverse * scaling.inverse;
    }
    balance->cover = least_of(covers, columns);
}
