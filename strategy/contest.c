#include "strategy/contest.h"

#include "parallel/partition.h"
#include "strategy/follow.h"

static Strategy snapshot(const Strategy *strategy, Arena *arena) {
    const Graph *graph = strategy->assignment->graph;
    Strategy copy = *strategy;
    Assignment *assignment = copy.assignment = arena_copy(arena, strategy->assignment, sizeof *assignment);
    assignment->nodes = arena_copy(arena, assignment->nodes, graph->nodes.count * sizeof *assignment->nodes);
    assignment->pinned =
        arena_copy(arena, assignment->pinned, graph->values.count * sizeof *assignment->pinned);
    copy.reasons = arena_copy(arena, copy.reasons, graph->nodes.count * sizeof *copy.reasons);
    copy.updates = arena_copy(arena, copy.updates, graph->values.count * sizeof *copy.updates);
    return copy;
}

bool contest_fits(const Contest *contest, const Estimate *estimate) {
    return !contest->limit || estimate->peak_bytes <= contest->limit;
}

bool contest_is_won(const Contest *contest) {
    return contest->sharded && contest_fits(contest, &contest->estimate);
}

Estimate contest_enter(Contest *contest) {
    Arena arena = {0};
    follow_all(contest->strategy);
    Sharded *sharded = partition(contest->strategy->assignment, &arena);
    const Estimate estimate = estimate_step(sharded, &contest->cluster);
    const bool faster = contest_fits(contest, &estimate) &&
                        estimate_seconds(&estimate) < estimate_seconds(&contest->estimate);
    if (contest_is_won(contest) ? !faster
                                : contest->sharded && estimate.peak_bytes >= contest->estimate.peak_bytes) {
        arena_release(&arena);
        return estimate;
    }
    arena_release(&contest->arena);
    contest->arena = arena;
    contest->sharded = sharded;
    contest->sharded->graph->arena = NULL; /* It is finished, and its arena has moved. */
    contest->estimate = estimate;
    contest->winner = snapshot(contest->strategy, &contest->arena);
    return estimate;
}
