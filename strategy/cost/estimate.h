/* What the cost model says of a sharded graph, from the very program that a rank would run. */
#ifndef WEFT_STRATEGY_ESTIMATE_H
#define WEFT_STRATEGY_ESTIMATE_H

#include "parallel/pipeline/pipeline.h"
#include "parallel/program/program.h"
#include "strategy/cluster.h"

typedef struct {
    double seconds; /* Busy. With micro-batches, only in their loop. */
    int64_t peak_bytes;
} StageEstimate;

typedef struct {
    int rank; /* The fullest of those that were looked at. */
    ProgramMemory memory;
    int64_t staging;  /* The channels' slots. */
    int64_t overhead; /* Libraries, and the plan itself. */
    int64_t peak_bytes;
    double compute_seconds;
    double communication_seconds; /* What computing does not hide. */
    double bubble_seconds;        /* In which the busiest stage waits for the others. */
    const StageEstimate *stages;
} Estimate;

/* The cluster has its defaults. */
Estimate estimate_step(const Sharded *sharded, const Stages *stages, const Cluster *cluster, Arena *arena);

Estimate estimate_rank(const Sharded *sharded, const Cluster *cluster, int rank);

/* Also gives the pipeline its schedule, which depends on the times. */
bool estimate_pipeline(Pipeline *pipeline, const Cluster *cluster, Estimate *estimate, Arena *arena,
                       Error *error);

/* With what a rank holds beside those tensors, for a sharded graph of this many nodes, and without times. */
Estimate estimate_of_memory(const Cluster *cluster, const ProgramMemory *memory, int64_t node_count);

/* The seconds that each task of a rank's program is expected to take, waiting included. */
double *estimate_tasks(const Program *program, const Cluster *cluster, Arena *arena);

static inline double estimate_seconds(const Estimate *estimate) {
    return estimate->compute_seconds + estimate->communication_seconds + estimate->bubble_seconds;
}

#endif
