#include "strategy/solver/search/prices.h"

#include <math.h>
#include <string.h>

#define ROUNDING_MARGIN 0x1p-50 /* Above the relative error of a few products, or of each term of a sum. */
#define RATE_BITS 48            /* Rates are multiples of one power of two, so that their sums are exact. */

Prices prices_create(Arena *arena, const Model *model) {
    return (Prices){.model = model, .before = ARENA_ARRAY(arena, double, model->moment_count + 1)};
}

void prices_set(Prices *prices, const Toll *tolls, int count) {
    const Model *model = prices->model;
    double total = 0;
    for (int index = 0; index < count; index++) {
        total += tolls[index].rate;
    }
    int exponent = 0;
    frexp(total, &exponent);
    double refund = 0;
    memset(prices->before, 0, (size_t)(model->moment_count + 1) * sizeof(double));
    for (int index = 0; index < count; index++) {
        double rate = ldexp(floor(ldexp(tolls[index].rate, RATE_BITS - exponent)), exponent - RATE_BITS);
        prices->before[tolls[index].moment + 1] += rate;
        refund -= rate * (double)model->base[tolls[index].moment];
    }
    for (int moment = 0; moment < model->moment_count; moment++) {
        prices->before[moment + 1] += prices->before[moment];
    }
    prices->refund = (int64_t)fmin(ceil(refund * (1 + ROUNDING_MARGIN * count)), (double)BARRED);
}

static double rate_over(const Prices *prices, Period period) {
    return prices->before[period.end] - prices->before[period.first];
}

int64_t prices_charge(const Prices *prices, int site, double factor, int64_t *costs) {
    const Site *owner = &prices->model->sites[site];
    /* Charging less keeps a bound true, and this keeps the sum over all sites from overflowing. */
    double ceiling = (double)SOLVER_FORBIDDEN / (prices->model->site_count + 1);
    int64_t work = WORK_PER_VISIT;
    for (const Usage *usage = owner->usages; usage; usage = usage->next) {
        double rate = rate_over(prices, usage->period) * factor * (1 - ROUNDING_MARGIN);
        for (int choice = 0; rate > 0 && choice < owner->count; choice++) {
            double charge = rate * (double)usage->bytes[choice];
            int64_t most = larger(costs[choice], owner->costs[choice] + (int64_t)ceiling);
            costs[choice] =
                smaller(add_costs(costs[choice], (int64_t)(charge < ceiling ? charge : ceiling)), most);
        }
        work += WORK_PER_VISIT + (rate > 0 ? 2 * owner->count : 0);
    }
    return work;
}

double prices_paid(const Prices *prices, int site, int choice) {
    double paid = 0;
    for (const Usage *usage = prices->model->sites[site].usages; usage; usage = usage->next) {
        paid += rate_over(prices, usage->period) * (double)usage->bytes[choice];
    }
    return paid;
}
