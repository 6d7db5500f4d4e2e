#include "core/integer.h"
#include "strategy/cost/cost.h"
#include "strategy/cuts/segments.h"
#include "strategy/stages/stages.h"

#include <math.h>

enum { BISECTIONS = 30 };

/* The forward pass as a line that can be cut between the user's nodes. */
typedef struct {
    const Stages *stages;
    int count;
    double *elapsed; /* By place: the seconds of all nodes up to there, with their gradients. */
    double *tolls;   /* What a cut after that place adds to each side, or infinity where there can be none. */
} Line;

/* By node id: whether it depends on the samples. Any other node goes where it is first needed. */
static bool *find_sampled(const Strategy *strategy, Arena *arena) {
    bool *sampled = ARENA_ARRAY(arena, bool, strategy->assignment->step_node_count);
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        sampled[node->id] = node->results[0]->variable && !value_lasts(node->results[0]);
        for (int index = 0; index < node->rule->operand_count; index++) {
            sampled[node->id] |= sampled[node->operands[index]->node->id];
        }
    }
    return sampled;
}

static bool holds_its_place(const Node *node, const bool *sampled) {
    return sampled[node->id] && !node_is_free(node);
}

static Line line_create(const Strategy *strategy, const Cluster *cluster, const bool *sampled, Arena *arena) {
    const Assignment *assignment = strategy->assignment;
    double *seconds = ARENA_ARRAY(arena, double, assignment->step_node_count);
    for (int id = assignment->step_node_count - 1; id >= 0; id--) {
        const Node *node = assignment->graph->nodes.items[id];
        if (node->phase != PHASE_UPDATE && node->rule->operand_count > 0 && !node_is_free(node)) {
            seconds[id] += cost_of_node(cluster, assignment->pool, node, &assignment->nodes[id].cuts, 0);
        }
        if (node->leader && !node_leads(node)) {
            seconds[node->leader->id] += seconds[id];
        }
    }
    const int64_t *crossing = forward_crossing_bytes(strategy, forward_last_uses(strategy, arena), arena);
    const Link *link =
        &cluster->rates.links[cluster->ranks > cluster->ranks_per_node ? LEVEL_NETWORK : LEVEL_PACKAGE];
    const double sharers = cluster->ranks > cluster->ranks_per_node ? cluster->ranks_per_node : 1;
    Line line = {.stages = &strategy->stages,
                 .count = strategy->leaders.count,
                 .elapsed = ARENA_ARRAY(arena, double, strategy->leaders.count),
                 .tolls = ARENA_ARRAY(arena, double, strategy->leaders.count)};
    const Node *next = NULL;
    for (int place = line.count - 1; place >= 0; place--) {
        const Node *node = strategy->leaders.items[place];
        const bool between =
            holds_its_place(node, sampled) && node->origin && next && next->origin != node->origin;
        line.tolls[place] =
            between ? 2 * (double)crossing[place] / assignment->ranks * sharers / link->bandwidth : INFINITY;
        next = holds_its_place(node, sampled) ? node : next;
    }
    for (int place = 0; place < line.count; place++) {
        line.elapsed[place] =
            (place ? line.elapsed[place - 1] : 0) + seconds[strategy->leaders.items[place]->id];
    }
    return line;
}

/* How much of the widest stage's work the chunk's does in the same time. */
static double chunk_speed(const Line *line, int chunk) {
    return (double)stage_ranks(line->stages, chunk % line->stages->count).count / stages_widest(line->stages);
}

/* Makes each chunk as long as the limit allows, leaving a cut for each later one. True if the last then fits
 * too. */
static bool cut_within(const Line *line, int cuts_left, int chunks, double seconds, int *ends) {
    double start = 0;
    int place = 0;
    for (int chunk = 0; chunk < chunks - 1; chunk++) {
        const double limit = seconds * chunk_speed(line, chunk);
        int best = -1;
        int left_after_best = 0;
        for (int left = cuts_left;
             place < line->count && left >= chunks - 1 - chunk && line->elapsed[place] - start <= limit;
             place++) {
            left -= isfinite(line->tolls[place]);
            const bool better = best < 0 || line->elapsed[place] - line->tolls[place] >=
                                                line->elapsed[best] - line->tolls[best];
            if (line->elapsed[place] - start + line->tolls[place] <= limit && better) {
                best = place;
                left_after_best = left;
            }
        }
        if (best < 0) {
            return false;
        }
        ends[chunk] = best;
        start = line->elapsed[best] - line->tolls[best];
        cuts_left = left_after_best;
        place = best + 1;
    }
    ends[chunks - 1] = line->count - 1;
    return line->elapsed[line->count - 1] - start <= seconds;
}

static bool balance(const Strategy *strategy, const Line *line, int *ends, Error *error) {
    const int chunks = strategy->staging.stages * strategy->staging.interleave;
    int cuts = 0;
    double enough = line->count ? line->elapsed[line->count - 1] : 0;
    for (int place = 0; place < line->count; place++) {
        cuts += isfinite(line->tolls[place]);
        enough += isfinite(line->tolls[place]) ? 2 * line->tolls[place] : 0;
    }
    if (cuts < chunks - 1) {
        return REFUSE(error, "%s: the model can be cut into at most %d parts, not %d",
                      strategy->parallelism->place, cuts + 1, chunks);
    }
    enough *= 2 / chunk_speed(line, 0);
    double too_little = 0;
    for (int round = 0; round < BISECTIONS; round++) {
        const double middle = (too_little + enough) / 2;
        *(cut_within(line, cuts, chunks, middle, ends) ? &enough : &too_little) = middle;
    }
    return cut_within(line, cuts, chunks, enough, ends);
}

/* A node that nobody placed stays with the one before it. */
static bool follow_placement(const Strategy *strategy, const bool *sampled, Error *error) {
    int current = 0;
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        int earliest = 0;
        for (int index = 0; index < node->rule->operand_count; index++) {
            earliest = (int)larger(earliest, strategy_choice(strategy, node->operands[index]->node)->chunk);
        }
        const int placed = holds_its_place(node, sampled) ? strategy->placed[node->id] - 1 : -1;
        if (placed >= 0 && placed < earliest) {
            return REFUSE(error, "%s: node '%s' is placed in stage %d, but needs a result of stage %d",
                          strategy->parallelism->place, node->origin ? node->origin->name : LOSS_NODE_NAME,
                          placed, earliest);
        }
        current = placed >= 0 ? placed : current;
        strategy_choice(strategy, node)->chunk =
            holds_its_place(node, sampled) ? (int)larger(current, earliest) : earliest;
    }
    return true;
}

/* Views and whatever does not depend on the samples go to their first user. What a later chunk needs is kept.
 */
static void settle_sources(const Strategy *strategy, const bool *sampled, Arena *arena) {
    const int count = strategy->assignment->step_node_count;
    int *first_users = ARENA_ARRAY(arena, int, count); /* 1 + a chunk. */
    int *last_users = ARENA_ARRAY(arena, int, count);
    for (int place = strategy->leaders.count - 1; place >= 0; place--) {
        const Node *node = strategy->leaders.items[place];
        NodeChoice *choice = strategy_choice(strategy, node);
        const int wanted = value_lasts(node->results[0]) && strategy->placed[node->id]
                               ? strategy->placed[node->id]
                               : first_users[node->id];
        choice->chunk = !holds_its_place(node, sampled) && wanted ? wanted - 1 : choice->chunk;
        choice->repeated &= last_users[node->id] <= choice->chunk || value_lasts(node->results[0]);
        for (int index = 0; index < node->rule->operand_count; index++) {
            const int maker = node->operands[index]->node->id;
            first_users[maker] =
                first_users[maker] ? (int)smaller(first_users[maker], choice->chunk + 1) : choice->chunk + 1;
            last_users[maker] =
                (int)larger(last_users[maker],
                            node_is_free(node) ? larger(last_users[node->id], choice->chunk) : choice->chunk);
        }
    }
}

/* The update works where its tensors are. Scalars, such as a norm, gather along their last operand. */
static int update_chunk(const Strategy *strategy, const Node *node) {
    const Value *like = strategy->updates[node->results[0]->id].parameter;
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Value *operand = node->operands[index];
        operand = operand->primal && value_lasts(operand->primal) ? operand->primal : operand;
        const bool settles = like && (value_lasts(like) || (like->shape.rank > 0 && !value_lasts(operand)));
        like = !settles && operand->varies && (!operand->variable || value_lasts(operand)) ? operand : like;
    }
    return like ? strategy_choice(strategy, like->node)->chunk : 0;
}

static void place_followers(const Strategy *strategy) {
    const Assignment *assignment = strategy->assignment;
    for (int id = 0; id < assignment->graph->nodes.count; id++) {
        const Node *node = assignment->graph->nodes.items[id];
        if (id >= assignment->step_node_count || !node_leads(node)) {
            const NodeChoice *leader = node->leader ? strategy_choice(strategy, node->leader) : NULL;
            assignment->nodes[id].chunk = leader ? leader->chunk : update_chunk(strategy, node);
            assignment->nodes[id].repeated &= leader && leader->repeated;
        }
    }
}

bool stages_place(const Strategy *strategy, const Cluster *cluster, Error *error) {
    const int chunks = strategy->staging.stages * strategy->staging.interleave;
    Arena scratch = {0};
    const bool *sampled = find_sampled(strategy, &scratch);
    int *ends = ARENA_ARRAY(&scratch, int, chunks);
    bool by_hand = false;
    for (int place = 0; place < strategy->leaders.count; place++) {
        by_hand |= strategy->placed[strategy->leaders.items[place]->id] > 0;
        strategy_choice(strategy, strategy->leaders.items[place])->chunk = 0;
    }
    const Line line = by_hand ? (Line){0} : line_create(strategy, cluster, sampled, &scratch);
    const bool placed =
        by_hand ? follow_placement(strategy, sampled, error) : balance(strategy, &line, ends, error);
    for (int place = 0, chunk = 0; placed && place < line.count; place++) {
        strategy_choice(strategy, strategy->leaders.items[place])->chunk = chunk;
        chunk += place == ends[chunk];
    }
    if (placed) {
        settle_sources(strategy, sampled, &scratch);
        place_followers(strategy);
    }
    arena_release(&scratch);
    return placed;
}
