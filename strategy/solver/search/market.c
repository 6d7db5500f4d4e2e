#include "strategy/solver/search/market.h"

#include "strategy/solver/search/simplex.h"

#include <math.h>
#include <string.h>

#define CEILING_GROWTH 4.0 /* Over the trusted rates. */
#define NEGLIGIBLE 1e-7    /* As a part of the room under the limit, or of the ceiling. */

enum { NEW_TOLLS = 4 }; /* At most, in one clearing. */

Market *market_create(Arena *arena, const Model *model, Budget *budget) {
    Market *market = ARENA_NEW(arena, Market);
    market->arena = arena;
    market->model = model;
    market->budget = budget;
    market->blend = ARENA_ARRAY(arena, double, model->moment_count);
    return market;
}

void market_remove(Market *market, int offer) {
    Offer removed = market->offers[offer];
    market->offers[offer] = market->offers[--market->offer_count];
    market->offers[market->offer_count] = removed; /* Its arrays serve the next one. */
}

void market_add(Market *market, const int *choices, int64_t cost) {
    const Model *model = market->model;
    size_t size = (size_t)model->site_count * sizeof *choices;
    int idlest = 0;
    for (int index = 0; index < market->offer_count; index++) {
        const Offer *offer = &market->offers[index];
        if (offer->cost == cost && !memcmp(offer->choices, choices, size)) {
            return;
        }
        idlest = offer->idle > market->offers[idlest].idle ? index : idlest;
    }
    if (market->offer_count == MAX_OFFERS) {
        market_remove(market, idlest);
    }
    Offer *offer = &market->offers[market->offer_count++];
    if (!offer->choices) {
        offer->choices = arena_allocate(market->arena, size);
        offer->levels = ARENA_ARRAY(market->arena, int64_t, model->moment_count + 1);
    }
    *offer = (Offer){.choices = memcpy(offer->choices, choices, size), .levels = offer->levels, .cost = cost};
    model_levels(model, choices, offer->levels);
    market->budget->spent += WORK_PER_VISIT * model->site_count + 3 * model->moment_count;
}

/* The unknowns are the tolls, as parts of the ceiling, and last the bound. */
static void solve(Market *market) {
    Arena scratch = {0};
    int tolls = market->toll_count;
    Simplex simplex = simplex_create(&scratch, market->offer_count + 1, tolls + 1);
    double unit = (double)BARRED;
    for (int index = 0; index < market->offer_count; index++) {
        unit = fmin(unit, (double)(market->offers[index].cost + market->model->scale));
    }
    for (int index = 0; index < market->offer_count; index++) {
        const Offer *offer = &market->offers[index];
        double *row = simplex_row(&simplex, index);
        for (int toll = 0; toll < tolls; toll++) {
            row[toll] = -(double)offer->levels[market->tolls[toll].moment] * market->ceiling / unit;
        }
        row[tolls] = 1;
        row[tolls + 1] = (double)offer->cost / unit;
    }
    for (int column = 0; column <= tolls + 1; column++) {
        simplex_row(&simplex, market->offer_count)[column] = column != tolls;
    }
    simplex_row(&simplex, simplex.rows)[tolls] = -1;
    market->promise = simplex_solve(&simplex, market->budget) * unit;
    for (int toll = 0; toll < tolls; toll++) {
        market->tolls[toll].rate = fmin(1, simplex.values[toll]) * market->ceiling;
    }
    for (int index = 0; index < market->offer_count; index++) {
        market->offers[index].weight = simplex.values[tolls + 1 + index];
    }
    market->capped = simplex.values[tolls + 1 + market->offer_count] > NEGLIGIBLE;
    arena_release(&scratch);
}

/* The moment at which the blend passes the limit most, or -1. */
static int fullest_moment(Market *market) {
    const Model *model = market->model;
    memset(market->blend, 0, (size_t)model->moment_count * sizeof(double));
    for (const Offer *offer = market->offers; offer < market->offers + market->offer_count; offer++) {
        for (int moment = 0; offer->weight > 0 && moment < model->moment_count; moment++) {
            market->blend[moment] += offer->weight * (double)offer->levels[moment];
        }
        market->budget->spent += offer->weight > 0 ? model->moment_count : 1;
    }
    int fullest = -1;
    for (int moment = 0; moment < model->moment_count; moment++) {
        double least = fullest < 0 ? NEGLIGIBLE * (double)(1 - model->base[moment]) : market->blend[fullest];
        fullest = market->blend[moment] > least ? moment : fullest;
    }
    return fullest;
}

/* False if the moment has a toll already. When the list is full, the oldest of the lowest makes way. */
static bool add_toll(Market *market, int moment) {
    int lowest = 0;
    for (int toll = 0; toll < market->toll_count; toll++) {
        if (market->tolls[toll].moment == moment) {
            return false;
        }
        double rate = market->tolls[toll].rate + market->trusted[toll];
        lowest = rate < market->tolls[lowest].rate + market->trusted[lowest] ? toll : lowest;
    }
    if (market->toll_count == MAX_TOLLS) {
        market->toll_count--;
        for (int toll = lowest; toll < market->toll_count; toll++) {
            market->tolls[toll] = market->tolls[toll + 1];
            market->trusted[toll] = market->trusted[toll + 1];
        }
    }
    market->trusted[market->toll_count] = 0;
    market->tolls[market->toll_count++] = (Toll){.moment = moment};
    if (market->ceiling == 0) { /* At first, memory may weigh as much as cost does. */
        double bytes = market->blend[moment] - (double)market->model->base[moment];
        market->ceiling = (market->promise + (double)market->model->scale) / bytes;
    }
    return true;
}

void market_clear(Market *market) {
    solve(market);
    for (int added = 0; added < NEW_TOLLS; added++) {
        int moment = fullest_moment(market);
        if (moment < 0 || !add_toll(market, moment)) {
            break;
        }
        solve(market);
    }
    for (Offer *offer = market->offers; offer < market->offers + market->offer_count; offer++) {
        offer->idle = offer->weight > 0 ? 0 : offer->idle + 1;
    }
}

void market_quote(Market *market, double caution, Prices *prices) {
    for (int toll = 0; toll < market->toll_count; toll++) {
        market->quotes[toll] = market->tolls[toll];
        market->quotes[toll].rate += caution * (market->trusted[toll] - market->tolls[toll].rate);
    }
    prices_set(prices, market->quotes, market->toll_count);
    market->budget->spent += 3 * market->model->moment_count;
}

void market_trust(Market *market) {
    double total = 0;
    for (int toll = 0; toll < market->toll_count; toll++) {
        market->trusted[toll] = market->quotes[toll].rate;
        total += market->trusted[toll];
    }
    if (total > 0) {
        market->ceiling = fmin(CEILING_GROWTH * total, (double)SOLVER_FORBIDDEN);
    }
}

const Offer *market_heaviest(const Market *market, const Offer *except) {
    const Offer *heaviest = NULL;
    for (const Offer *offer = market->offers; offer < market->offers + market->offer_count; offer++) {
        if (offer != except && offer->weight > (heaviest ? heaviest->weight : 0)) {
            heaviest = offer;
        }
    }
    return heaviest;
}
