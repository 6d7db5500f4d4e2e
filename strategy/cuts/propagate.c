#include "strategy/cuts/propagate.h"

static bool is_cut(const Strategy *strategy, const Node *node) {
    return node_cuts_digits(&strategy_choice(strategy, node)->cuts, node->rule).count > 0;
}

static bool adopt(Strategy *strategy, const Node *node, const Mapping *mapping, const Layout *layout) {
    const bool changed = node_cuts_adopt(strategy->assignment->pool, &strategy_choice(strategy, node)->cuts,
                                         node->rule, mapping, layout, false);
    if (changed && strategy->reasons[node->id] == REASON_NONE) {
        strategy->reasons[node->id] = REASON_PROPAGATION;
    }
    return changed;
}

static bool offer_to_maker(Strategy *strategy, const Node *node, int operand) {
    const Value *value = node->operands[operand];
    const Layout *needed =
        node_cuts_operand(strategy->assignment->pool, &strategy_choice(strategy, node)->cuts, node, operand);
    return adopt(strategy, value->node, &value->node->rule->results[value_index(value)], needed);
}

static bool sweep(Strategy *strategy, bool from_parameters) {
    const NodeList *nodes = &strategy->leaders;
    bool changed = false;
    for (int place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Value *operand = node->operands[index];
            const bool offers = is_cut(strategy, operand->node) || strategy->assignment->pinned[operand->id];
            if (offers && operand->varies && (from_parameters || !value_lasts(operand))) {
                changed |= adopt(strategy, node, &node->rule->operands[index],
                                 assignment_layout(strategy->assignment, operand));
            }
        }
    }
    for (int place = nodes->count - 1; place >= 0; place--) {
        const Node *node = nodes->items[place];
        for (int index = 0; index < node->rule->operand_count && is_cut(strategy, node); index++) {
            changed |= offer_to_maker(strategy, node, index);
        }
    }
    return changed;
}

void propagate_cuts(Strategy *strategy) {
    while (sweep(strategy, false)) {
    }
    while (sweep(strategy, true)) {
    }
}

NodeCuts *batch_cuts(const Strategy *strategy, const Digits *digits, Arena *arena) {
    const Assignment *assignment = strategy->assignment;
    LayoutPool *pool = assignment->pool;
    bool any_batched = false;
    for (int index = 0; index < assignment->graph->variables.count; index++) {
        any_batched |= assignment->graph->variables.items[index]->variable->batched;
    }
    NodeCuts *all = ARENA_ARRAY(arena, NodeCuts, assignment->step_node_count);
    for (int id = 0; id < assignment->step_node_count; id++) {
        all[id].ranks = (RankRange){0, assignment->ranks};
    }
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        const Value *first = node->results[0];
        if (first->variable && first->shape.rank > 0 &&
            (any_batched ? first->variable->batched : !value_lasts(first))) {
            node_cuts_offer(pool, &all[node->id], node->rule, 0,
                            cut_plain(pool, first->shape.dims[0], digits));
        }
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Value *operand = node->operands[index];
            const Layout *layout =
                node_cuts_result(pool, &all[operand->node->id], operand->node, value_index(operand));
            node_cuts_adopt(pool, &all[node->id], node->rule, &node->rule->operands[index], layout, false);
        }
    }
    return all;
}

static void reach_forward(const Strategy *strategy, bool *reached) {
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        reached[node->id] |= strategy->reasons[node->id] != REASON_NONE;
        for (int index = 0; index < node->rule->operand_count && !node_is_heavy(node); index++) {
            reached[node->id] |= reached[node->operands[index]->node->id] && node->operands[index]->varies;
        }
    }
}

/* The nodes that annotations have cut, and the light ones around them, which would only add moves by
 * differing. It stops before a node that shrinks its operand, since the move is cheaper after that. */
static bool *find_reach(const Strategy *strategy, Arena *arena) {
    const NodeList *nodes = &strategy->leaders;
    bool *reached = ARENA_ARRAY(arena, bool, strategy->assignment->step_node_count);
    reach_forward(strategy, reached);
    for (int place = nodes->count - 1; place >= 0; place--) {
        const Node *node = nodes->items[place];
        for (int index = 0; index < node->rule->operand_count && reached[node->id]; index++) {
            const Node *maker = node->operands[index]->node;
            const bool shrinks = maker->rule->operand_count > 0 && !value_lasts(maker->operands[0]) &&
                                 value_bytes(maker->operands[0]) > value_bytes(maker->results[0]);
            reached[maker->id] |= !node_is_heavy(maker) && !shrinks;
        }
    }
    reach_forward(strategy, reached);
    return reached;
}

/* The digits that no node uses, as far as they fit together. */
static Digits idle_digits(const Strategy *strategy) {
    const int ranks = strategy->assignment->ranks;
    Digits idle = digits_single(1, ranks);
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        const Digits used = node_cuts_digits(&strategy_choice(strategy, node)->cuts, node->rule);
        idle = digits_without(&idle, &used, ranks);
    }
    return idle;
}

void propagate_batch(Strategy *strategy, bool plain) {
    Arena scratch = {0};
    const Digits idle = plain ? (Digits){0} : idle_digits(strategy);
    const Digits busy = digits_unused(&idle, strategy->assignment->ranks);
    Digits all = idle;
    digits_extend(&all, &busy);
    const bool *reached = find_reach(strategy, &scratch);
    const NodeCuts *near = batch_cuts(strategy, &idle, &scratch);
    const NodeCuts *far = batch_cuts(strategy, &all, &scratch);
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        const NodeCuts *batch = &(reached[node->id] && !plain ? near : far)[node->id];
        for (int factor = 0; factor < node->rule->factor_count; factor++) {
            if (node_cuts_offer(strategy->assignment->pool, &strategy_choice(strategy, node)->cuts,
                                node->rule, factor, batch->factors[factor]) &&
                strategy->reasons[node->id] == REASON_NONE) {
                strategy->reasons[node->id] = REASON_BATCH;
            }
        }
    }
    arena_release(&scratch);
}

void propagate_to_operands(Strategy *strategy, const Node *node, bool parameters) {
    for (int index = 0; index < node->rule->operand_count; index++) {
        if (node_is_free(node->operands[index]->node) || (parameters && value_lasts(node->operands[index]))) {
            offer_to_maker(strategy, node, index);
        }
    }
}

void propagate_to_sources(Strategy *strategy, bool parameters) {
    for (int place = strategy->leaders.count - 1; place >= 0; place--) {
        propagate_to_operands(strategy, strategy->leaders.items[place], parameters);
    }
}
