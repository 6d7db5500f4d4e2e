#include "strategy/cuts/zero.h"

#include "ops/op.h"

bool *updated_sparsely(const Graph *graph, Arena *arena) {
    bool *sparse = ARENA_ARRAY(arena, bool, graph->values.count);
    for (int index = 0; index < graph->updates.count; index++) {
        sparse[graph->updates.items[index].variable->id] =
            graph->updates.items[index].value->node->op->in_place;
    }
    return sparse;
}

void zero_spread(const Strategy *strategy, const Value *parameter, ZeroLevel level) {
    const Assignment *assignment = strategy->assignment;
    const Layout *kept = assignment_layout(assignment, parameter);
    const Digits replicas = layout_replica_digits(kept);
    const Layout *spread =
        level == ZERO_NOTHING || !replicas.count ? NULL : layout_spread(assignment->pool, kept, &replicas);
    strategy->updates[parameter->id] =
        (UpdateChoice){.update = spread, .gradient = level == ZERO_OPTIMIZER ? kept : spread};
    if (level == ZERO_WEIGHTS) {
        NodeChoice *choice = strategy_choice(strategy, parameter->node);
        choice->repeated = true;
        choice->cuts = (NodeCuts){.ranks = kept->ranks};
        node_cuts_adopt(assignment->pool, &choice->cuts, parameter->node->rule,
                        &parameter->node->rule->results[0], spread ? spread : kept, true);
        assignment->pinned[parameter->id] = NULL;
    }
}

void zero_spread_all(const Strategy *strategy, ZeroLevel level) {
    const Graph *graph = strategy->assignment->graph;
    Arena scratch = {0};
    const bool *sparse = updated_sparsely(graph, &scratch);
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        const Reason reason = strategy->reasons[value->node->id];
        const bool settled = reason == REASON_SAVED_PLAN || reason == REASON_SEARCH;
        if (value->variable->role == ROLE_PARAMETER && !settled &&
            (!sparse[value->id] || level == ZERO_WEIGHTS)) {
            zero_spread(strategy, value, level);
        }
    }
    arena_release(&scratch);
}
