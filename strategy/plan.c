#include "strategy/plan.h"

#include "core/integer.h"
#include "strategy/compete.h"
#include "strategy/cost/cost.h"
#include "strategy/refusal.h"
#include "strategy/saved.h"

static void destroy_arena(void *arena) {
    arena_destroy(arena);
}

static bool enter_beside(Contest *contest, const Plan *companion, Staging staging, Error *error) {
    Arena scratch = {0};
    strategy_clear(contest->strategy, &contest->cluster, staging);
    strategy_restore(contest->strategy, strategy_save(companion->strategy, &scratch), NULL);
    arena_release(&scratch);
    strategy_complete(contest->strategy, false, ZERO_NOTHING);
    return contest_enter(contest, 1, &(Estimate){0}, error);
}

/* In the companion's micro-batches, unless this graph mixes its samples. */
static void plan_beside(Contest *contest, const Plan *companion, Error *error) {
    Staging staging = companion->strategy->staging;
    if (!enter_beside(contest, companion, staging, error) && staging.microbatches > 1) {
        error_clear(error);
        staging.microbatches = 1;
        enter_beside(contest, companion, staging, error);
    }
}

Plan *plan_create(const PlanRequest *request, Error *error) {
    Arena *arena = request->graph->arena;
    Strategy *strategy = strategy_create(request);
    if (graph_failed(request->graph)) {
        return NULL;
    }
    Contest contest = {.strategy = strategy,
                       .cluster = cluster_with_defaults(&request->cluster),
                       .limit = request->parallelism->memory};
    Outcome outcome = {0};
    if (request->companion) {
        plan_beside(&contest, request->companion, error);
    } else if (compete(&contest, &outcome, error) && !contest_is_won(&contest)) {
        refuse_limit(&contest, outcome.least_bytes, error);
    }
    arena_defer(arena, destroy_arena, contest.arena);
    Plan *plan = arena_copy(arena, &contest.winner, sizeof *plan);
    plan->graph = request->graph;
    plan->parallelism = request->parallelism;
    plan->cluster = contest.cluster;
    plan->searched = outcome.searched;
    plan->data_parallel = outcome.data_parallel;
    return error_is_set(error) ? NULL : plan;
}

/* The two steps take turns in one arena. */
static int64_t arena_excess(const Plan *plan, const Plan *evaluation) {
    const ProgramMemory *own = &plan->estimate.memory;
    const ProgramMemory *other = &evaluation->estimate.memory;
    return larger(other->activations + other->scratch - own->activations - own->scratch, 0);
}

static int64_t output_bytes(const Plan *plan) {
    const Sharded *sharded =
        plan->pipeline ? plan->pipeline->segments[pipeline_after(plan->pipeline)].sharded : plan->sharded;
    int64_t bytes = 0;
    for (int index = 0; index < sharded->graph->outputs.count; index++) {
        const Value *value = sharded->graph->outputs.items[index].value;
        bytes += value->shape.rank ? layout_largest_bytes(sharded_layout(sharded, value), value) : 0;
    }
    return bytes;
}

bool plan_count_evaluation(Plan *plan, const Plan *evaluation, int64_t batches) {
    int64_t *counted = &plan->cluster.residents.evaluation_bytes;
    const int64_t more = arena_excess(plan, evaluation) + output_bytes(evaluation) * batches - *counted;
    *counted += more;
    plan->estimate.memory.activations += more;
    plan->estimate.peak_bytes += more;
    return !plan->parallelism->memory || plan->estimate.peak_bytes <= plan->parallelism->memory;
}
