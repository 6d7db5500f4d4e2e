#include "strategy/contest.h"

#include "parallel/partition.h"
#include "strategy/cuts/follow.h"
#include "strategy/stages/stages.h"

bool contest_fits(const Contest *contest, const Estimate *estimate) {
    return !contest->limit || estimate->peak_bytes <= contest->limit;
}

bool contest_is_won(const Contest *contest) {
    return contest->arena && contest_fits(contest, &contest->winner.estimate);
}

/* Whether anything is computed or gathered again. Putting off the weights' gradients would undo what that
 * saves. */
static bool saves_memory(const Strategy *strategy) {
    bool repeats = false;
    for (int place = 0; place < strategy->leaders.count; place++) {
        repeats |= strategy_choice(strategy, strategy->leaders.items[place])->repeated;
    }
    return repeats;
}

static bool realize(const Contest *contest, Plan *plan, Arena *arena, Error *error) {
    const Strategy *strategy = contest->strategy;
    const Staging *staging = &strategy->staging;
    follow_all(strategy);
    if (staging->stages > 1 && !stages_place(strategy, &contest->cluster, error)) {
        return false;
    }
    plan->sharded = partition(stages_assign(strategy, arena), arena);
    if (staging->microbatches == 1) {
        plan->estimate = estimate_step(plan->sharded, &strategy->stages, &contest->cluster, arena);
        return true;
    }
    const PipelineShape shape = {.stages = strategy->stages,
                                 .chunk_count = staging->stages * staging->interleave,
                                 .defers_weights = !saves_memory(strategy),
                                 .real_pool = strategy->assignment->pool};
    Pipeline *pipeline = pipeline_split(plan->sharded, &shape, arena, error);
    if (!pipeline || !estimate_pipeline(pipeline, &contest->cluster, &plan->estimate, arena, error)) {
        error_locate(error, "%s", strategy->parallelism->place);
        return false;
    }
    plan->pipeline = pipeline;
    plan->sharded = pipeline->lasting;
    return true;
}

static bool beats_winner(const Contest *contest, const Estimate *estimate) {
    const Estimate *best = &contest->winner.estimate;
    if (contest_is_won(contest)) {
        return contest_fits(contest, estimate) && estimate_seconds(estimate) < estimate_seconds(best);
    }
    return !contest->arena || estimate->peak_bytes < best->peak_bytes;
}

bool contest_enter(Contest *contest, double gap, Estimate *estimate, Error *error) {
    Arena *arena = arena_create();
    Plan plan = {.optimality_gap = gap};
    const bool realized = realize(contest, &plan, arena, error);
    const bool wins = realized && beats_winner(contest, &plan.estimate);
    *estimate = plan.estimate;
    estimate->stages = NULL;
    if (realized && contest_is_won(contest) &&
        contest_fits(contest, estimate)) { /* What beats a plan is as near the best. */
        Plan *better = wins ? &plan : &contest->winner;
        better->optimality_gap = gap < contest->winner.optimality_gap ? gap : contest->winner.optimality_gap;
    }
    if (wins) {
        const Strategy copy = strategy_copy(contest->strategy, arena);
        plan.strategy = arena_copy(arena, &copy, sizeof copy);
        contest->winner = plan;
    }
    arena_destroy(wins ? contest->arena : arena);
    contest->arena = wins ? arena : contest->arena;
    return realized;
}
