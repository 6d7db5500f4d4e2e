#include "parallel/pipeline/microbatch.h"
#include "strategy/cuts/follow.h"
#include "strategy/cuts/propagate.h"
#include "strategy/stages/stages.h"

/* By node id: the prologue, which sums over the whole batch before any micro-batch runs, as counting the
 * valid targets does. It is what leads to a sum over samples without passing a parameter. */
static bool *find_prologue(const Strategy *strategy, const NodeCuts *samples, Arena *arena) {
    const NodeList *nodes = &strategy->leaders;
    bool *learned = ARENA_ARRAY(arena, bool, strategy->assignment->step_node_count);
    bool *prologue = ARENA_ARRAY(arena, bool, strategy->assignment->step_node_count);
    for (int place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        learned[node->id] = value_lasts(node->results[0]) && node->results[0]->variable->trainable;
        for (int index = 0; index < node->rule->operand_count; index++) {
            learned[node->id] |= learned[node->operands[index]->node->id];
        }
    }
    for (int place = nodes->count - 1; place >= 0; place--) {
        const Node *node = nodes->items[place];
        for (int index = 0; index < node->rule->result_count && !learned[node->id]; index++) {
            prologue[node->id] |=
                node_cuts_result(strategy->assignment->pool, &samples[node->id], node, index)->partial.count >
                0;
        }
        for (int index = 0; index < node->rule->operand_count; index++) {
            prologue[node->operands[index]->node->id] |= prologue[node->id];
        }
    }
    return prologue;
}

/* The samples' cuts, also for what has a batch only through its users, such as a first hidden state. */
static NodeCuts *microbatch_cuts(const Strategy *strategy, int microbatches, Arena *arena) {
    LayoutPool *pool = strategy->assignment->pool;
    const Digits digit = microbatch_digit(microbatches);
    NodeCuts *samples = batch_cuts(strategy, &digit, arena);
    for (int place = strategy->leaders.count - 1; place >= 0; place--) {
        const Node *node = strategy->leaders.items[place];
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Value *operand = node->operands[index];
            if (!value_lasts(operand)) {
                node_cuts_adopt(pool, &samples[operand->node->id], operand->node->rule,
                                &operand->node->rule->results[value_index(operand)],
                                node_cuts_operand(pool, &samples[node->id], node, index), false);
            }
        }
    }
    const bool *prologue = find_prologue(strategy, samples, arena);
    for (int id = 0; id < strategy->assignment->step_node_count; id++) {
        samples[id] = prologue[id] ? (NodeCuts){.ranks = samples[id].ranks} : samples[id];
    }
    return samples;
}

static const Layout *to_virtual(const Strategy *strategy, const Layout *layout) {
    return layout ? layout_to_virtual(strategy->assignment->pool, layout, strategy->staging.microbatches)
                  : NULL;
}

static void divide_leader(const Strategy *strategy, const Node *node, const NodeCuts *samples) {
    const Assignment *assignment = strategy->assignment;
    LayoutPool *pool = assignment->pool;
    NodeCuts *cuts = &strategy_choice(strategy, node)->cuts;
    cuts->ranks.count = assignment->ranks;
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        const Cut *own = cuts->factors[factor]
                             ? cut_to_virtual(pool, cuts->factors[factor], strategy->staging.microbatches)
                             : NULL;
        cuts->factors[factor] = cut_within_microbatch(pool, own, samples->factors[factor]);
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        const int id = node->results[index]->id;
        const Layout *pinned = to_virtual(strategy, assignment->pinned[id]);
        const Layout *by_sample = node_cuts_result(pool, samples, node, index);
        Layout divided = pinned ? *pinned : (Layout){0};
        for (int axis = 0; axis < divided.rank; axis++) {
            divided.cuts[axis] = cut_within_microbatch(pool, divided.cuts[axis], by_sample->cuts[axis]);
        }
        assignment->pinned[id] = pinned && !by_sample->partial.count ? layout_keep(pool, &divided) : NULL;
        strategy->updates[id].update = to_virtual(strategy, strategy->updates[id].update);
        strategy->updates[id].gradient = to_virtual(strategy, strategy->updates[id].gradient);
    }
}

static void divide_into_microbatches(Strategy *strategy, Arena *arena) {
    Assignment *assignment = strategy->assignment;
    assignment->microbatches = strategy->staging.microbatches;
    assignment->ranks *= assignment->microbatches;
    assignment->node_size *= assignment->microbatches;
    assignment->pool = ARENA_NEW(arena, LayoutPool);
    *assignment->pool = layout_pool(arena);
    assignment->pool->microbatches = assignment->microbatches;
    Arena scratch = {0};
    const NodeCuts *samples = microbatch_cuts(strategy, assignment->microbatches, &scratch);
    for (int place = 0; place < strategy->leaders.count; place++) {
        divide_leader(strategy, strategy->leaders.items[place], &samples[strategy->leaders.items[place]->id]);
    }
    arena_release(&scratch);
    follow_all(strategy);
}

static void move_to_stage(const Strategy *strategy, const Node *node, const Stages *stages) {
    LayoutPool *pool = strategy->assignment->pool;
    const int stage = strategy_stage(strategy, node);
    NodeCuts *cuts = &strategy_choice(strategy, node)->cuts;
    cuts->ranks = stage_ranks(stages, stage);
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        const Cut *cut =
            cuts->factors[factor] ? cut_on_stage(pool, cuts->factors[factor], stages, stage) : NULL;
        cuts->factors[factor] = cut && cut->digits.count ? cut : NULL;
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        const Layout **pinned = &strategy->assignment->pinned[node->results[index]->id];
        *pinned = *pinned ? layout_on_stage(pool, *pinned, stages, stage) : NULL;
    }
}

const Assignment *stages_assign(const Strategy *strategy, Arena *arena) {
    if (strategy->staging.stages == 1 && strategy->staging.microbatches == 1) {
        return strategy->assignment;
    }
    Strategy staged = strategy_copy(strategy, arena);
    Assignment *assignment = staged.assignment;
    if (staged.staging.microbatches > 1) {
        divide_into_microbatches(&staged, arena);
    }
    const Stages stages = {.count = strategy->stages.count,
                           .ranks = strategy->stages.ranks * assignment->microbatches,
                           .grain = strategy->stages.grain * assignment->microbatches};
    for (int id = 0; id < assignment->graph->nodes.count; id++) {
        move_to_stage(&staged, assignment->graph->nodes.items[id], &stages);
    }
    assignment->ranks = stages.ranks;
    return assignment;
}
