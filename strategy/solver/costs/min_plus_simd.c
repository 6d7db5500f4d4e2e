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

static void fold_narrow(int64_t *least, const int64_t *weights, const int64_t *entries, int rows,
                        int columns) {
    for (int column = 0; column < columns; column++) {
        int64_t best = BARRED;
        for (int64_t row = 0; row < rows; row++) {
            best =
                weights[row] < BARRED ? smaller(best, weights[row] + entries[row * columns + column]) : best;
        }
        least[column] = best;
    }
}

static void fold(int64_t *least, const int64_t *weights, const int64_t *entries, int rows, int columns) {
    if (columns < WIDTH) {
        fold_narrow(least, weights, entries, rows, columns);
        return;
    }
    for (int first = 0; first < columns; first += CHAINS * WIDTH) {
        int64_t starts[CHAINS]; /* The last vectors overlap, which does a minimum no harm. */
        Costs best[CHAINS];
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++) {
            starts[chain] = smaller(first + chain * WIDTH, columns - WIDTH);
            best[chain] = BARRED + (Costs){0};
        }
        for (int64_t row = 0; row < rows; row++) {
            if (weights[row] >= BARRED) {
                continue;
            }
#pragma GCC unroll 4
            for (int chain = 0; chain < CHAINS; chain++) {
                best[chain] = lower(best[chain], weights[row], entries + row * columns + starts[chain]);
            }
        }
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++) {
            memcpy(least + starts[chain], &best[chain], sizeof(Costs));
        }
    }
}

const MinPlus VARIANT(min_plus) = {.fold = fold};
