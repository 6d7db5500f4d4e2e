#include "strategy/search/appraise.h"

#include "core/integer.h"
#include "ops/op.h"
#include "parallel/moves/move.h"
#include "strategy/cuts/follow.h"

#include <math.h>

/* How much of the time in which parameters cross the network can hide behind their own layer's arithmetic. */
static const double NETWORK_OVERLAP = 0.5;

Appraiser appraiser_create(const Units *units, const Cluster *cluster, Arena *arena) {
    Appraiser appraiser = {.units = units, .cluster = cluster, .moves = {.arena = arena}};
    for (int number = 0; number < units->units.count; number++) {
        const Unit *unit = units->units.items[number];
        for (int index = 0; index < unit->results.count; index++) {
            appraiser.footprint +=
                value_lasts(unit->results.items[index]) ? (double)value_bytes(unit->results.items[index]) : 0;
        }
        for (int index = 0; index < unit->reads.count; index++) {
            appraiser.footprint +=
                unit->reads.items[index].saved ? (double)value_bytes(unit->reads.items[index].root) : 0;
        }
    }
    appraiser.footprint /= cluster->ranks;
    return appraiser;
}

MoveCost appraise_move(Appraiser *appraiser, const Layout *from, const Layout *to, DType dtype) {
    MoveCost cost = {0};
    if (from == to) {
        return cost;
    }
    const int64_t key[] = {(int64_t)(intptr_t)from, (int64_t)(intptr_t)to, dtype_size(dtype)};
    void **slot = table_slot(&appraiser->moves, key, sizeof key);
    if (*slot) {
        return *(const MoveCost *)*slot;
    }
    LayoutPool *pool = appraiser->units->strategy->assignment->pool;
    const Layout *steps[MAX_MOVE_STEPS];
    move_common_shape(pool, &from, &to);
    const int count = move_steps(pool, from, to, appraiser->cluster->ranks_per_node, steps);
    for (int index = 0; index < count; from = steps[index++]) {
        if (move_group(from, steps[index]).count) {
            const MoveCost step =
                cost_of_move_step(appraiser->cluster, from, steps[index], dtype_size(dtype));
            cost.busy += step.busy;
            cost.network += step.network;
        }
    }
    *slot = arena_copy(appraiser->moves.arena, &cost, sizeof cost);
    return cost;
}

/* Not a composite that is spelled out, nor part of the spelling of one that is not. */
static bool runs(const Assignment *assignment, const Node *node) {
    bool running = !node_cuts_decompose(&assignment->nodes[node->id].cuts, node);
    for (; running && node->id >= assignment->step_node_count; node = node->leader) {
        running = node_cuts_decompose(&assignment->nodes[node->leader->id].cuts, node->leader);
    }
    return running;
}

static const Layout *made_layout(const Assignment *assignment, const Value *value) {
    const NodeChoice *choice = &assignment->nodes[value->node->id];
    if (assignment->pinned[value->id]) {
        return assignment->pinned[value->id];
    }
    if (node_cuts_decompose(&choice->cuts, value->node)) {
        return made_layout(assignment, choice->expansion->results[value_index(value)]);
    }
    return node_cuts_result(assignment->pool, &choice->cuts, value->node, value_index(value));
}

typedef struct {
    double heavy;   /* Seconds of heavy kernels. */
    double network; /* Seconds in which parameters and their gradients cross the network. */
} Overlap;

static void appraise_results(Appraiser *appraiser, const Unit *unit, Appraisal *appraisal, Overlap *overlap) {
    const Units *units = appraiser->units;
    const Assignment *assignment = units->strategy->assignment;
    int64_t largest = 0;
    for (int slot = 0; slot < unit->results.count; slot++) {
        const Value *value = unit->results.items[slot];
        const Node *node = value->node;
        appraisal->made[slot] = made_layout(assignment, value);
        const int64_t bytes = layout_largest_bytes(appraisal->made[slot], value);
        if (value_lasts(value)) {
            appraisal->bytes[HELD_ALWAYS] += bytes;
        } else if (node->id < assignment->step_node_count && node->phase == PHASE_FORWARD &&
                   !node_is_free(node) && units->segments.moments[node->id].checkpoint) {
            appraisal->bytes[HELD_CHECKPOINT] += bytes;
        }
        if (value_lasts(value) || node_is_free(node) || value != node->results[0] ||
            !runs(assignment, node)) {
            continue;
        }
        const Layout *raw = node_cuts_result(assignment->pool, &assignment->nodes[node->id].cuts, node, 0);
        const MoveCost pinning = appraise_move(appraiser, raw, appraisal->made[slot], value->dtype);
        const double seconds = node->op->view
                                   ? 0
                                   : cost_of_node(appraiser->cluster, assignment->pool, node,
                                                  &assignment->nodes[node->id].cuts, appraiser->footprint) +
                                         pinning.busy + pinning.network;
        appraisal->seconds += seconds;
        appraisal->forward_seconds += node->phase == PHASE_FORWARD ? seconds : 0;
        overlap->heavy += node_is_heavy(node) ? seconds : 0;
        largest = node->phase == PHASE_UPDATE ? largest : larger(largest, layout_largest_bytes(raw, value));
    }
    appraisal->bytes[HELD_BRIEFLY] += largest;
}

/* Whether an earlier read's move serves this one too. A spread weight is gathered again for each pass. */
static bool shares_move(const Unit *unit, const Appraisal *appraisal, int index) {
    const Read *read = &unit->reads.items[index];
    const bool regathered = value_lasts(read->root) && appraisal->candidate.level == ZERO_WEIGHTS;
    for (int earlier = read->family; earlier < index; earlier++) {
        const Read *other = &unit->reads.items[earlier];
        if (other->family == read->family && other->source == unit &&
            appraisal->wanted[earlier] == appraisal->wanted[index] &&
            appraisal->made[other->slot] == appraisal->made[read->slot] &&
            (!regathered || !other->node || !read->node || other->node->phase == read->node->phase)) {
            return true;
        }
    }
    return false;
}

static void appraise_kept(const Units *units, const Unit *unit, const Read *read, const Layout *wanted,
                          Appraisal *appraisal) {
    const Node *maker = read->root->node;
    const int64_t bytes = layout_largest_bytes(wanted, read->root);
    const bool moved =
        read->source != unit || bytes > layout_largest_bytes(appraisal->made[read->slot], read->root);
    if (!read->saved) {
        return;
    }
    if (value_lasts(read->root)) {
        appraisal
            ->bytes[appraisal->candidate.level == ZERO_WEIGHTS || read->source != unit ? HELD_BRIEFLY
                                                                                       : HELD_CHECKPOINT] +=
            moved ? bytes : 0;
    } else if (maker->id >= units->strategy->assignment->step_node_count ||
               !units->segments.moments[maker->id].checkpoint) {
        appraisal->bytes[HELD_SAVED] += bytes;
    }
}

static bool is_parameters_gradient(const Read *read) {
    return read->value->primal && value_lasts(read->value->primal) &&
           (!read->node || read->node->phase == PHASE_UPDATE);
}

/* Other moves carry a part of the batch each time, but a spread weight is gathered whole for each
 * micro-batch. */
static int times_moved(const Units *units, const Appraisal *appraisal, const Read *read) {
    const bool regathered = value_lasts(read->root) && appraisal->candidate.level == ZERO_WEIGHTS &&
                            read->node && read->node->phase != PHASE_UPDATE;
    return regathered ? units->strategy->staging.microbatches : 1;
}

static void appraise_reads(Appraiser *appraiser, const Unit *unit, Appraisal *appraisal, Overlap *overlap) {
    const Units *units = appraiser->units;
    for (int index = 0; index < unit->reads.count; index++) {
        const Read *read = &unit->reads.items[index];
        const Layout *wanted = read_wanted_layout(units, read);
        appraise_kept(units, unit, read, wanted, appraisal);
        if (read->node && !runs(units->strategy->assignment, read->node)) {
            continue;
        }
        appraisal->wanted[index] = wanted;
        if (units->holds_gradients && is_parameters_gradient(read) && read->family == index) {
            appraisal->bytes[HELD_GRADIENT] += layout_largest_bytes(wanted, read->root);
        }
        if (units->strategy->staging.microbatches > 1 && is_parameters_gradient(read) &&
            read->source == unit && read->family == index) {
            appraisal->bytes[HELD_ALWAYS] +=
                layout_largest_bytes(appraisal->made[read->slot], read->root); /* Its running sum. */
        }
        if (read->source == unit && !shares_move(unit, appraisal, index)) {
            MoveCost cost = appraise_move(appraiser, appraisal->made[read->slot], wanted, read->root->dtype);
            const int times = times_moved(units, appraisal, read);
            cost = (MoveCost){.busy = cost.busy * times, .network = cost.network * times};
            const bool hidden = value_lasts(read->root) || is_parameters_gradient(read) || read->like;
            appraisal->seconds += cost.busy + (hidden ? 0 : cost.network);
            overlap->network += hidden ? cost.network : 0;
            appraisal->forward_seconds +=
                !hidden && read->node && read->node->phase == PHASE_FORWARD ? cost.busy + cost.network : 0;
        }
    }
}

Appraisal appraise(Appraiser *appraiser, const Unit *unit, const Mesh *mesh, const Candidate *candidate,
                   Arena *arena) {
    const Strategy *strategy = appraiser->units->strategy;
    candidate_apply(appraiser->units, unit, mesh, candidate);
    follow_leaders(strategy, &unit->followers);
    follow_parameters(strategy, &unit->updates);
    Appraisal appraisal = {.candidate = *candidate,
                           .made = ARENA_ARRAY(arena, const Layout *, unit->results.count),
                           .wanted = ARENA_ARRAY(arena, const Layout *, unit->reads.count)};
    Overlap overlap = {0};
    appraise_results(appraiser, unit, &appraisal, &overlap);
    appraise_reads(appraiser, unit, &appraisal, &overlap);
    appraisal.seconds +=
        fmax(overlap.network - NETWORK_OVERLAP * overlap.heavy, (1 - NETWORK_OVERLAP) * overlap.network);
    return appraisal;
}
