/* A cluster as the planner sees it: plain data, the same on every rank. */
#ifndef WEFT_STRATEGY_CLUSTER_H
#define WEFT_STRATEGY_CLUSTER_H

#include <stdint.h>

typedef struct {
    int ranks;
    int ranks_per_node;
    int threads; /* Of each rank. */
} Cluster;

#endif
