/* The search over a model. Pricing memory gives bounds and good guesses, local search makes them fit, and
 * branching closes what gap is left. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_SEARCH_H
#define WEFT_STRATEGY_SOLVER_SEARCH_SEARCH_H

#include "strategy/solver/search/improve.h"
#include "strategy/solver/search/market.h"
#include "strategy/solver/search/messages.h"

/* The choices that are left once `banned` is taken from the parent's. The root has no parent and bans
 * nothing. */
typedef struct Branch {
    const struct Branch *parent;
    int site;
    const bool *banned;
    int64_t bound; /* In the problem's units. */
} Branch;

typedef struct {
    Arena *arena;
    const Model *model;
    Budget *budget;
    int64_t until; /* When to stop, in work. */
    int64_t cutoff;
    Eliminator *eliminator;
    Messages *messages;
    Market *market;
    Walker *walker;
    Improver *improver;
    Prices prices;
    int *all_sites;
    int *guess;    /* The best choices at the last prices. */
    bool **banned; /* For each site and choice, in the present branch. */
    LIST(Branch *) branches;
    int64_t relaxations;
    Branch root;
    Heap open;      /* Of branches, by bound. */
    int64_t closed; /* The least bound of a branch that was given up. */
} Search;

typedef struct {
    const int *choices; /* For each site. NULL if nothing was found that fits. */
    int64_t bound;      /* In the problem's units. */
} Finding;

/* The search gives up at `patience`, in work, if nothing fits by then. */
Finding search_model(Arena *arena, const Model *model, Budget *budget, int64_t patience);

/* Whether nothing with this bound is worth finding. */
bool search_is_settled(const Search *search, int64_t bound);

/* Raises the present branch's bound by trying up to `tries` prices, and records the answers met on the way.
 * True if no prices can raise it further. */
bool search_ascend(Search *search, Branch *branch, int tries, int64_t until);

/* Tries a high price at every moment, which is the quickest way to something that fits. */
void search_economise(Search *search);

/* Takes the open branch with the least bound, and closes it or splits it. */
void search_branch(Search *search);

/* Makes the branch the present one. False if it cannot fit. */
bool search_enter(Search *search, const Branch *branch);

void search_open(Search *search, Branch branch);

#endif
