#include "strategy/compete.h"

#include "core/integer.h"
#include "strategy/annotations/annotations.h"
#include "strategy/cuts/propagate.h"
#include "strategy/cuts/segments.h"
#include "strategy/search/search.h"
#include "strategy/stages/staging.h"

enum {
    MOST_SAVING_MICROBATCHES = 16,
    STAGING_NODES = 150000, /* Further stagings are tried until this many nodes have been planned. */
    MOST_STAGINGS = 8,
    MOST_FRUITLESS = 2, /* While nothing fits: stage counts in a row that do not lower the memory. */
    PASSES = 3, /* A micro-batch's work, in forward passes, of which the bubble is one for each stage. */
};

void strategy_complete(Strategy *strategy, bool plain, ZeroLevel usual_level) {
    if (!plain) {
        propagate_cuts(strategy);
    }
    propagate_batch(strategy, plain);
    propagate_to_sources(strategy, !plain);
    zero_spread_all(strategy, strategy->parallelism->zero == ZERO_UNSET
                                  ? usual_level
                                  : (ZeroLevel)strategy->parallelism->zero);
}

/* `frugal` spreads the weights and recomputes, where the job does not say otherwise. */
static bool enter_unsearched(Contest *contest, Staging staging, bool plain, bool frugal, Outcome *outcome,
                             Error *error) {
    Estimate estimate;
    if (!strategy_annotate(contest->strategy, &contest->cluster, staging, error)) {
        return false;
    }
    if (frugal && contest->strategy->parallelism->recomputation == RECOMPUTE_UNSET) {
        segments_repeat_all(contest->strategy);
    }
    strategy_complete(contest->strategy, plain, frugal ? ZERO_WEIGHTS : ZERO_NOTHING);
    if (!contest_enter(contest, 1, &estimate, error)) {
        return false;
    }
    outcome->data_parallel = frugal ? outcome->data_parallel : estimate;
    outcome->least_bytes = smaller(outcome->least_bytes, estimate.peak_bytes);
    return true;
}

static bool enter_searched(Contest *contest, Staging staging, Outcome *outcome, Error *error) {
    return strategy_annotate(contest->strategy, &contest->cluster, staging, error) &&
           search_strategy(contest, &outcome->least_bytes, error);
}

static bool enter_staging(Contest *contest, Staging staging, Outcome *outcome, Error *error) {
    if (outcome->searched && contest->hurried) {
        return enter_unsearched(contest, staging, true, true, outcome, error) &&
               (contest_is_won(contest) || enter_searched(contest, staging, outcome, error));
    }
    const bool plain = outcome->searched || contest->strategy->parallelism->mode == MODE_DATA_PARALLEL;
    return (!outcome->searched || enter_searched(contest, staging, outcome, error)) &&
           enter_unsearched(contest, staging, plain, false, outcome, error) &&
           (!outcome->searched || contest_is_won(contest) ||
            enter_unsearched(contest, staging, true, true, outcome, error));
}

static bool may_gain(const Contest *contest, Staging staging) {
    const Estimate *best = &contest->winner.estimate;
    const double bubble = (staging.stages - 1.0) / (PASSES * staging.microbatches);
    const bool spans_nodes = contest->cluster.ranks / staging.stages >= contest->cluster.ranks_per_node;
    return staging.microbatches >= staging.stages &&
           (!contest_is_won(contest) ||
            (spans_nodes && best->communication_seconds > bubble * best->compute_seconds));
}

/* One that cannot be, as where samples mix, is no fault of the job's. */
static void try_staging(Contest *contest, Staging staging, Outcome *outcome, int *tries) {
    Error ignored = {0};
    if ((int64_t)contest->cluster.ranks * staging.microbatches <= MAX_VIRTUAL_RANKS && (*tries)-- > 0) {
        enter_searched(contest, staging, outcome, &ignored);
        *tries = error_is_set(&ignored) ? 0 : *tries;
    }
}

/* Fewer micro-batches widen the bubble, but each pass over the weights then does more work. */
static void try_fewer_microbatches(Contest *contest, Outcome *outcome, int *tries) {
    Staging staging = contest->winner.strategy->staging;
    while (staging.stages > 1 && staging.microbatches >= 2 * staging.stages &&
           staging.microbatches == contest->winner.strategy->staging.microbatches) {
        staging.microbatches /= 2;
        try_staging(contest, staging, outcome, tries);
    }
}

/* Where a stage has more ranks than a micro-batch would have samples, other cuts may still keep them busy. */
static void try_more_microbatches(Contest *contest, Staging staging, Outcome *outcome) {
    const int64_t most = most_microbatches(contest, staging);
    Error ignored = {0};
    while (staging.microbatches < most &&
           staging.microbatches == contest->winner.strategy->staging.microbatches) {
        staging.microbatches = (int)smaller(2 * staging.microbatches, most);
        if (outcome->searched) {
            enter_searched(contest, staging, outcome, &ignored);
        } else {
            enter_unsearched(contest, staging, false, false, outcome, &ignored);
        }
    }
}

static void try_other_stagings(Contest *contest, Staging first, Outcome *outcome) {
    const Parallelism *parallelism = contest->strategy->parallelism;
    const Graph *graph = contest->strategy->assignment->graph;
    const bool is_open =
        !parallelism->staging.stages && !parallelism->shards.count && !parallelism->layouts.count;
    int tries = (int)clamp(STAGING_NODES / (graph->nodes.count + 1), 1, MOST_STAGINGS);
    for (int stages = 2, fruitless = 0;
         is_open && fruitless < MOST_FRUITLESS && stages <= contest->cluster.ranks; stages++) {
        const bool doubles = (stages & (stages - 1)) == 0 ||
                             stages * contest->cluster.ranks_per_node == contest->cluster.ranks;
        if (doubles && may_gain(contest, staging_of(contest, stages))) {
            const int64_t least = outcome->least_bytes;
            try_staging(contest, staging_of(contest, stages), outcome, &tries);
            fruitless = contest_is_won(contest) || outcome->least_bytes < least ? 0 : fruitless + 1;
        }
    }
    if (contest_is_won(contest) && !parallelism->staging.microbatches) {
        tries -= first.stages > 1;
        try_fewer_microbatches(contest, outcome, &tries);
    }
    tries = (int)larger(tries, 1);
    while (!contest_is_won(contest) && !parallelism->staging.microbatches &&
           2 * first.microbatches <= smaller(graph_batch(graph), MOST_SAVING_MICROBATCHES)) {
        first.microbatches *= 2;
        try_staging(contest, first, outcome, &tries);
    }
}

static bool check_ranks(const Parallelism *parallelism, int ranks, Error *error) {
    if (parallelism->saved && parallelism->saved->ranks != ranks) {
        return REFUSE(error, "%s: the plan is for %d ranks, but the job has %d", parallelism->saved->place,
                      parallelism->saved->ranks, ranks);
    }
    return parallelism->staging.stages <= ranks ||
           REFUSE(error, "%s: %d stages need at least as many ranks, but the job has %d", parallelism->place,
                  parallelism->staging.stages, ranks);
}

bool compete(Contest *contest, Outcome *outcome, Error *error) {
    const Parallelism *parallelism = contest->strategy->parallelism;
    *outcome = (Outcome){.searched = parallelism->mode == MODE_AUTO_PARALLEL && !parallelism->saved,
                         .least_bytes = INT64_MAX};
    if (!check_ranks(parallelism, contest->cluster.ranks, error)) {
        return false;
    }
    Staging staging = staging_of(contest, (int)larger(parallelism->staging.stages, 1));
    if ((int64_t)contest->cluster.ranks * staging.microbatches > MAX_VIRTUAL_RANKS) {
        return REFUSE(error, "%s: the ranks times the micro-batches must be at most %d", parallelism->place,
                      MAX_VIRTUAL_RANKS);
    }
    const bool required =
        parallelism->staging.microbatches && contest->strategy->assignment->graph->updates.count;
    if (!enter_staging(contest, staging, outcome, error) && staging.microbatches > 1 && !required) {
        error_clear(error); /* The micro-batches were Weft's own idea, or meant for training. */
        staging.microbatches = 1;
        enter_staging(contest, staging, outcome, error);
    }
    if (!error_is_set(error) && staging.stages > 1 && !parallelism->staging.microbatches &&
        !contest->hurried && parallelism->mode != MODE_DATA_PARALLEL &&
        stages_widest(&contest->strategy->stages) <= SAMPLE_SHARERS) {
        try_more_microbatches(contest, staging, outcome);
    }
    const Estimate *best = &contest->winner.estimate;
    const bool hopeless = contest->limit && best->overhead + best->staging > contest->limit;
    if (!error_is_set(error) && outcome->searched && !contest->hurried && !hopeless) {
        try_other_stagings(contest, staging, outcome);
    }
    return !error_is_set(error);
}
