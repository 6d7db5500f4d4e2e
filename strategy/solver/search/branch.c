#include "strategy/solver/search/search.h"

#include <math.h>
#include <string.h>

enum { PRICES_PER_BRANCH = 6 };

void search_open(Search *search, Branch branch) {
    /* Among equal bounds the newest goes first, which dives towards an answer. */
    heap_push(search->arena, &search->open, branch.bound, -search->branches.count);
    LIST_PUSH(search->arena, &search->branches, arena_copy(search->arena, &branch, sizeof branch));
}

static bool least_memory_fits(Search *search) {
    const Model *model = search->model;
    Arena scratch = {0};
    int64_t *levels = ARENA_ARRAY(&scratch, int64_t, model->moment_count + 1);
    for (int site = 0; site < model->site_count; site++) {
        for (const Usage *usage = model->sites[site].usages; usage; usage = usage->next) {
            int64_t least = INT64_MAX;
            for (int choice = 0; choice < model->sites[site].count && least; choice++) {
                least = search->banned[site][choice] ? least : smaller(least, usage->bytes[choice]);
            }
            levels_mark(levels, usage->period, least);
            search->budget->spent += WORK_PER_VISIT;
        }
    }
    levels_accumulate(levels, model->moment_count);
    bool fits = true;
    for (int moment = 0; moment < model->moment_count; moment++) {
        fits &= levels[moment] + model->base[moment] <= 0;
    }
    arena_release(&scratch);
    return fits;
}

bool search_enter(Search *search, const Branch *branch) {
    const Model *model = search->model;
    Market *market = search->market;
    for (int site = 0; site < model->site_count; site++) {
        memset(search->banned[site], 0, (size_t)model->sites[site].count);
    }
    for (; branch->parent; branch = branch->parent) {
        for (int choice = 0; choice < model->sites[branch->site].count; choice++) {
            search->banned[branch->site][choice] |= branch->banned[choice];
        }
        for (int offer = market->offer_count - 1; offer >= 0; offer--) {
            if (branch->banned[market->offers[offer].choices[branch->site]]) {
                market_remove(market, offer);
            }
        }
        search->budget->spent += WORK_PER_LOOKUP;
    }
    return least_memory_fits(search);
}

/* Looks for the site at which the blend's two main offers pay most differently, and parts its choices by what
 * they pay. Returns -1 if there is none. */
static int split_by_memory(const Search *search, bool *side) {
    const Offer *first = market_heaviest(search->market, NULL);
    const Offer *second = market_heaviest(search->market, first);
    int best = -1;
    double widest = 0;
    double threshold = 0;
    for (int site = 0; first && second && site < search->model->site_count; site++) {
        int a = first->choices[site];
        int b = second->choices[site];
        if (a != b && !search->banned[site][a] && !search->banned[site][b]) {
            double paid_a = prices_paid(&search->prices, site, a);
            double paid_b = prices_paid(&search->prices, site, b);
            if (fabs(paid_a - paid_b) > widest) {
                widest = fabs(paid_a - paid_b);
                threshold = fmax(paid_a, paid_b);
                best = site;
            }
        }
    }
    for (int choice = 0; best >= 0 && choice < search->model->sites[best].count; choice++) {
        side[choice] = prices_paid(&search->prices, best, choice) >= threshold;
    }
    return best;
}

/* How many choices the site has left. Sets `one` to the guess if that is left, or else to another. */
static int count_left(const Search *search, int site, int *one) {
    int count = 0;
    *one = search->guess[site];
    for (int choice = 0; choice < search->model->sites[site].count; choice++) {
        count += !search->banned[site][choice];
        *one = search->banned[site][*one] ? choice : *one;
    }
    return count;
}

/* Parts one choice from the rest, at the undecided site with most neighbours in the core. Returns -1 if all
 * are decided, and the guess is then their choices. */
static int split_by_degree(Search *search, bool *side) {
    int best = -1;
    for (int site = 0; site < search->model->site_count; site++) {
        if (count_left(search, site, &search->guess[site]) > 1 &&
            (best < 0 || messages_degree(search->messages, site) > messages_degree(search->messages, best))) {
            best = site;
        }
    }
    if (best >= 0) {
        side[search->guess[best]] = true;
    }
    return best;
}

static void split(Search *search, const Branch *branch) {
    Arena scratch = {0};
    bool *side = ARENA_ARRAY(&scratch, bool, search->model->widest);
    int site = split_by_memory(search, side);
    site = site < 0 ? split_by_degree(search, side) : site;
    if (site < 0) {
        walker_go_to(search->walker, search->guess);
        walker_record(search->walker);
    }
    for (int child = 0; site >= 0 && child < 2; child++) {
        bool *banned = ARENA_ARRAY(search->arena, bool, search->model->sites[site].count);
        for (int choice = 0; choice < search->model->sites[site].count; choice++) {
            banned[choice] = side[choice] != child;
        }
        search_open(search,
                    (Branch){.parent = branch, .site = site, .banned = banned, .bound = branch->bound});
    }
    arena_release(&scratch);
}

void search_branch(Search *search) {
    Branch *branch = search->branches.items[-heap_pop(&search->open).item];
    if (!search_enter(search, branch)) {
        return;
    }
    search_ascend(search, branch, PRICES_PER_BRANCH, search->until);
    if (search_is_settled(search, branch->bound)) {
        search->closed = smaller(search->closed, branch->bound);
    } else {
        split(search, branch);
    }
}
