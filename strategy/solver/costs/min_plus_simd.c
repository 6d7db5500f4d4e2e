#include "strategy/solver/costs/min_plus.h"

#include "core/integer.h"
#include "ops/kernels/vector.h"

enum { WIDTH = LANES / 2, CHAINS = 4 }; /* Four running minima hide the latency of one. */

typedef int64_t Costs __attribute__((vector_size(WIDTH * sizeof(int64_t))));

ALWAYS_INLINE Costs lower(Costs least, int64_t weight, const int64_t *entries) {
    Costs sums;
    memcpy(&sums, entries, sizeof sums);
    sums += weight;
    Costs less = sums < least;
    return (less & sums) | (~less & least);
}

typedef struct {
    const int64_t *weights;
    const int64_t *entries;
    int rows;
    int columns;
} Operands;

static void fold_narrow(int64_t *least, Operands in) {
    for (int column = 0; column < in.columns; column++) {
        int64_t best = BARRED;
        for (int64_t row = 0; row < in.rows; row++) {
            best = smaller(best, in.weights[row] + in.entries[row * in.columns + column]);
        }
        least[column] = best;
    }
}

/* Folds `chains` vectors of columns. The last ones overlap, which does a minimum no harm. */
ALWAYS_INLINE void fold_strip(int64_t *least, Operands in, int first, int chains) {
    int64_t starts[CHAINS];
    Costs best[CHAINS];
    UNROLLED for (int chain = 0; chain < chains; chain++) {
        starts[chain] = smaller(first + chain * WIDTH, in.columns - WIDTH);
        best[chain] = BARRED + (Costs){0};
    }
    for (int64_t row = 0; row < in.rows; row++) {
        UNROLLED for (int chain = 0; chain < chains; chain++) {
            best[chain] = lower(best[chain], in.weights[row], in.entries + row * in.columns + starts[chain]);
        }
    }
    UNROLLED for (int chain = 0; chain < chains; chain++) {
        memcpy(least + starts[chain], &best[chain], sizeof(Costs));
    }
}

static void fold(int64_t *least, const int64_t *weights, const int64_t *entries, int rows, int columns) {
    Operands in = {.weights = weights, .entries = entries, .rows = rows, .columns = columns};
    if (columns < WIDTH) {
        fold_narrow(least, in);
        return;
    }
    int first = 0;
    for (; columns - first > CHAINS / 2 * WIDTH; first += CHAINS * WIDTH) {
        fold_strip(least, in, first, CHAINS);
    }
    if (first < columns) {
        fold_strip(least, in, first, CHAINS / 2);
    }
}

const MinPlus VARIANT(min_plus) = {.fold = fold};
