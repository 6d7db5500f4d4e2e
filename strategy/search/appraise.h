/* What a candidate costs a unit in time and memory, and in which layouts the unit then meets the others. */
#ifndef WEFT_STRATEGY_SEARCH_APPRAISE_H
#define WEFT_STRATEGY_SEARCH_APPRAISE_H

#include "strategy/cost/cost.h"
#include "strategy/search/candidates.h"

/* For how long memory is held, on the timeline of the backward pass. */
typedef enum {
    HELD_ALWAYS,
    HELD_CHECKPOINT, /* Until the unit's backward pass. */
    HELD_SAVED,      /* The same, or only during its segment's if that is computed again. */
    HELD_GRADIENT,   /* From the unit's backward pass on. */
    HELD_BRIEFLY,
    HELD_COUNT
} Held;

typedef struct {
    Candidate candidate;
    double seconds;
    double forward_seconds; /* What computing it again adds. */
    int64_t bytes[HELD_COUNT];
    const Layout **made;   /* For each of the unit's results. */
    const Layout **wanted; /* For each of its reads, or NULL if the reader does not run. */
} Appraisal;

typedef struct {
    const Units *units;
    const Cluster *cluster;
    double footprint; /* About how many bytes a rank goes through in a step. */
    Table moves;
} Appraiser;

Appraiser appraiser_create(const Units *units, const Cluster *cluster, Arena *arena);

/* Leaves the unit cut as the candidate says. */
Appraisal appraise(Appraiser *appraiser, const Unit *unit, const Mesh *mesh, const Candidate *candidate,
                   Arena *arena);

/* Of all steps of a move. The layouts may be of different shapes. */
MoveCost appraise_move(Appraiser *appraiser, const Layout *from, const Layout *to, DType dtype);

#endif
