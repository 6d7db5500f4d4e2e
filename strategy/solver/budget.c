#include "strategy/solver/budget.h"

#include <xxhash.h>

bool budget_reached(const Budget *budget, int64_t until) {
    const SolverOptions *options = budget->options;
    return budget->spent >= until || (options->cancelled && options->cancelled(options->context));
}

double budget_draw_fraction(Budget *budget) {
    budget->draws++;
    return (double)(XXH3_64bits(&budget->draws, sizeof budget->draws) >> 11) * 0x1p-53;
}

int budget_draw_below(Budget *budget, int count) {
    return (int)(budget_draw_fraction(budget) * count);
}
