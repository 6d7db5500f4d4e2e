/* The order in which nodes run. The optimizer comes forward into the backward pass, so that each gradient is
 * used while it is cached and then freed. Only the graph is looked at, so all ranks get the same order of
 * moves.
 *
 * A node that keeps its place has twice its id as its time, and the odd times between are for those that
 * float. Nodes of one time keep the graph's order. */
#include "core/integer.h"
#include "parallel/program/passes.h"

#include <limits.h>

enum {
    NEAR_HEAVY_NODES = 2, /* How many contractions a weight's gradient may wait for, to meet its update. */
    TINY_ELEMENTS = 16,
};

typedef struct {
    const Graph *graph;
    const bool *live;
    int *times;        /* This and the next five are by node id. */
    int *needed;       /* The earliest time of a user. */
    int *next_heavy;   /* The first heavy node after this one, outside the update. */
    int *heavy_counts; /* Of those up to this one. */
    bool *pinned;      /* Keeps its place, as a user of it does, or because an update waits for it. */
    bool *first;       /* It belongs to the prologue. */
    int *last_reads;   /* By a variable's value id: the last node outside the update that reads it. */
} Ordering;

static bool is_source(const Node *node) {
    return node->results[0]->variable || node->results[0]->constant;
}

static bool is_heavy(const Node *node) {
    return node->op->fast && node->phase != PHASE_UPDATE;
}

static void count_heavy_nodes(Ordering *ordering) {
    int count = ordering->graph->nodes.count;
    int seen = 0;
    for (int id = 0; id < count; id++) {
        seen += ordering->live[id] && is_heavy(ordering->graph->nodes.items[id]);
        ordering->heavy_counts[id] = seen;
    }
    int next = -1;
    for (int id = count - 1; id >= 0; id--) {
        ordering->next_heavy[id] = next < 0 ? count - 1 : next;
        next = ordering->live[id] && is_heavy(ordering->graph->nodes.items[id]) ? id : next;
    }
}

static void find_last_reads(Ordering *ordering, Arena *temporary) {
    const Graph *graph = ordering->graph;
    const Value **viewed = ARENA_ARRAY(temporary, const Value *, graph->values.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        const Value *result = node->results[0];
        bool views = node->op->view || node->op == &op_move;
        viewed[result->id] = result->variable ? result : views ? viewed[node->operands[0]->id] : NULL;
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Value *variable = viewed[node->operands[index]->id];
            if (variable && ordering->live[id] && node->phase != PHASE_UPDATE) {
                ordering->last_reads[variable->id] = id;
            }
        }
    }
}

/* A gradient's move starts at once and is awaited only after the next heavy node, which hides it. */
static bool moves_computed_value(const Node *node) {
    return node->op == &op_move && !is_source(node->operands[0]->node);
}

static bool is_tiny(const Node *node) {
    return shape_count(&node->results[0]->shape) <= TINY_ELEMENTS;
}

/* A tiny move of what the inputs alone decide, such as a count of targets, goes first with all that it needs.
 * Ranks then do not wait for one another in mid-step. */
static void find_prologue(Ordering *ordering, Arena *temporary) {
    const Graph *graph = ordering->graph;
    bool *from_inputs = ARENA_ARRAY(temporary, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        const Variable *variable = node->results[0]->variable;
        from_inputs[id] = (!variable || variable->role == ROLE_INPUT) && !node->op->fast;
        for (int index = 0; index < node->rule->operand_count; index++) {
            from_inputs[id] &= from_inputs[node->operands[index]->node->id];
        }
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        ordering->first[id] |= from_inputs[id] && node->op == &op_move && is_tiny(node);
        for (int index = 0; index < node->rule->operand_count; index++) {
            ordering->first[node->operands[index]->node->id] |= ordering->first[id];
        }
    }
}

/* What little follows a move on the way to an output, such as the loss, goes last for the same reason. */
static void schedule_epilogue(Ordering *ordering, Arena *temporary) {
    const Graph *graph = ordering->graph;
    bool *urgent = ARENA_ARRAY(temporary, bool, graph->nodes.count);
    for (int index = 0; index < graph->updates.count; index++) {
        urgent[graph->updates.items[index].value->node->id] = true;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        urgent[id] |= node->op == &op_move || is_source(node) || !is_tiny(node);
        for (int index = 0; index < node->rule->operand_count; index++) {
            urgent[id] |= !is_tiny(node->operands[index]->node);
        }
        for (int index = 0; ordering->live[id] && index < node->rule->operand_count; index++) {
            urgent[node->operands[index]->node->id] |= urgent[id];
        }
        ordering->times[id] = urgent[id] ? ordering->times[id] : 2 * graph->nodes.count - 1;
    }
}

static void schedule_early(Ordering *ordering) {
    const Graph *graph = ordering->graph;
    for (int index = 0; index < graph->updates.count; index++) {
        const Update *update = &graph->updates.items[index];
        int *time = &ordering->times[update->value->node->id];
        int last_read = ordering->last_reads[update->variable->id];
        *time = (int)larger(*time, 2 * last_read + 1);
        ordering->pinned[last_read] = true;
    }
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        bool floats = node->phase == PHASE_UPDATE;
        int time = ordering->first[id] || is_source(node) ? 0 : floats ? ordering->times[id] : 2 * id;
        for (int index = 0; index < node->rule->operand_count; index++) {
            const Node *producer = node->operands[index]->node;
            int ready = ordering->times[producer->id];
            bool waits = floats && moves_computed_value(producer);
            time = (int)larger(larger(time, ready),
                               (waits ? 2 * ordering->next_heavy[ready / 2] : ready) | floats);
        }
        ordering->times[id] = time;
    }
}

static bool shrinks(const Node *node) {
    return node->rule->operand_count == 1 && value_bytes(node->results[0]) < value_bytes(node->operands[0]);
}

/* Whether the node is better run just before its first user than as soon as it can. */
static bool follows_user(const Ordering *ordering, const Node *node) {
    int needed = ordering->needed[node->id];
    if (needed == INT_MAX || is_source(node) || ordering->first[node->id] || moves_computed_value(node) ||
        shrinks(node)) {
        return false;
    }
    return node->phase == PHASE_UPDATE ||
           (node->phase == PHASE_BACKWARD && !ordering->pinned[node->id] &&
            (node->op->view || node->op->fast) &&
            ordering->heavy_counts[needed / 2] - ordering->heavy_counts[node->id] <= NEAR_HEAVY_NODES);
}

static void schedule_late(Ordering *ordering) {
    const Graph *graph = ordering->graph;
    for (int id = 0; id < graph->nodes.count; id++) {
        ordering->needed[id] = INT_MAX;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        bool follows = follows_user(ordering, node);
        if (follows) {
            ordering->times[id] = ordering->needed[id];
        }
        for (int index = 0; ordering->live[id] && index < node->rule->operand_count; index++) {
            int producer = node->operands[index]->node->id;
            ordering->needed[producer] = (int)smaller(ordering->needed[producer], ordering->times[id]);
            ordering->pinned[producer] |= node->phase != PHASE_UPDATE && !(follows && node->op->view);
        }
    }
}

static NodeList sort_by_time(const Ordering *ordering, Arena *temporary) {
    int count = ordering->graph->nodes.count;
    int *starts = ARENA_ARRAY(temporary, int, 2 * count + 1);
    for (int id = 0; id < count; id++) {
        starts[ordering->times[id] + 1] += ordering->live[id];
    }
    for (int time = 0; time < 2 * count; time++) {
        starts[time + 1] += starts[time];
    }
    NodeList nodes = {.items = ARENA_ARRAY(temporary, const Node *, count), .count = starts[2 * count]};
    for (int id = 0; id < count; id++) {
        if (ordering->live[id]) {
            nodes.items[starts[ordering->times[id]]++] = ordering->graph->nodes.items[id];
        }
    }
    return nodes;
}

NodeList order_nodes(const Graph *graph, Arena *temporary) {
    int count = graph->nodes.count;
    Ordering ordering = {
        .graph = graph,
        .live = graph_live_nodes(graph, temporary),
        .times = ARENA_ARRAY(temporary, int, count),
        .needed = ARENA_ARRAY(temporary, int, count),
        .next_heavy = ARENA_ARRAY(temporary, int, count),
        .heavy_counts = ARENA_ARRAY(temporary, int, count),
        .first = ARENA_ARRAY(temporary, bool, count),
        .pinned = ARENA_ARRAY(temporary, bool, count),
        .last_reads = ARENA_ARRAY(temporary, int, graph->values.count),
    };
    count_heavy_nodes(&ordering);
    find_last_reads(&ordering, temporary);
    find_prologue(&ordering, temporary);
    schedule_early(&ordering);
    schedule_late(&ordering);
    schedule_epilogue(&ordering, temporary);
    return sort_by_time(&ordering, temporary);
}
