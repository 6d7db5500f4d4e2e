#include "strategy/solver/search/market.h"

#include "strategy/solver/search/simplex.h"

#include <math.h>
#include <string.h>

#define CEILING_GROWTH 4.0 /* Over the trusted rates. */
#define NEGLIGIBLE 1e-7    /* As a part of the room under the limit, or of the ceiling. */

enum {
    NEW_GATES = 4, /* At most, in one clearing. */
    WIDEST_GATE = 1024,
};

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

static double mean_level(const Market *market, const Offer *offer, const Gate *gate) {
    double sum = 0;
    for (int index = 0; index < gate->moments.count; index++) {
        sum += (double)offer->levels[gate->moments.items[index]];
    }
    market->budget->spent += 2 * gate->moments.count;
    return sum / gate->moments.count;
}

/* The unknowns are the rates, as parts of the ceiling, and last the bound. */
static void solve(Market *market) {
    Arena scratch = {0};
    int gates = market->gate_count;
    Simplex simplex = simplex_create(&scratch, market->offer_count + 1, gates + 1);
    double unit = (double)BARRED;
    for (int index = 0; index < market->offer_count; index++) {
        unit = fmin(unit, (double)(market->offers[index].cost + market->model->scale));
    }
    for (int index = 0; index < market->offer_count; index++) {
        const Offer *offer = &market->offers[index];
        double *row = simplex_row(&simplex, index);
        for (int gate = 0; gate < gates; gate++) {
            row[gate] = -mean_level(market, offer, &market->gates[gate]) * market->ceiling / unit;
        }
        row[gates] = 1;
        row[gates + 1] = (double)offer->cost / unit;
    }
    for (int column = 0; column <= gates + 1; column++) {
        simplex_row(&simplex, market->offer_count)[column] = column != gates;
    }
    simplex_row(&simplex, simplex.rows)[gates] = -1;
    market->promise = simplex_solve(&simplex, market->budget) * unit;
    for (int gate = 0; gate < gates; gate++) {
        market->gates[gate].rate = fmin(1, simplex.values[gate]) * market->ceiling;
    }
    for (int index = 0; index < market->offer_count; index++) {
        market->offers[index].weight = simplex.values[gates + 1 + index];
    }
    market->capped = simplex.values[gates + 1 + market->offer_count] > NEGLIGIBLE;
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

static bool has_gate(const Market *market, const int *moments, int count) {
    for (const Gate *gate = market->gates; gate < market->gates + market->gate_count; gate++) {
        if (gate->moments.count == count &&
            !memcmp(gate->moments.items, moments, (size_t)count * sizeof(int))) {
            return true;
        }
    }
    return false;
}

/* When the list is full, the oldest of the lowest makes way. */
static Gate *make_gate(Market *market) {
    Gate *gates = market->gates;
    if (market->gate_count == MAX_GATES) {
        int lowest = 0;
        for (int index = 1; index < MAX_GATES; index++) {
            double rate = gates[index].rate + gates[index].trusted;
            lowest = rate < gates[lowest].rate + gates[lowest].trusted ? index : lowest;
        }
        Gate removed = gates[lowest];
        memmove(&gates[lowest], &gates[lowest + 1], (size_t)(--market->gate_count - lowest) * sizeof(Gate));
        gates[market->gate_count] = removed; /* Its list serves the new one. */
    }
    Gate *gate = &gates[market->gate_count++];
    *gate = (Gate){.moments = {.items = gate->moments.items, .capacity = gate->moments.capacity}};
    return gate;
}

/* Adds a gate for the fullest moment and its equals. False if there is one already. */
static bool add_gate(Market *market, int fullest) {
    int moments[WIDEST_GATE] = {0};
    int count = 0;
    for (int moment = 0; moment < market->model->moment_count && count < WIDEST_GATE; moment++) {
        moments[count] = moment;
        count += market->blend[moment] >= (1 - NEGLIGIBLE) * market->blend[fullest];
    }
    if (has_gate(market, moments, count)) {
        return false;
    }
    Gate *gate = make_gate(market);
    for (int index = 0; index < count; index++) {
        LIST_PUSH(market->arena, &gate->moments, moments[index]);
    }
    if (market->ceiling == 0) { /* At first, memory may weigh as much as cost does. */
        double bytes = market->blend[fullest] - (double)market->model->base[fullest];
        market->ceiling = (market->promise + (double)market->model->scale) / bytes;
    }
    return true;
}

void market_clear(Market *market) {
    solve(market);
    for (int added = 0; added < NEW_GATES; added++) {
        int moment = fullest_moment(market);
        if (moment < 0 || !add_gate(market, moment)) {
            break;
        }
        solve(market);
    }
    for (Offer *offer = market->offers; offer < market->offers + market->offer_count; offer++) {
        offer->idle = offer->weight > 0 ? 0 : offer->idle + 1;
    }
}

void market_quote(Market *market, double caution, Prices *prices) {
    market->tolls.count = 0;
    for (Gate *gate = market->gates; gate < market->gates + market->gate_count; gate++) {
        gate->quoted = gate->rate + caution * (gate->trusted - gate->rate);
        for (int index = 0; index < gate->moments.count; index++) {
            Toll toll = {.moment = gate->moments.items[index], .rate = gate->quoted / gate->moments.count};
            LIST_PUSH(market->arena, &market->tolls, toll);
        }
    }
    prices_set(prices, market->tolls.items, market->tolls.count);
    market->budget->spent += 3 * market->model->moment_count + WORK_PER_VISIT * market->tolls.count;
}

void market_trust(Market *market) {
    double total = 0;
    for (Gate *gate = market->gates; gate < market->gates + market->gate_count; gate++) {
        gate->trusted = gate->quoted;
        total += gate->trusted;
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
