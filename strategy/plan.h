/* From a step's graph to its sharded graph: annotations, propagation or search, and the partitioner. */
#ifndef WEFT_STRATEGY_PLAN_H
#define WEFT_STRATEGY_PLAN_H

#include "parallel/sharded.h"
#include "strategy/cost/estimate.h"
#include "strategy/parallelism.h"

typedef struct Strategy Strategy;

typedef struct Plan {
    const Graph *graph;
    const Parallelism *parallelism;
    Cluster cluster;
    const Strategy *strategy;
    Sharded *sharded;         /* With a pipeline, only the variables that last. */
    const Pipeline *pipeline; /* NULL without micro-batches. */
    Estimate estimate;
    bool searched;
    Estimate data_parallel; /* If it was searched for: the same job in plain data parallelism. */
    double optimality_gap;  /* Proven, as a fraction of the plan's cost. */
} Plan;

typedef struct {
    Graph
        *graph; /* The whole step: forward, gradients and updates. It gains the composites' decompositions. */
    const Parallelism *parallelism;
    Cluster cluster;
    /* NULL, or the plan of another graph of the same model, such as training's for evaluation. Parameters and
     * buffers then keep their layouts, by name, and an annotation may match nothing. */
    const Plan *companion;
} PlanRequest;

/* Sets Origin.annotated. Call it on the forward graph, before any transform. */
void plan_mark_annotated(const Graph *graph, const Parallelism *parallelism);

/* The same request gives the same plan in every process. The plan lives in the graph's arena. */
Plan *plan_create(const PlanRequest *request, Error *error);

/* Sets the plan's `evaluation_bytes` and peak by the evaluation that was planned beside it, which keeps its
 * outputs of so many batches. False if the plan then passes its limit. */
bool plan_count_evaluation(Plan *plan, const Plan *evaluation, int64_t batches);

#endif
