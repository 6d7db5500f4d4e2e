#include "runtime/calibration/timing.h"

#include <omp.h>
#include <stdlib.h>

enum { ROUNDS = 9, MOST_REPEATS = 1 << 20 };

static double time_round(Transport *transport, Trial *trial, void *context, int repeats) {
    const double start = omp_get_wtime();
    for (int repeat = 0; repeat < repeats; repeat++) {
        trial(context);
    }
    int64_t nanoseconds = 1 + (int64_t)((omp_get_wtime() - start) * 1e9);
    transport_maximum(transport, &nanoseconds, 1);
    return (double)nanoseconds * 1e-9;
}

static int compare_seconds(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double time_trial(Transport *transport, Trial *trial, void *context, double seconds) {
    int repeats = 1;
    time_round(transport, trial, context, 1); /* It touches pages and opens connections. */
    while (repeats < MOST_REPEATS &&
           time_round(transport, trial, context, repeats) < seconds / (2 * ROUNDS)) {
        repeats *= 2;
    }
    double rounds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        rounds[round] = time_round(transport, trial, context, repeats) / repeats;
    }
    qsort(rounds, ROUNDS, sizeof *rounds, compare_seconds);
    return rounds[ROUNDS / 2];
}
