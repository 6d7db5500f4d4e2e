/* Variables joined by matrices, in a form that is cheap to rewire. */
#ifndef WEFT_STRATEGY_SOLVER_COSTS_NETWORK_H
#define WEFT_STRATEGY_SOLVER_COSTS_NETWORK_H

#include "strategy/solver/costs/matrix.h"

/* An edge, as one of its ends sees it. */
typedef struct Link {
    int to;
    Matrix *matrix; /* NULL if only the twin has it so far. Read it through link_matrix. */
    struct Link *twin;
    struct Link *next;
    struct Link *previous;
} Link;

typedef struct {
    int count;
    int degree;
    int64_t *costs;
    Link *links; /* At most one to each other vertex. */
} Vertex;

typedef struct {
    Arena *arena;
    Algebra *algebra;
    Vertex *vertices;
    Link *spare;
} Network;

/* Adds the matrix, whose rows are the choices of `from`, to the edge between two different vertices. */
void network_join(Network *network, int from, int to, Matrix *matrix);

/* Removes an edge. Its links stay readable until the next join. */
void network_cut(Network *network, Link *link);

/* Removes a vertex's edges as if it had this choice. Its neighbours pay up to `ceiling` for each. */
void network_anchor(Network *network, int vertex, int choice, int64_t ceiling);

/* Its rows are the choices of the link's owner. */
Matrix *link_matrix(Network *network, Link *link);

#endif
