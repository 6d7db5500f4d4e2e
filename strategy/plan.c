#include "strategy/plan.h"

#include "core/integer.h"
#include "parallel/partition.h"
#include "strategy/annotations.h"
#include "strategy/cost.h"
#include "strategy/follow.h"
#include "strategy/propagate.h"
#include "strategy/saved.h"
#include "strategy/search/search.h"
#include "strategy/segments.h"
#include "strategy/zero.h"

#include <inttypes.h>

enum {
    MEBIBYTE = 1 << 20,
    ADVICE_NODES = 400000, /* Other rank counts are tried until this many nodes have been planned, */
    ADVICE_TRIES = 4,      /* but at least this often. */
};

/* Starts the contest's strategy over, with only what the job says. */
static bool annotate(const Contest *contest, Error *error) {
    Strategy *strategy = contest->strategy;
    const Parallelism *parallelism = strategy->parallelism;
    Arena scratch = {0};
    strategy_clear(strategy, &contest->cluster);
    shards_match(strategy->groups, strategy->group_count, parallelism, &scratch, error);
    for (int index = 0; index < strategy->group_count; index++) {
        if (strategy->groups[index].shard) {
            shard_apply(strategy, &strategy->groups[index], error);
        }
    }
    layouts_apply(strategy, layouts_match(strategy->assignment->graph, parallelism, &scratch, error), error);
    if (parallelism->saved) {
        strategy_restore(strategy, parallelism->saved, error);
    }
    recomputed_apply(strategy, &scratch, error);
    if (parallelism->recomputation == RECOMPUTE_SEGMENTS) {
        segments_repeat_all(strategy);
    }
    arena_release(&scratch);
    return !error_is_set(error);
}

/* Cuts the rest without a search. `plain` leaves the annotations' neighbours to the batch. */
static void complete(Strategy *strategy, bool plain, ZeroLevel usual_level) {
    if (!plain) {
        propagate_cuts(strategy);
    }
    propagate_batch(strategy, plain);
    propagate_to_sources(strategy, !plain);
    zero_spread_all(strategy, strategy->parallelism->zero == ZERO_UNSET
                                  ? usual_level
                                  : (ZeroLevel)strategy->parallelism->zero);
}

/* Fills in the plan's figures. Returns a limit under which a plan would be found, if none fitted. */
static int64_t compete(Contest *contest, Plan *plan, Error *error) {
    Strategy *strategy = contest->strategy;
    const Parallelism *parallelism = strategy->parallelism;
    SearchResult found = {.least_bytes = INT64_MAX};
    plan->searched = parallelism->mode == MODE_AUTO_PARALLEL && !parallelism->saved;
    if (!annotate(contest, error) ||
        (plan->searched && !(search_strategy(contest, &found, error) && annotate(contest, error)))) {
        return 0;
    }
    complete(strategy, plan->searched || parallelism->mode == MODE_DATA_PARALLEL, ZERO_NOTHING);
    plan->data_parallel = contest_enter(contest);
    plan->optimality_gap = found.gap;
    if (!plan->searched || contest_is_won(contest) || !annotate(contest, error)) {
        return plan->data_parallel.peak_bytes;
    }
    if (parallelism->recomputation == RECOMPUTE_UNSET) {
        segments_repeat_all(strategy);
    }
    complete(strategy, true, ZERO_WEIGHTS);
    return smaller(contest_enter(contest).peak_bytes,
                   smaller(found.least_bytes, plan->data_parallel.peak_bytes));
}

static bool fits_on(const Contest *original, int ranks) {
    Contest contest = {
        .strategy = original->strategy, .cluster = original->cluster, .limit = original->limit};
    Error error = {0};
    contest.cluster.ranks = ranks;
    compete(&contest, &(Plan){0}, &error);
    arena_release(&contest.arena);
    return !error_is_set(&error) && contest_is_won(&contest);
}

/* The least rank count that was found to fit, or 0. Annotations are only sure to hold for multiples of their
 * count. */
static int least_ranks(const Contest *contest, int64_t least_bytes) {
    const Parallelism *parallelism = contest->strategy->parallelism;
    const int step = parallelism->shards.count || parallelism->mesh.count ? contest->cluster.ranks : 1;
    const int64_t fixed = contest->estimate.overhead;
    int tries =
        (int)larger(ADVICE_NODES / (contest->strategy->assignment->graph->nodes.count + 1), ADVICE_TRIES);
    int failing = contest->cluster.ranks;
    int fitting = 0;
    int64_t next = 2 * (int64_t)failing;
    while (fixed < contest->limit && next < MAX_RANKS &&
           (double)next * (double)(contest->limit - fixed) <
               (double)failing * (double)(least_bytes - fixed)) {
        next *= 2;
    }
    for (; tries > 0 && fixed < contest->limit && !parallelism->saved && next > failing && next <= MAX_RANKS;
         tries--) {
        *(fits_on(contest, (int)next) ? &fitting : &failing) = (int)next;
        next = fitting ? (failing + fitting) / 2 / step * step : 2 * (int64_t)failing;
    }
    return fitting;
}

static void refuse_limit(const Contest *contest, int64_t least_bytes, Error *error) {
    const Parallelism *parallelism = contest->strategy->parallelism;
    Arena *arena = contest->strategy->assignment->graph->arena;
    const int ranks = least_ranks(contest, least_bytes);
    error_set(error, STATUS_BAD_INPUT,
              "%s: %s in %.0fMiB a rank%s; it takes at least %" PRId64 "MiB on %d rank%s, %s",
              parallelism->memory_place,
              parallelism->mode == MODE_AUTO_PARALLEL && !parallelism->saved ? "no plan fits"
                                                                             : "the plan does not fit",
              (double)contest->limit / MEBIBYTE,
              parallelism->memory_is_given ? "" : ", its share of a node's memory",
              ceil_divide(least_bytes, MEBIBYTE), contest->cluster.ranks,
              contest->cluster.ranks == 1 ? "" : "s",
              ranks ? arena_format(arena, "or at least %d ranks with this memory", ranks)
                    : "and no rank count was found that fits this memory");
}

static void release_arena(void *arena) {
    arena_release(arena);
}

static Plan *plan_beside(const Plan *companion, Strategy *strategy, Plan *plan) {
    Arena scratch = {0};
    strategy_restore(strategy, strategy_save(companion->strategy, &scratch), NULL);
    arena_release(&scratch);
    complete(strategy, false, ZERO_NOTHING);
    follow_all(strategy);
    plan->strategy = strategy;
    plan->sharded = partition(strategy->assignment, plan->graph->arena);
    return plan;
}

Plan *plan_create(const PlanRequest *request, Error *error) {
    Arena *arena = request->graph->arena;
    Strategy *strategy = strategy_create(request);
    Plan *plan = ARENA_NEW(arena, Plan);
    *plan = (Plan){.graph = request->graph,
                   .parallelism = request->parallelism,
                   .cluster = cluster_with_defaults(&request->cluster)};
    if (graph_failed(request->graph) || request->companion) {
        return graph_failed(request->graph) ? NULL : plan_beside(request->companion, strategy, plan);
    }
    Contest *contest = arena_copy(
        arena,
        &(Contest){.strategy = strategy, .cluster = plan->cluster, .limit = request->parallelism->memory},
        sizeof *contest);
    arena_defer(arena, release_arena, &contest->arena);
    const int64_t least_bytes = compete(contest, plan, error);
    if (!error_is_set(error) && !contest_is_won(contest)) {
        refuse_limit(contest, least_bytes, error);
    }
    plan->strategy = &contest->winner;
    plan->sharded = contest->sharded;
    plan->estimate = contest->estimate;
    return error_is_set(error) ? NULL : plan;
}
