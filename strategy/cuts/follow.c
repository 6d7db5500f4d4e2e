#include "strategy/cuts/follow.h"

#include "parallel/pipeline/microbatch.h"

static const Layout *find_hint(const Hint *hints, int count, const Value *value) {
    for (const Value *key = value; key; key = key == value ? value->primal : NULL) {
        for (int index = 0; index < count; index++) {
            if (hints[index].value == key) {
                return hints[index].layout;
            }
        }
    }
    return NULL;
}

static void adopt(const Strategy *strategy, const Node *node, const Mapping *mapping, const Layout *layout,
                  bool close) {
    if (layout) {
        node_cuts_adopt(strategy->assignment->pool, &strategy_choice(strategy, node)->cuts, node->rule,
                        mapping, layout, close);
    }
}

static bool are_kin(const Node *a, const Node *b) {
    return a->leader == b->leader && a->origin == b->origin && a->phase == b->phase &&
           a->rule->operand_count > 0;
}

/* Hints bind. What kin have made only fills the factors that those leave open. */
static void take_hints(const Strategy *strategy, const Node *node, const Hint *hints, int count) {
    const Rule *rule = node->rule;
    for (int index = 0; index < rule->result_count; index++) {
        adopt(strategy, node, &rule->results[index], find_hint(hints, count, node->results[index]), true);
    }
    for (int index = 0; index < rule->operand_count; index++) {
        adopt(strategy, node, &rule->operands[index], find_hint(hints, count, node->operands[index]), true);
    }
    for (int index = 0; index < rule->operand_count; index++) {
        if (are_kin(node->operands[index]->node, node)) {
            adopt(strategy, node, &rule->operands[index],
                  assignment_layout(strategy->assignment, node->operands[index]), false);
        }
    }
}

static void offer_to_kin(const Strategy *strategy, const NodeList *nodes) {
    for (int place = nodes->count - 1; place >= 0; place--) {
        const Node *node = nodes->items[place];
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Value *operand = node->operands[index];
            if (are_kin(operand->node, node)) {
                const Layout *needed = node_cuts_operand(strategy->assignment->pool,
                                                         &strategy_choice(strategy, node)->cuts, node, index);
                adopt(strategy, operand->node, &operand->node->rule->results[value_index(operand)], needed,
                      false);
            }
        }
    }
}

void follow_hints(const Strategy *strategy, const NodeList *nodes, const Hint *hints, int hint_count) {
    for (int round = 0; round < 2;
         round++) { /* The second brings what came back from a later node forward again. */
        for (int place = 0; place < nodes->count; place++) {
            take_hints(strategy, nodes->items[place], hints, hint_count);
        }
        offer_to_kin(strategy, nodes);
    }
    for (int place = 0; place < nodes->count; place++) {
        strategy_choice(strategy, nodes->items[place])->cuts.closed = ~0U;
    }
}

static int leader_hints(const Strategy *strategy, const Node *leader, Hint *hints) {
    LayoutPool *pool = strategy->assignment->pool;
    const NodeCuts *cuts = &strategy_choice(strategy, leader)->cuts;
    int count = 0;
    for (int index = 0; index < leader->rule->operand_count; index++) {
        hints[count++] = (Hint){leader->operands[index], node_cuts_operand(pool, cuts, leader, index)};
    }
    for (int index = 0; index < leader->rule->result_count; index++) {
        hints[count++] = (Hint){leader->results[index], node_cuts_result(pool, cuts, leader, index)};
    }
    return count;
}

void follow_leaders(const Strategy *strategy, const NodeList *nodes) {
    Hint hints[MAX_OPERANDS + MAX_RESULTS];
    int hint_count = 0;
    const Node *leader = NULL;
    for (int place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        if (!place || node->leader != leader) {
            leader = node->leader;
            hint_count = leader_hints(strategy, leader, hints);
        }
        const NodeChoice *model = strategy_choice(strategy, leader);
        NodeChoice *choice = strategy_choice(strategy, node);
        choice->cuts = (NodeCuts){.ranks = model->cuts.ranks};
        choice->repeated = model->repeated && node->phase == PHASE_FORWARD;
        take_hints(strategy, node, hints, hint_count);
    }
    offer_to_kin(strategy, nodes);
}

static const Layout *update_layout(const Strategy *strategy, const Value *variable) {
    const Value *owner = strategy->updates[variable->id].parameter;
    variable = owner && shape_equal(&owner->shape, &variable->shape) ? owner : variable;
    const Layout *chosen = strategy->updates[variable->id].update;
    return chosen ? chosen : assignment_layout(strategy->assignment, variable);
}

/* The layout in which the update wants an operand. It runs once, after all micro-batches. */
static const Layout *wanted_by_update(const Strategy *strategy, const Value *operand) {
    LayoutPool *pool = strategy->assignment->pool;
    if (value_lasts(operand)) {
        return update_layout(strategy, operand);
    }
    if (!operand->primal || operand->node->phase != PHASE_BACKWARD) {
        return layout_without_microbatch(pool, assignment_layout(strategy->assignment, operand));
    }
    const Layout *chosen = strategy->updates[operand->primal->id].gradient;
    return chosen ? chosen : layout_without_microbatch(pool, update_layout(strategy, operand->primal));
}

void follow_parameters(const Strategy *strategy, const NodeList *nodes) {
    for (int place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        NodeCuts *cuts = &strategy_choice(strategy, node)->cuts;
        *cuts = (NodeCuts){.ranks = {0, strategy->assignment->ranks}};
        if (value_lasts(node->results[0])) {
            adopt(strategy, node, &node->rule->results[0], update_layout(strategy, node->results[0]), true);
        }
        for (int pass = 0; pass < 2; pass++) { /* Variables first, and they bind. */
            for (int index = 0; index < node->rule->operand_count; index++) {
                if (value_lasts(node->operands[index]) == (pass == 0)) {
                    adopt(strategy, node, &node->rule->operands[index],
                          wanted_by_update(strategy, node->operands[index]), pass == 0);
                }
            }
        }
    }
}

void follow_all(const Strategy *strategy) {
    const Assignment *assignment = strategy->assignment;
    const Graph *graph = assignment->graph;
    Arena scratch = {0};
    NodeList gradients = {0};
    NodeList updates = {0};
    NodeList expansions = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (id >= assignment->step_node_count) {
            LIST_PUSH(&scratch, &expansions, node);
        } else if (!node_leads(node)) {
            LIST_PUSH(&scratch, node->leader ? &gradients : &updates, node);
        }
    }
    follow_leaders(strategy, &gradients);
    follow_parameters(strategy, &updates);
    follow_leaders(strategy, &expansions);
    arena_release(&scratch);
}
