/* A full set of choices that changes one site at a time, and the best one that has fitted. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_WALK_H
#define WEFT_STRATEGY_SOLVER_SEARCH_WALK_H

#include "strategy/solver/model/model.h"

typedef struct {
    const Model *model;
    Budget *budget;
    int *choices;
    int64_t cost;  /* Without the conflicts. */
    int conflicts; /* Forbidden choices and pairs. */
    Profile profile;
    int *placed; /* The choices that the profile has, which catches up only when it is asked for. */
    bool *stale;
    int *stale_sites;
    int stale_count;
    int *best;
    int64_t best_cost; /* BARRED until something fits. */
} Walker;

Walker *walker_create(Arena *arena, const Model *model, Budget *budget);
void walker_set(Walker *walker, int site, int choice);
void walker_go_to(Walker *walker, const int *choices);

/* How far the peak is above the limit. Brings the profile up to date. */
int64_t walker_excess(Walker *walker);

/* Keeps the present choices if they fit and are the best so far. */
void walker_record(Walker *walker);

/* Goes to `choices` site by site, and records the best place on the way. When all layers of a model want to
 * change at one price, this finds how many of them can. */
void walker_cross_to(Walker *walker, const int *choices);

#endif
