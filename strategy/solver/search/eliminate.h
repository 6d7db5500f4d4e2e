/* Minimises cost over some sites, without regard to the limit. A site with at most two neighbours is
 * eliminated exactly, which keeps all tables pairwise. The sites that then remain are the core. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_ELIMINATE_H
#define WEFT_STRATEGY_SOLVER_SEARCH_ELIMINATE_H

#include "strategy/solver/costs/heap.h"
#include "strategy/solver/costs/network.h"
#include "strategy/solver/model/model.h"

/* What a forbidden pair costs where some may be unavoidable, so that fewer of them count as better. */
#define CONFLICT_COST (BARRED / 64)

/* What is needed to choose for a site, once its neighbours at the time have chosen. */
typedef struct {
    int site;
    int degree;
    Arc arcs[2];
} Elimination;

typedef struct {
    const Model *model;
    Budget *budget;
    Network network;
    int *sites; /* Those that are loaded. */
    int site_count;
    bool *open;  /* For each site: it is loaded, and neither eliminated nor anchored. */
    int *depths; /* For each site: how many eliminations in a row have led to its edges. */
    Heap ready;
    Heap anchors;
    LIST(Elimination) steps;
    int64_t largest_bridge; /* Entries visited to eliminate one site. */
    int64_t *scratch;
    int64_t cost; /* Of what has been eliminated. */
} Eliminator;

Eliminator *eliminator_create(Arena *arena, const Model *model, Budget *budget);

/* Keeps wide sites in the core from now on, as far as it takes to reduce all sites within this much work. */
void eliminator_ration(Eliminator *eliminator, const int *all_sites, const int *choices, int64_t work);

/* Starts on these sites, while all others keep their choices. The caller may then add to their costs. */
void eliminator_load(Eliminator *eliminator, const int *sites, int count, const int *choices);

/* Eliminates all but the core, which depends only on which sites were loaded. */
void eliminator_reduce(Eliminator *eliminator);

/* Anchors random sites of the core at their given choices until the rest can be eliminated, and gives that
 * rest its best choices. Among equals, the given choice stays. */
void eliminator_finish(Eliminator *eliminator, int *choices);

#endif
