/* How one node is divided among ranks: a cut for each factor of its rule. Layouts follow from it. */
#ifndef WEFT_PARALLEL_NODE_CUTS_H
#define WEFT_PARALLEL_NODE_CUTS_H

#include "core/graph.h"
#include "parallel/layouts/layout.h"

typedef struct {
    RankRange ranks;
    unsigned closed;                 /* Bit i: factor i is to stay as it is. */
    const Cut *factors[MAX_FACTORS]; /* NULL where there is no cut. */
} NodeCuts;

/* The digits that the cuts use, as a set. */
Digits node_cuts_digits(const NodeCuts *cuts, const Rule *rule);

/* Gives a factor that is open and uncut as much of `cut` as the other factors leave free. True if it took
 * any. */
bool node_cuts_offer(LayoutPool *pool, NodeCuts *cuts, const Rule *rule, int factor, const Cut *cut);

/* Offers the cuts of a tensor's layout to the factors onto which it maps. With `close`, those are then
 * closed. */
bool node_cuts_adopt(LayoutPool *pool, NodeCuts *cuts, const Rule *rule, const Mapping *mapping,
                     const Layout *layout, bool close);

/* What the kernel needs, halos included, and what it makes, which is partial over the cut factors that it
 * lacks. For a reshape these are only the nearest that its factors can say. */
const Layout *node_cuts_operand(LayoutPool *pool, const NodeCuts *cuts, const Node *node, int operand);
const Layout *node_cuts_result(LayoutPool *pool, const NodeCuts *cuts, const Node *node, int result);

/* Whether a composite must be spelled out to run with these cuts. */
bool node_cuts_decompose(const NodeCuts *cuts, const Node *node);

#endif
