#include "strategy/annotations/annotations.h"
#include "strategy/cuts/segments.h"
#include "strategy/saved.h"

bool strategy_annotate(Strategy *strategy, const Cluster *cluster, Staging staging, Error *error) {
    const Parallelism *parallelism = strategy->parallelism;
    Arena scratch = {0};
    strategy_clear(strategy, cluster, staging);
    shards_match(strategy->groups, strategy->group_count, parallelism, &scratch, error);
    for (int index = 0; index < strategy->group_count; index++) {
        if (strategy->groups[index].shard) {
            shard_apply(strategy, &strategy->groups[index], error);
        }
    }
    layouts_apply(strategy, layouts_match(strategy->assignment->graph, parallelism, &scratch, error), error);
    if (parallelism->saved) {
        strategy_restore(strategy, parallelism->saved, parallelism->borrows_saved ? NULL : error);
    }
    named_nodes_apply(strategy, &scratch, error);
    if (parallelism->recomputation == RECOMPUTE_SEGMENTS) {
        segments_repeat_all(strategy);
    }
    arena_release(&scratch);
    return !error_is_set(error);
}
