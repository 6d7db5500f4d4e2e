#include "strategy/plan.h"

#include "parallel/partition.h"
#include "strategy/annotations.h"
#include "strategy/cost.h"
#include "strategy/follow.h"
#include "strategy/propagate.h"
#include "strategy/saved.h"
#include "strategy/zero.h"

static bool apply_annotations(Strategy *strategy, const PlanRequest *request, Error *error) {
    const Parallelism *parallelism = request->parallelism;
    Arena scratch = {0};
    if (request->companion) {
        strategy_restore(strategy, strategy_save(request->companion->strategy, &scratch), NULL);
    } else {
        shards_match(strategy->groups, strategy->group_count, parallelism, &scratch, error);
        for (int index = 0; index < strategy->group_count; index++) {
            if (strategy->groups[index].shard) {
                shard_apply(strategy, &strategy->groups[index], error);
            }
        }
        layouts_apply(strategy, layouts_match(request->graph, parallelism, &scratch, error), error);
        if (parallelism->saved) {
            strategy_restore(strategy, parallelism->saved, error);
        }
    }
    arena_release(&scratch);
    return !error_is_set(error);
}

static void propagate(Strategy *strategy) {
    const Parallelism *parallelism = strategy->parallelism;
    if (parallelism->mode != MODE_DATA_PARALLEL) {
        propagate_cuts(strategy);
    }
    propagate_batch(strategy);
    propagate_to_sources(strategy, parallelism->mode != MODE_DATA_PARALLEL);
    zero_spread_all(strategy, parallelism->zero == ZERO_UNSET ? ZERO_NOTHING : (ZeroLevel)parallelism->zero);
}

Plan *plan_create(const PlanRequest *request, Error *error) {
    Strategy *strategy = strategy_create(request);
    if (graph_failed(request->graph) || !apply_annotations(strategy, request, error)) {
        return NULL;
    }
    propagate(strategy);
    follow_all(strategy);
    Arena *arena = request->graph->arena;
    Plan *plan = ARENA_NEW(arena, Plan);
    *plan = (Plan){.graph = request->graph,
                   .parallelism = request->parallelism,
                   .cluster = cluster_with_defaults(&request->cluster),
                   .strategy = strategy,
                   .sharded = partition(strategy->assignment, arena)};
    return plan;
}
