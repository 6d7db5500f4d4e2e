/* A sweep's vector loops: those that reduce a tile, and those that bring it into a tray and out. */
#include "ops/kernels/gemm/tile.h"
#include "ops/kernels/sweep/plan.h"

#include <math.h>

/* Narrow vectors take more chains, so that none has more terms, and more rounding error. */
enum { UNROLL = LANES > 4 ? 4 : 8 };

#if defined(__AVX512F__)
ALWAYS_INLINE Vector load_first(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

ALWAYS_INLINE void store_first(float *to, Vector x, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
}
#elif defined(__AVX2__)
ALWAYS_INLINE __m256i first_lanes(int64_t count) {
    return (__m256i)((VectorMask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

ALWAYS_INLINE Vector load_first(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

ALWAYS_INLINE void store_first(float *to, Vector x, int64_t count) {
    _mm256_maskstore_ps(to, first_lanes(count), x);
}
#else
ALWAYS_INLINE Vector load_first(const float *from, int64_t count) {
    return (Vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

ALWAYS_INLINE void store_first(float *to, Vector x, int64_t count) {
    to[0] = x[0];
    to[count > 1] = x[count > 1];
    to[count - 1] = x[count - 1];
}
#endif

/* `reduction` is a constant wherever this is inlined. */
ALWAYS_INLINE Vector fold_two(Reduction reduction, Vector x, Vector y) {
    if (reduction == REDUCE_SUM || reduction == REDUCE_PRODUCT) {
        return reduction == REDUCE_SUM ? x + y : x * y;
    }
    /* The native ones pass on a NaN in y. All bits set are a NaN too. */
    Vector extreme = reduction == REDUCE_MAX ? NATIVE_MAXIMUM(x, y) : NATIVE_MINIMUM(x, y);
    return (Vector)((VectorMask)extreme | (x != x)); // NOLINT(misc-redundant-expression)
}

ALWAYS_INLINE Vector identity_of(Reduction reduction) {
    const float identities[] = {0, -INFINITY, INFINITY, 1};
    return vector_of(identities[reduction]);
}

ALWAYS_INLINE VectorMask lane_numbers(void) {
    static const int32_t NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    VectorMask numbers;
    memcpy(&numbers, NUMBERS, sizeof numbers);
    return numbers;
}

ALWAYS_INLINE float fold_lanes(Reduction fold, Vector x) {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        Vector other = x;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            other[lane] = x[lane ^ distance];
        }
        x = fold_two(fold, x, other);
    }
    return x[0];
}

/* What is reduced. Only the arrays are not constants. */
typedef struct {
    Reduction fold;
    bool multiplies;
    const float *from;
    const float *factors;
} Terms;

ALWAYS_INLINE Vector term_at(Terms terms, int64_t at) {
    return terms.multiplies ? vector_load(terms.from + at) * vector_load(terms.factors + at)
                            : vector_load(terms.from + at);
}

ALWAYS_INLINE Vector first_terms(Terms terms, int64_t at, int64_t count) {
    const Vector first = load_first(terms.from + at, count);
    return terms.multiplies ? first * load_first(terms.factors + at, count) : first;
}

/* Of `count` vectors, `stride` apart, in several chains so that none waits for another. */
ALWAYS_INLINE Vector fold_vectors(Terms terms, int64_t start, int64_t count, int64_t stride) {
    const Reduction fold = terms.fold;
    Vector total = identity_of(fold);
    int64_t index = 0;
    if (count >= UNROLL) {
        Vector chains[UNROLL];
        UNROLLED for (int chain = 0; chain < UNROLL; chain++) {
            chains[chain] = total;
        }
        for (; index + UNROLL <= count; index += UNROLL) {
            UNROLLED for (int chain = 0; chain < UNROLL; chain++) {
                chains[chain] =
                    fold_two(fold, chains[chain], term_at(terms, start + (index + chain) * stride));
            }
        }
        UNROLLED for (int half = UNROLL / 2; half > 0; half /= 2) {
            UNROLLED for (int chain = 0; chain < half; chain++) {
                chains[chain] = fold_two(fold, chains[chain], chains[half + chain]);
            }
        }
        total = chains[0];
    }
    for (; index < count; index++) {
        total = fold_two(fold, total, term_at(terms, start + index * stride));
    }
    return total;
}

ALWAYS_INLINE void fold_each_row(Terms terms, float *to, int64_t rows, int64_t columns) {
    int64_t rest = columns % LANES;
    for (int64_t row = 0; row < rows; row++) {
        Vector total = fold_vectors(terms, row * columns, columns / LANES, LANES);
        if (rest) {
            Vector last = first_terms(terms, (row + 1) * columns - rest, rest);
            total = vector_select(lane_numbers() < (int32_t)rest, fold_two(terms.fold, total, last), total);
        }
        to[row] = fold_lanes(terms.fold, total);
    }
}

/* UNROLL vectors of columns at once, row by row, which is the order of memory. */
ALWAYS_INLINE void fold_column_block(Terms terms, float *to, int64_t column, int64_t rows, int64_t stride) {
    Vector totals[UNROLL];
    UNROLLED for (int part = 0; part < UNROLL; part++) {
        totals[part] = term_at(terms, column + part * LANES);
    }
    for (int64_t row = 1; row < rows; row++) {
        UNROLLED for (int part = 0; part < UNROLL; part++) {
            totals[part] =
                fold_two(terms.fold, totals[part], term_at(terms, column + row * stride + part * LANES));
        }
    }
    UNROLLED for (int part = 0; part < UNROLL; part++) {
        vector_store(to + column + part * LANES, totals[part]);
    }
}

ALWAYS_INLINE void fold_each_column(Terms terms, float *to, int64_t rows, int64_t columns) {
    int64_t column = 0;
    for (; column + UNROLL * LANES <= columns; column += UNROLL * LANES) {
        fold_column_block(terms, to, column, rows, columns);
    }
    for (; column + LANES <= columns; column += LANES) {
        vector_store(to + column, fold_vectors(terms, column, rows, columns));
    }
    if (column < columns) {
        Vector total = identity_of(terms.fold);
        for (int64_t row = 0; row < rows; row++) {
            total = fold_two(terms.fold, total, first_terms(terms, row * columns + column, columns - column));
        }
        store_first(to + column, total, columns - column);
    }
}

ALWAYS_INLINE void fold_into(Reduction fold, float *totals, const float *terms, int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        vector_store(totals + at, fold_two(fold, vector_load(totals + at), vector_load(terms + at)));
    }
    if (at < count) {
        Vector last = fold_two(fold, load_first(totals + at, count - at), load_first(terms + at, count - at));
        store_first(totals + at, last, count - at);
    }
}

#define DEFINE_REDUCE_LOOP(name, loop, reduction)                                                         \
    static void name(float *to, const float *from, const float *factors, int64_t rows, int64_t columns) { \
        if ((reduction) == REDUCE_SUM && factors) {                                                       \
            loop((Terms){(reduction), true, from, factors}, to, rows, columns);                           \
        } else {                                                                                          \
            loop((Terms){(reduction), false, from}, to, rows, columns);                                   \
        }                                                                                                 \
    }

#define DEFINE_REDUCE_LOOPS(reduction, of_rows, of_columns, into)        \
    DEFINE_REDUCE_LOOP(of_rows, fold_each_row, reduction)                \
    DEFINE_REDUCE_LOOP(of_columns, fold_each_column, reduction)          \
    static void into(float *totals, const float *terms, int64_t count) { \
        fold_into((reduction), totals, terms, count);                    \
    }

DEFINE_REDUCE_LOOPS(REDUCE_SUM, row_sums, column_sums, add_into)
DEFINE_REDUCE_LOOPS(REDUCE_MAX, row_maxima, column_maxima, raise_into)
DEFINE_REDUCE_LOOPS(REDUCE_MIN, row_minima, column_minima, lower_into)
DEFINE_REDUCE_LOOPS(REDUCE_PRODUCT, row_products, column_products, multiply_into)

static void add_to_doubles(double *totals, const float *terms, int64_t count) {
#pragma omp simd
    for (int64_t index = 0; index < count; index++) {
        totals[index] += terms[index];
    }
}

static void read_truths(float *to, const uint8_t *from, int64_t count) {
#pragma omp simd
    for (int64_t index = 0; index < count; index++) {
        to[index] = from[index];
    }
}

static void write_truths(uint8_t *to, const float *from, int64_t count) {
#pragma omp simd
    for (int64_t index = 0; index < count; index++) {
        to[index] = from[index] != 0;
    }
}

ALWAYS_INLINE void copy_row(float *to, const float *from, int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        vector_store(to + at, vector_load(from + at));
    }
    if (at < count && count > LANES) {
        vector_store(to + count - LANES, vector_load(from + count - LANES));
    } else if (at < count) {
        store_first(to, load_first(from, count), count);
    }
}

/* May write up to a vector too far, for which a tray has room. */
ALWAYS_INLINE void fill_row(float *to, float number, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) {
        vector_store(to + at, vector_of(number));
    }
}

static void gather(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns) {
    int64_t along_rows = strides[0];
    int64_t along_columns = strides[1];
    if (along_columns != 0 && along_columns != 1) {
        const Matrix source = {(float *)from, along_rows, along_columns};
        VARIANT(gemm_copy)((Matrix){to, columns, 1}, source, along_rows ? rows : 1, columns);
        for (int64_t row = 1; along_rows == 0 && row < rows; row++) {
            copy_row(to + row * columns, to, columns);
        }
        return;
    }
    for (int64_t row = 0; row < rows; row++, to += columns) {
        const float *source = from + row * along_rows;
        if (along_columns == 0) {
            fill_row(to, *source, columns);
        } else {
            copy_row(to, source, columns);
        }
    }
}

static void scatter(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns) {
    if (columns == 1 && strides[0] == 1) {
        copy_row(to, from, rows);
    } else if (strides[1] != 1) {
        VARIANT(gemm_copy)
        ((Matrix){to, strides[0], strides[1]}, (Matrix){(float *)from, columns, 1}, rows, columns);
    } else {
        for (int64_t row = 0; row < rows; row++) {
            copy_row(to + row * strides[0], from + row * columns, columns);
        }
    }
}

const SweepLoops VARIANT(sweep_loops) = {
    .combine = {add_into, raise_into, lower_into, multiply_into},
    .reduce_each_row = {row_sums, row_maxima, row_minima, row_products},
    .reduce_each_column = {column_sums, column_maxima, column_minima, column_products},
    .add_to_doubles = add_to_doubles,
    .read_truths = read_truths,
    .write_truths = write_truths,
    .gather = gather,
    .scatter = scatter,
};
