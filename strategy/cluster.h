/* A cluster as the planner sees it: plain data, the same on every rank. */
#ifndef WEFT_STRATEGY_CLUSTER_H
#define WEFT_STRATEGY_CLUSTER_H

#include <stdbool.h>
#include <stdint.h>

/* How far apart two ranks are. */
typedef enum { LEVEL_PACKAGE, LEVEL_NODE, LEVEL_NETWORK, LEVEL_COUNT } Level;

typedef struct {
    double latency;   /* Seconds. */
    double bandwidth; /* Bytes a second that a rank receives, or over the network a whole node. */
} Link;

/* What one core does while all are busy. A zero stands for the default. */
typedef struct {
    double flops;            /* In a large matrix product. */
    double vector_flops;     /* In elementwise work on cached data. */
    double cache_bandwidth;  /* Bytes a second, read and written together. */
    double memory_bandwidth; /* The same, past `cache_bytes`. */
    double cache_bytes;
    Link links[LEVEL_COUNT];
} Rates;

/* What takes a rank's memory beside the step that is being planned. */
typedef struct {
    bool launched;            /* MPI runs, even if there is one rank. */
    bool evaluates;           /* There is a forward pass too, with inputs of its own. */
    bool saves;               /* The parameters go to files. */
    int64_t data_bytes;       /* Of the samples' sources. */
    int64_t evaluation_bytes; /* What that pass takes beyond the step's own arena. */
} Residents;

typedef struct {
    int ranks;
    int ranks_per_node;
    int threads;           /* Of each rank. */
    int ranks_per_package; /* 0 if a node has one. */
    Rates rates;
    Residents residents;
} Cluster;

#endif
