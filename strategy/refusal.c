#include "strategy/refusal.h"

#include "core/integer.h"
#include "strategy/compete.h"

#include <inttypes.h>

enum {
    MEBIBYTE = 1 << 20,
    LARGEST_NODE = 128,    /* In ranks, as `weft plan` assumes. */
    ADVICE_NODES = 400000, /* Other rank counts are tried until this many nodes have been planned, */
    ADVICE_TRIES = 4,      /* but at least this often, */
    LEAST_PROGRESS = 8,    /* while twice the ranks save this fraction of the excess, */
    CLOSE_ENOUGH = 32,     /* and until the count is known to this fraction. */
};

/* The peak of a plan that fits, or else the least that was found. */
static int64_t peak_on(const Contest *original, int ranks) {
    Contest contest = {.strategy = original->strategy,
                       .cluster = original->cluster,
                       .limit = original->limit,
                       .hurried = true};
    Error error = {0};
    contest.cluster.ranks = ranks;
    if (original->cluster.ranks_per_node == original->cluster.ranks && ranks <= LARGEST_NODE &&
        original->strategy->parallelism->memory_is_given) { /* The one node takes the further ranks too. */
        contest.cluster.ranks_per_node = contest.cluster.ranks_per_package = ranks;
    }
    const bool planned = compete(&contest, &(Outcome){0}, &error) && contest.arena;
    arena_destroy(contest.arena);
    return planned ? contest.winner.estimate.peak_bytes : INT64_MAX;
}

/* The least rank count that was found to fit, or 0. Annotations are only sure to hold for multiples of their
 * count. */
static int least_ranks(const Contest *contest, int64_t least_bytes) {
    const Parallelism *parallelism = contest->strategy->parallelism;
    const int step = parallelism->shards.count || parallelism->mesh.count
                         ? contest->cluster.ranks
                         : (int)larger(parallelism->staging.stages, 1);
    const int64_t fixed = contest->winner.estimate.overhead;
    int tries =
        (int)larger(ADVICE_NODES / (contest->strategy->assignment->graph->nodes.count + 1), ADVICE_TRIES);
    int failing = contest->cluster.ranks;
    int fitting = 0;
    int64_t previous = INT64_MAX;
    int64_t next = 2 * (int64_t)failing;
    while (fixed < contest->limit && next < MAX_RANKS &&
           (double)next * (double)(contest->limit - fixed) <
               (double)failing * (double)(least_bytes - fixed)) {
        next *= 2;
    }
    for (; tries > 0 && fixed < contest->limit && !parallelism->saved &&
           next > failing + failing / CLOSE_ENOUGH && next <= MAX_RANKS;
         tries--) {
        const int64_t peak = peak_on(contest, (int)next);
        if (!fitting && peak < INT64_MAX && peak > contest->limit &&
            peak > previous - (previous - contest->limit) / LEAST_PROGRESS) {
            break;
        }
        previous = peak;
        *(peak <= contest->limit ? &fitting : &failing) = (int)next;
        next = fitting ? (failing + fitting) / 2 / step * step : 2 * (int64_t)failing;
    }
    return fitting;
}

void refuse_limit(const Contest *contest, int64_t least_bytes, Error *error) {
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
