/* The candidate set: which meshes are tried, and what a unit may do on one. */
#ifndef WEFT_STRATEGY_SEARCH_CANDIDATES_H
#define WEFT_STRATEGY_SEARCH_CANDIDATES_H

#include "strategy/cuts/zero.h"
#include "strategy/search/units.h"

enum { MAX_MESH_AXES = 3 };

typedef struct {
    int axis_count;
    Digit axes[MAX_MESH_AXES]; /* Most significant first. */
} Mesh;

typedef LIST(Mesh) Meshes;

/* Unless they are `factored`, there is one, with no more axes than the annotations need. */
Meshes meshes_for(const Units *units, const Cluster *cluster, bool factored, Arena *arena);

typedef struct {
    int8_t factors[MAX_MESH_AXES]; /* Which factor of the anchors each axis cuts, or NO_FACTOR. */
    bool strided; /* A merged factor is cut by whole samples, or else along its last dimension. */
    ZeroLevel level;
} Candidate;

typedef LIST(Candidate) Candidates;

/* `frugal` adds those that only save memory. */
Candidates candidates_for(const Units *units, const Unit *unit, const Mesh *mesh, bool frugal, Arena *arena);

/* Gives the unit's leaders their cuts, and its parameters their places. */
void candidate_apply(const Units *units, const Unit *unit, const Mesh *mesh, const Candidate *candidate);

/* The layout that a read wants, of the root if the views can say that, and else of the value that stopped
 * them. */
const Layout *read_wanted_layout(const Units *units, const Read *read);

#endif
