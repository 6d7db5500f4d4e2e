/* The cost model: how long kernels and moves take on a cluster. */
#ifndef WEFT_STRATEGY_COST_H
#define WEFT_STRATEGY_COST_H

#include "parallel/node_cuts.h"
#include "strategy/cluster.h"

/* With a default for each zero. The functions below need such a cluster. */
Cluster cluster_with_defaults(const Cluster *cluster);

typedef struct {
    double flops;
    double bytes;       /* Read and written. */
    double fresh_bytes; /* Those of them that were in use a moment ago. */
    double footprint;   /* What the rank goes through before it needs the others again. */
    double lookups;     /* Rows that it looks up in a table. */
    bool heavy;         /* Its arithmetic is a matrix product's. */
} Work;

double cost_of_work(const Cluster *cluster, const Work *work);

/* How many indices a node goes through in these blocks of its operands, if it looks up rows. */
double cost_lookups(const Node *node, const int64_t *operand_elements);

/* A guess at a node's share of a program, before there is one. */
double cost_of_node(const Cluster *cluster, LayoutPool *pool, const Node *node, const NodeCuts *cuts,
                    double footprint);

/* The same cluster in virtual ranks, of which only one micro-batch's share the network at a time. */
Cluster cluster_for_microbatches(const Cluster *cluster, int microbatches);

typedef struct {
    double busy;    /* Seconds in which the rank itself copies, or waits for its own node. */
    double network; /* Seconds on the network, which computing can hide. */
} MoveCost;

/* Of one step of a move, for the rank that receives most. It looks at a few ranks only. */
MoveCost cost_of_move_step(const Cluster *cluster, const Layout *from, const Layout *to, int element_size);

#endif
