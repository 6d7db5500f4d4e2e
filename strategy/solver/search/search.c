#include "strategy/solver/search/search.h"

#include <limits.h>

enum {
    FEWEST_BRANCHES = 300,   /* If the budget cannot pay for this many, branching gets none of it. */
    MOST_BRANCHES = 1 << 22, /* Bounds their memory. */
    FEWEST_PRICES = 64,      /* That the budget should pay for. */
    FIRST_PRICING = 3,       /* The first pricing takes this part of the budget at most. */
    ROUNDS = 24,             /* No round of local search takes more than this part of the budget. */
};

/* A round of local search frees memory that earns little, and then spends it on the best uses first. */
static const double THRIFTS[] = {1.25, 1, 1, 0.75, 0.5, 0.25, 0, 0};

bool search_is_settled(const Search *search, int64_t bound) {
    if (bound >= search->cutoff) {
        return true;
    }
    int64_t cost = search->walker->best_cost / search->model->scale;
    return search->walker->best_cost < BARRED &&
           (double)(cost - bound) <= search->budget->options->gap * (double)cost;
}

static int64_t proven_bound(const Search *search) {
    int64_t bound = search->open.count ? smaller(search->closed, search->open.items[0].key) : search->closed;
    bound = larger(bound, search->root.bound);
    int64_t best = search->walker->best_cost;
    return best < BARRED ? smaller(bound, best / search->model->scale) : bound;
}

static bool goes_on(Search *search, int64_t until) {
    if (search->walker->best_cost < BARRED) {
        search->until = search->budget->options->work;
    }
    return search->open.count && !search_is_settled(search, proven_bound(search)) &&
           !budget_reached(search->budget, smaller(until, search->until));
}

static void improve(Search *search, const int *start, int64_t work) {
    Walker *walker = search->walker;
    walker_go_to(walker, start);
    market_quote(search->market, 1, &search->prices);
    for (int stage = 0; stage < COUNT_OF(THRIFTS); stage++) {
        int64_t until = search->budget->spent + work / COUNT_OF(THRIFTS);
        const Market *market = search->market;
        for (int offer = 0; offer < market->offer_count && goes_on(search, until); offer++) {
            if (market->offers[offer].weight > 0) {
                improver_borrow(search->improver, market->offers[offer].choices, THRIFTS[stage]);
            }
        }
        if (stage > 1 && walker->best_cost < BARRED) {
            improver_borrow(search->improver, walker->best, THRIFTS[stage]);
        }
        while (goes_on(search, until)) {
            improver_step(search->improver, THRIFTS[stage], work / COUNT_OF(THRIFTS));
        }
        if (!walker->conflicts && stage % 2) {
            market_add(search->market, walker->choices, walker->cost);
        }
    }
}

/* Elimination may take as long as passing messages would in its place, or a small part of the budget. */
static int64_t elimination_allowance(const Model *model, const Budget *budget) {
    int64_t entries = 0;
    for (const Site *site = model->sites; site < model->sites + model->site_count; site++) {
        for (int arc = 0; arc < site->arc_count; arc++) {
            entries += matrix_size(site->arcs[arc].matrix) + WORK_PER_LOOKUP;
        }
    }
    return larger(entries * MOST_ROUNDS / ENTRIES_PER_WORK, budget->options->work / FEWEST_PRICES);
}

static Search *search_create(Arena *arena, const Model *model, Budget *budget) {
    Search *search = ARENA_NEW(arena, Search);
    int64_t cutoff = model->dearest ? budget->options->cutoff : 0;
    *search = (Search){.arena = arena,
                       .model = model,
                       .budget = budget,
                       .cutoff = cutoff > 0 ? smaller(cutoff, SOLVER_FORBIDDEN) : SOLVER_FORBIDDEN,
                       .eliminator = eliminator_create(arena, model, budget),
                       .market = market_create(arena, model, budget),
                       .walker = walker_create(arena, model, budget),
                       .prices = prices_create(arena, model),
                       .all_sites = ARENA_ARRAY(arena, int, model->site_count),
                       .guess = ARENA_ARRAY(arena, int, model->site_count),
                       .banned = ARENA_ARRAY(arena, bool *, model->site_count),
                       .root = {.bound = model->constant / model->scale},
                       .closed = SOLVER_FORBIDDEN};
    search->messages = messages_create(arena, search->eliminator);
    search->improver = improver_create(arena, search->eliminator, search->walker, &search->prices);
    for (int site = 0; site < model->site_count; site++) {
        search->all_sites[site] = site;
        search->banned[site] = ARENA_ARRAY(arena, bool, model->sites[site].count);
    }
    eliminator_ration(search->eliminator, search->all_sites, search->guess,
                      elimination_allowance(model, budget));
    return search;
}

/* Rounds start in turn from the best answer, and from a new one that the prices suggest. */
static const int *starting_point(Search *search, int round) {
    const Offer *heaviest = market_heaviest(search->market, NULL);
    if (round % 2 == 0 && search->walker->best_cost < BARRED) {
        return search->walker->best;
    }
    return heaviest && round % 4 == 1 ? heaviest->choices : search->guess;
}

/* Gives pricing, local search and branching turns that grow longer. */
static void take_turns(Search *search, int64_t one_price, bool priced) {
    Budget *budget = search->budget;
    int64_t left = budget->options->work - budget->spent;
    bool branching = left / one_price >= FEWEST_BRANCHES;
    int64_t work = 2 * one_price;
    for (int round = 0; goes_on(search, INT64_MAX); round++) {
        improve(search, starting_point(search, round), work);
        int64_t until = budget->spent + work;
        if (!(priced && branching) && goes_on(search, until) && search_enter(search, &search->root)) {
            priced = search_ascend(search, &search->root, INT_MAX, smaller(until, search->until));
        }
        until = budget->spent + work;
        while (branching && search->branches.count < MOST_BRANCHES && goes_on(search, until)) {
            search_branch(search);
        }
        work = larger(work, smaller(2 * work, left / ROUNDS));
    }
}

Finding search_model(Arena *arena, const Model *model, Budget *budget, int64_t patience) {
    int64_t start = budget->spent;
    Search *search = search_create(arena, model, budget);
    const Walker *walker = search->walker;
    Branch *root = &search->root;
    search->until = patience;
    bool priced = search_ascend(search, root, INT_MAX, start + (patience - start) / FIRST_PRICING);
    int64_t one_price = (budget->spent - start) / search->relaxations + 1;
    if (walker->best_cost == BARRED && !search_is_settled(search, root->bound)) {
        search_economise(search);
    }
    search_open(search, *root);
    if (model->site_count) {
        take_turns(search, one_price, priced);
    }
    return (Finding){.choices = walker->best_cost < BARRED ? walker->best : NULL,
                     .bound = proven_bound(search)};
}
