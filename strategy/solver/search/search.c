#include "strategy/solver/search/search.h"

#include <limits.h>

enum {
    FEWEST_BRANCHES = 300,   /* If the budget cannot pay for this many, branching gets none of it. */
    MOST_BRANCHES = 1 << 22, /* Bounds their memory. */
    ROUNDS = 16,             /* No round of local search takes more than this part of the budget. */
};

/* One round of local search first frees memory that earns little, and then spends it on the best uses first.
 */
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
    for (int stage = 0; stage < COUNT_OF(THRIFTS); stage++) {
        int64_t until = search->budget->spent + work / COUNT_OF(THRIFTS);
        improver_borrow(search->improver, search->guess, THRIFTS[stage]);
        if (stage > 1 && walker->best_cost < BARRED) {
            improver_borrow(search->improver, walker->best, THRIFTS[stage]);
        }
        while (goes_on(search, until)) {
            improver_step(search->improver, THRIFTS[stage]);
        }
    }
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
                       .closed = SOLVER_FORBIDDEN};
    search->messages = messages_create(arena, search->eliminator);
    search->improver = improver_create(arena, search->eliminator, search->walker, &search->prices);
    for (int site = 0; site < model->site_count; site++) {
        search->all_sites[site] = site;
        search->banned[site] = ARENA_ARRAY(arena, bool, model->sites[site].count);
    }
    return search;
}

Finding search_model(Arena *arena, const Model *model, Budget *budget, int64_t patience) {
    Search *search = search_create(arena, model, budget);
    const Walker *walker = search->walker;
    int64_t start = budget->spent;
    int64_t left = budget->options->work - start;
    search->until = patience;
    Branch root = {.bound = model->constant / model->scale};
    search_ascend(search, &root, 1, start);
    int64_t one_price = budget->spent - start + 1;
    if (walker->best_cost == BARRED && !search_is_settled(search, root.bound)) {
        search_economise(search);
    }
    if (!search_is_settled(search, root.bound) && !budget_reached(budget, patience)) {
        search_ascend(search, &root, INT_MAX, start + left / 3);
    }
    search_open(search, root);
    bool branching = left / one_price >= FEWEST_BRANCHES;
    int64_t work = 2 * one_price;
    for (int round = 0; model->site_count && goes_on(search, INT64_MAX); round++) {
        improve(search, round % 2 || walker->best_cost == BARRED ? search->guess : walker->best, work);
        int64_t until = budget->spent + work;
        while (branching && search->branches.count < MOST_BRANCHES && goes_on(search, until)) {
            search_branch(search);
        }
        work = larger(work, smaller(2 * work, left / ROUNDS));
    }
    return (Finding){.choices = walker->best_cost < BARRED ? walker->best : NULL,
                     .bound = proven_bound(search)};
}
