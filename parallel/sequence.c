#include "parallel/sequence.h"

#include "core/integer.h"
#include "ops/op.h"

#include <stdlib.h>

typedef struct {
    const Node *node;
    int place;
    int time;
} Timed;

static void flatten(const Assignment *assignment, Arena *arena, Sequence *sequence, int first, int end) {
    for (int id = first; id < end; id++) {
        const Node *node = assignment->graph->nodes.items[id];
        const NodeChoice *choice = &assignment->nodes[id];
        if (!node_cuts_decompose(&choice->cuts, node)) {
            LIST_PUSH(arena, &sequence->nodes, node);
            continue;
        }
        flatten(assignment, arena, sequence, choice->expansion->first, choice->expansion->end);
        for (int index = 0; index < node->rule->result_count; index++) {
            sequence->stand_ins[node->results[index]->id] =
                sequence->stand_ins[choice->expansion->results[index]->id];
        }
    }
}

static const Value *operand_of(const Sequence *sequence, const Node *node, int index) {
    return sequence->stand_ins[node->operands[index]->id];
}

static void drop_dead(const Graph *graph, Sequence *sequence) {
    for (int index = 0; index < graph->outputs.count; index++) {
        sequence->uses[sequence->stand_ins[graph->outputs.items[index].value->id]->id]++;
    }
    for (int index = 0; index < graph->updates.count; index++) {
        sequence->uses[sequence->stand_ins[graph->updates.items[index].value->id]->id]++;
    }
    for (int place = sequence->nodes.count - 1; place >= 0; place--) {
        const Node *node = sequence->nodes.items[place];
        bool live = value_lasts(node->results[0]);
        for (int index = 0; index < node->rule->result_count; index++) {
            live |= sequence->uses[node->results[index]->id] > 0;
        }
        for (int index = 0; live && index < node->rule->operand_count; index++) {
            sequence->uses[operand_of(sequence, node, index)->id]++;
        }
        sequence->nodes.items[place] = live ? node : NULL;
    }
    int kept = 0;
    for (int place = 0; place < sequence->nodes.count; place++) {
        if (sequence->nodes.items[place]) {
            sequence->nodes.items[kept++] = sequence->nodes.items[place];
        }
    }
    sequence->nodes.count = kept;
}

/* By node id: the last place before the updates that reads the node's result, also through views, or makes
 * it. */
static int *last_reads(const Graph *graph, const Sequence *sequence, Arena *arena) {
    int *last = ARENA_ARRAY(arena, int, graph->nodes.count);
    for (int place = sequence->nodes.count - 1; place >= 0; place--) {
        const Node *node = sequence->nodes.items[place];
        if (node->phase == PHASE_UPDATE) {
            continue;
        }
        const int reads = node->op->view ? (int)larger(last[node->id], place) : place;
        for (int index = 0; index < node->rule->operand_count; index++) {
            int *operand = &last[operand_of(sequence, node, index)->node->id];
            *operand = (int)larger(*operand, reads);
        }
    }
    return last;
}

static int compare_times(const void *a, const void *b) {
    const Timed *x = a;
    const Timed *y = b;
    return x->time != y->time ? x->time - y->time : x->place - y->place;
}

/* A node of the update goes after the last thing that it waits for. One that waits for no gradient, such as a
 * weight's decay, goes with its first user. */
static void hoist_updates(const Graph *graph, Sequence *sequence, Arena *arena) {
    const int count = sequence->nodes.count;
    const int *last = last_reads(graph, sequence, arena);
    int *times = ARENA_ARRAY(arena, int, graph->nodes.count);
    int *first_use = ARENA_ARRAY(arena, int, graph->nodes.count);
    bool *waits = ARENA_ARRAY(arena, bool, graph->nodes.count);
    for (int place = 0; place < count; place++) {
        const Node *node = sequence->nodes.items[place];
        first_use[node->id] = count;
        times[node->id] = node->phase == PHASE_UPDATE ? 0 : place;
        waits[node->id] = node->phase != PHASE_UPDATE && node->rule->operand_count > 0;
        for (int index = 0; node->phase == PHASE_UPDATE && index < node->rule->operand_count; index++) {
            const Value *operand = operand_of(sequence, node, index);
            const int ready =
                (int)larger(times[operand->node->id], value_lasts(operand) ? last[operand->node->id] : 0);
            times[node->id] = (int)larger(times[node->id], ready);
            waits[node->id] |= waits[operand->node->id];
        }
    }
    Timed *timed = ARENA_ARRAY(arena, Timed, count);
    for (int place = count - 1; place >= 0; place--) {
        const Node *node = sequence->nodes.items[place];
        int time = node->phase == PHASE_UPDATE && !waits[node->id] ? first_use[node->id] : times[node->id];
        timed[place] = (Timed){.node = node, .place = place, .time = time};
        for (int index = 0; index < node->rule->operand_count; index++) {
            int *operand = &first_use[operand_of(sequence, node, index)->node->id];
            *operand = (int)smaller(*operand, time);
        }
    }
    qsort(timed, count, sizeof *timed, compare_times);
    for (int place = 0; place < count; place++) {
        sequence->nodes.items[place] = timed[place].node;
    }
}

Sequence sequence_create(const Assignment *assignment, Arena *arena) {
    const Graph *graph = assignment->graph;
    Sequence sequence = {.stand_ins =
                             arena_copy(arena, graph->values.items, graph->values.count * sizeof(Value *)),
                         .uses = ARENA_ARRAY(arena, int, graph->values.count)};
    flatten(assignment, arena, &sequence, 0, assignment->step_node_count);
    drop_dead(graph, &sequence);
    hoist_updates(graph, &sequence, arena);
    return sequence;
}
