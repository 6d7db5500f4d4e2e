#include "strategy/solver/search/search.h"

#include <math.h>

enum { PATIENCE = 6 }; /* Prices in a row that may fail to raise the bound. */

#define CONVERGED 1e-5   /* The part of the bound that is not worth another price. */
#define SHARE_OF_GAP 0.1 /* Nor is this part of the gap that was asked for. */
#define MOST_CAUTION 0.7 /* See market_quote. */

/* Minimises the priced cost within the present branch. Sets the guess, and returns a scaled bound. */
static int64_t relax(Search *search, Messages *messages) {
    const Model *model = search->model;
    Eliminator *eliminator = search->eliminator;
    eliminator_load(eliminator, search->all_sites, model->site_count, search->guess);
    for (int site = 0; site < model->site_count; site++) {
        int64_t *costs = eliminator->network.vertices[site].costs;
        search->budget->spent += prices_charge(&search->prices, site, 1, costs);
        for (int choice = 0; choice < model->sites[site].count; choice++) {
            costs[choice] = search->banned[site][choice] ? BARRED : costs[choice];
        }
    }
    eliminator_reduce(eliminator);
    search->relaxations++;
    int64_t least = add_costs(eliminator->cost, messages_pass(messages, search->guess));
    eliminator_finish(eliminator, search->guess);
    return least == BARRED ? BARRED : least + model->constant - search->prices.refund;
}

/* Spends up to `work` on mending its conflicts. */
static void take_guess(Search *search, int64_t work) {
    Walker *walker = search->walker;
    if (walker->best_cost < BARRED) {
        walker_go_to(walker, walker->best);
    }
    walker_cross_to(walker, search->guess);
    int64_t until = search->budget->spent + work;
    while (walker->conflicts && !budget_reached(search->budget, until)) {
        improver_step(search->improver, 1, 0);
    }
    walker_record(walker);
    if (!walker->conflicts) {
        market_add(search->market, walker->choices, walker->cost);
    }
}

void search_economise(Search *search) {
    const Model *model = search->model;
    Arena scratch = {0};
    Toll *tolls = ARENA_ARRAY(&scratch, Toll, model->moment_count);
    for (int moment = 0; moment < model->moment_count; moment++) {
        double worth = (double)(model->dearest + 1) * (double)model->scale;
        tolls[moment] = (Toll){.moment = moment, .rate = worth / (double)(1 - model->base[moment])};
    }
    prices_set(&search->prices, tolls, model->moment_count);
    int64_t start = search->budget->spent;
    relax(search,
          messages_create(&scratch, search->eliminator)); /* The usual ones would be slow to recover. */
    take_guess(search, search->budget->spent - start);
    arena_release(&scratch);
}

static void reprice(Search *search) {
    Market *market = search->market;
    if (market->offer_count) {
        market_clear(market);
    }
    double caution = market->gate_count > 1 ? fmin(MOST_CAUTION, 1 - 1.0 / market->gate_count) : 0;
    market_quote(market, caution, &search->prices);
}

static void round_blend(Search *search) {
    const Offer *first = market_heaviest(search->market, NULL);
    const Offer *second = market_heaviest(search->market, first);
    if (first && second) {
        walker_go_to(search->walker, first->choices);
        walker_cross_to(search->walker, second->choices);
        walker_cross_to(search->walker, first->choices);
    }
}

#include <stdio.h>
#include <stdlib.h>
bool search_ascend(Search *search, Branch *branch, int tries, int64_t until) {
    const Model *model = search->model;
    Market *market = search->market;
    double tolerance = fmax(CONVERGED, SHARE_OF_GAP * search->budget->options->gap);
    int64_t highest = INT64_MIN / 2;
    if (branch->parent) {
        reprice(search);
    } else {
        market_quote(market, 1, &search->prices);
    }
    for (int idle = 0; tries > 0 && idle < PATIENCE + market->gate_count; tries--) {
        int64_t start = search->budget->spent;
        int64_t value = relax(search, search->messages);
        double slack = tolerance * fabs((double)value);
        idle = (double)(value - highest) > slack ? 0 : idle + 1;
        if (value > highest) {
            highest = value;
            market_trust(market);
        }
        int64_t bound = ceil_divide(value, model->scale);
        branch->bound = bound > model->dearest ? SOLVER_FORBIDDEN : larger(branch->bound, bound);
        take_guess(search, value < BARRED ? search->budget->spent - start : 0);
        reprice(search);
        round_blend(search);
        bool converged = market->offer_count && !market->capped && market->promise - (double)highest <= slack;
        if (converged || search_is_settled(search, branch->bound) || budget_reached(search->budget, until)) {
            return converged;
        }
    }
    return false;
}
