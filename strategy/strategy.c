#include "strategy/strategy.h"

#include "ops/op.h"

#include <string.h>

Group *graph_groups(const Graph *graph, int node_count, Arena *arena) {
    const int count = graph->user_nodes.count;
    Group *groups = ARENA_ARRAY(arena, Group, count + 1);
    Table by_origin = {.arena = arena};
    for (int index = 0; index <= count; index++) {
        const UserNode *user = index < count ? &graph->user_nodes.items[index] : NULL;
        const Origin *origin = user ? user->origin : NULL;
        groups[index] = (Group){.user = user, .name = origin ? origin->name : LOSS_NODE_NAME};
        *table_slot(&by_origin, &origin, sizeof origin) = &groups[index];
    }
    for (int id = 0; id < node_count; id++) {
        const Node *node = graph->nodes.items[id];
        Group *group = table_find(&by_origin, &node->origin, sizeof node->origin);
        if (group && node->phase == PHASE_FORWARD && node->rule->operand_count > 0) {
            LIST_PUSH(arena, &group->nodes, node);
        }
    }
    return groups;
}

static void link_optimizer_state(const Strategy *strategy) {
    const Graph *graph = strategy->assignment->graph;
    Arena scratch = {0};
    Table values = {.arena = &scratch};
    for (int index = 0; index < graph->variables.count; index++) {
        Value *value = graph->variables.items[index];
        *table_slot(&values, &value->variable, sizeof value->variable) = value;
        strategy->updates[value->id].parameter =
            table_find(&values, &value->variable->parameter, sizeof value->variable->parameter);
    }
    arena_release(&scratch);
}

void strategy_clear(Strategy *strategy, const Cluster *cluster, Staging staging) {
    const Graph *graph = strategy->assignment->graph;
    strategy->staging = staging;
    memset(strategy->placed, 0, graph->nodes.count * sizeof *strategy->placed);
    strategy->stages = (Stages){.count = staging.stages, .ranks = cluster->ranks, .grain = staging.grain};
    strategy->assignment->ranks = stages_widest(&strategy->stages);
    strategy->assignment->node_size = cluster->ranks_per_node;
    assignment_clear(strategy->assignment);
    memset(strategy->reasons, 0, graph->nodes.count * sizeof *strategy->reasons);
    memset(strategy->updates, 0, graph->values.count * sizeof *strategy->updates);
    link_optimizer_state(strategy);
}

Strategy *strategy_create(const PlanRequest *request) {
    Graph *graph = request->graph;
    Arena *arena = graph->arena;
    LayoutPool *pool =
        request->companion ? request->companion->strategy->assignment->pool : ARENA_NEW(arena, LayoutPool);
    if (!request->companion) {
        *pool = layout_pool(arena);
    }
    Assignment *assignment =
        assignment_create(graph, pool, request->cluster.ranks, request->cluster.ranks_per_node);
    Strategy *strategy = ARENA_NEW(arena, Strategy);
    *strategy = (Strategy){.assignment = assignment,
                           .parallelism = request->parallelism,
                           .group_count = graph->user_nodes.count + 1,
                           .groups = graph_groups(graph, assignment->step_node_count, arena),
                           .placed = ARENA_ARRAY(arena, int, graph->nodes.count),
                           .reasons = ARENA_ARRAY(arena, Reason, graph->nodes.count),
                           .updates = ARENA_ARRAY(arena, UpdateChoice, graph->values.count)};
    for (int id = 0; id < assignment->step_node_count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node_leads(node)) {
            LIST_PUSH(arena, &strategy->leaders, node);
        }
    }
    return strategy;
}

Strategy strategy_copy(const Strategy *strategy, Arena *arena) {
    const Graph *graph = strategy->assignment->graph;
    Strategy copy = *strategy;
    Assignment *assignment = copy.assignment = arena_copy(arena, strategy->assignment, sizeof *assignment);
    assignment->nodes = arena_copy(arena, assignment->nodes, graph->nodes.count * sizeof *assignment->nodes);
    assignment->pinned =
        arena_copy(arena, assignment->pinned, graph->values.count * sizeof *assignment->pinned);
    copy.reasons = arena_copy(arena, copy.reasons, graph->nodes.count * sizeof *copy.reasons);
    copy.updates = arena_copy(arena, copy.updates, graph->values.count * sizeof *copy.updates);
    return copy;
}

bool node_leads(const Node *node) {
    const Variable *variable = node->results[0]->variable;
    return variable ? variable->role != ROLE_OPTIMIZER : node->phase == PHASE_FORWARD;
}

bool node_is_heavy(const Node *node) {
    const Rule *rule = node->rule;
    bool sums = false;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        sums |= mapping_axis(&rule->results[0], factor) < 0 && !rule->factors[factor].indexed;
    }
    return sums && rule->operand_count >= 2 && dtype_is_float(node->operands[0]->dtype) &&
           dtype_is_float(node->operands[1]->dtype);
}

void strategy_place(Strategy *strategy, const Value *value, const Layout *layout, Reason reason) {
    const Node *node = value->node;
    NodeCuts *cuts = &strategy_choice(strategy, node)->cuts;
    node_cuts_adopt(strategy->assignment->pool, cuts, node->rule, &node->rule->results[value_index(value)],
                    layout, true);
    if (strategy->reasons[node->id] == REASON_NONE) {
        strategy->reasons[node->id] = reason;
    }
}

const Layout *group_input_layout(const Strategy *strategy, const Group *group, const Value *value) {
    LayoutPool *pool = strategy->assignment->pool;
    for (int place = 0; place < group->nodes.count; place++) {
        const Node *node = group->nodes.items[place];
        for (int index = 0; index < node->rule->operand_count; index++) {
            if (node->operands[index] == value) {
                return layout_without_halo(
                    pool, node_cuts_operand(pool, &strategy_choice(strategy, node)->cuts, node, index));
            }
        }
    }
    return NULL;
}
