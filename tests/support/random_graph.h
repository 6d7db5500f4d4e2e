/* Seeded random graphs on prime-sized shapes, and random ways to cut things. */
#ifndef WEFT_TESTS_SUPPORT_RANDOM_GRAPH_H
#define WEFT_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "parallel/node_cuts.h"
#include "tests/support/graphs.h"

/* A few user's nodes, named n0, n1 and so on, of every kind of primitive. Its variables store their elements.
 */
Graph *random_forward_graph(Dice *dice, DType dtype);

/* Adds every variable's gradient as an output, and a clipped step with momentum for each parameter. */
void add_training(Graph *graph);

/* Cuts for these extents, some strided, with the digits of a random factoring of the ranks. `left_over`,
 * unless it is NULL, gets some digits that they do not use. */
void random_cuts(Dice *dice, LayoutPool *pool, const Shape *extents, int ranks, const Cut **cuts,
                 Digits *left_over);

/* Any range among the ranks if `anywhere`, and else all of them. */
const Layout *random_layout(Dice *dice, LayoutPool *pool, const Shape *shape, int ranks, bool anywhere);

#endif
