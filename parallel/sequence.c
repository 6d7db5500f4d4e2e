#include "parallel/sequence.h"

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

Sequence sequence_create(const Assignment *assignment, Arena *arena) {
    const Graph *graph = assignment->graph;
    Sequence sequence = {.stand_ins =
                             arena_copy(arena, graph->values.items, graph->values.count * sizeof(Value *)),
                         .uses = ARENA_ARRAY(arena, int, graph->values.count)};
    flatten(assignment, arena, &sequence, 0, assignment->step_node_count);
    drop_dead(graph, &sequence);
    return sequence;
}
