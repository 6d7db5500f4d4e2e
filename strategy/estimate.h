/* What the cost model says of a sharded graph, from the very program that a rank would run. */
#ifndef WEFT_STRATEGY_ESTIMATE_H
#define WEFT_STRATEGY_ESTIMATE_H

#include "parallel/program/program.h"
#include "strategy/cluster.h"

typedef struct {
    int rank; /* The fullest of those that were looked at. */
    ProgramMemory memory;
    int64_t staging;  /* The channels' slots. */
    int64_t overhead; /* Libraries, and the plan itself. */
    int64_t peak_bytes;
    double compute_seconds;
    double communication_seconds; /* What computing does not hide. */
} Estimate;

/* The cluster has its defaults. */
Estimate estimate_step(const Sharded *sharded, const Cluster *cluster);

/* What a rank holds beside its program's tensors, for a sharded graph of this many nodes. */
int64_t estimate_fixed_bytes(const Cluster *cluster, int node_count);

/* The seconds that each task of a rank's program is expected to take, waiting included. */
double *estimate_tasks(const Sharded *sharded, const Program *program, const Cluster *cluster, Arena *arena);

static inline double estimate_seconds(const Estimate *estimate) {
    return estimate->compute_seconds + estimate->communication_seconds;
}

#endif
