#include "parallel/assignment.h"

#include "ops/op.h"

#include <string.h>

typedef LIST(const Expansion *) Expansions;

static const Expansion *expand(Graph *graph, Node *node) {
    Expansion *expansion = ARENA_NEW(graph->arena, Expansion);
    graph->stamp = (Stamp){.origin = node->origin, .phase = node->phase, .leader = node};
    expansion->first = graph->nodes.count;
    node->op->decompose(graph, node, node->operands, expansion->results);
    expansion->end = graph->nodes.count;
    for (int index = 0; index < node->rule->result_count; index++) {
        Value *result = expansion->results[index];
        if (result->node->leader == node && !result->constant) {
            result->primal = node->results[index];
        }
    }
    return expansion;
}

Assignment *assignment_create(Graph *graph, LayoutPool *pool, int ranks, int node_size) {
    Arena *arena = graph->arena;
    Assignment *assignment = ARENA_NEW(arena, Assignment);
    *assignment = (Assignment){.graph = graph,
                               .pool = pool,
                               .ranks = ranks,
                               .node_size = node_size,
                               .microbatches = 1,
                               .step_node_count = graph->nodes.count};
    const Stamp stamp = graph->stamp;
    Expansions expansions = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        Node *node = graph->nodes.items[id];
        const Expansion *expansion = node->op->decompose ? expand(graph, node) : NULL;
        LIST_PUSH(arena, &expansions, expansion);
    }
    graph->stamp = stamp;
    assignment->nodes = ARENA_ARRAY(arena, NodeChoice, graph->nodes.count);
    assignment->pinned = ARENA_ARRAY(arena, const Layout *, graph->values.count);
    for (int id = 0; id < expansions.count; id++) {
        assignment->nodes[id].expansion = expansions.items[id];
    }
    assignment_clear(assignment);
    return assignment;
}

void assignment_clear(Assignment *assignment) {
    for (int id = 0; id < assignment->graph->nodes.count; id++) {
        NodeChoice *choice = &assignment->nodes[id];
        *choice = (NodeChoice){.cuts = {.ranks = {0, assignment->ranks}}, .expansion = choice->expansion};
    }
    memset(assignment->pinned, 0, assignment->graph->values.count * sizeof *assignment->pinned);
}

bool value_lasts(const Value *value) {
    return value->variable && value->variable->role != ROLE_INPUT;
}

bool node_is_free(const Node *node) {
    const Value *result = node->results[0];
    if (result->variable) {
        return !value_lasts(result);
    }
    return !node->op->decompose &&
           (!result->varies || node->op->positional || (node->op->view && !node->rule->window_count));
}

const Layout *assignment_layout(const Assignment *assignment, const Value *value) {
    if (assignment->pinned[value->id]) {
        return assignment->pinned[value->id];
    }
    const NodeCuts *cuts = &assignment->nodes[value->node->id].cuts;
    return layout_reduced(assignment->pool,
                          node_cuts_result(assignment->pool, cuts, value->node, value_index(value)));
}
