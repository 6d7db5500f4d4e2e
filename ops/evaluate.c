#include "ops/evaluate.h"

#include "ops/build.h"

#include <stdlib.h>

typedef LIST(const Node *) Nodes;

/* Where the tensors of values are: in an array by id, or in a table for a few values of a large graph. */
typedef struct {
    Tensor *by_id;
    Table by_value;
    Arena *arena;
    Error *error;
} Evaluation;

static Tensor *tensor_for(Evaluation *evaluation, const Value *value) {
    if (evaluation->by_id) {
        return &evaluation->by_id[value->id];
    }
    void **slot = table_slot(&evaluation->by_value, &value, sizeof value);
    *slot = *slot ? *slot : ARENA_NEW(evaluation->arena, Tensor);
    return *slot;
}

static int compare_ids(const void *a, const void *b) {
    return (*(const Node *const *)a)->id - (*(const Node *const *)b)->id;
}

/* The nodes that the values depend on, in order, stopping at values that have a tensor in `given`. */
static Nodes needed_nodes(const Value *const *values, int count, const Tensor *given, Arena *arena) {
    Nodes nodes = {0};
    Table seen = {.arena = arena};
    for (int next = -1; next < nodes.count; next++) {
        const Value *const *operands = next < 0 ? values : (const Value *const *)nodes.items[next]->operands;
        const int operand_count = next < 0 ? count : nodes.items[next]->rule->operand_count;
        for (int index = 0; index < operand_count; index++) {
            Node *node = operands[index]->node;
            void **slot = table_slot(&seen, &node, sizeof node);
            if (!*slot && !(given && given[operands[index]->id].data)) {
                *slot = node;
                LIST_PUSH(arena, &nodes, node);
            }
        }
    }
    if (nodes.count) {
        qsort(nodes.items, nodes.count, sizeof *nodes.items, compare_ids);
    }
    return nodes;
}

static bool evaluate_composite(Evaluation *evaluation, const Node *node, const Tensor *operands) {
    Graph *graph = graph_create(evaluation->arena, evaluation->error);
    graph->stamp.origin = node->origin;
    Value *inputs[MAX_OPERANDS];
    Value *results[MAX_RESULTS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        inputs[index] = build_constant(graph, &operands[index]);
    }
    node->op->decompose(graph, node, inputs, results);
    Tensor *tensors = ARENA_ARRAY(evaluation->arena, Tensor, graph->values.count);
    if (graph_failed(graph) || !evaluate_values(graph, results, node->rule->result_count, tensors,
                                                evaluation->arena, evaluation->error)) {
        return false;
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        *tensor_for(evaluation, node->results[index]) = tensors[results[index]->id];
    }
    return true;
}

static bool evaluate_node(Evaluation *evaluation, const Node *node) {
    const Value *first = node->results[0];
    if (first->variable) {
        return REFUSE(evaluation->error, "the value of '%s' is needed, but is only known when the model runs",
                      first->variable->name);
    }
    if (first->constant && tensor_is_dense(first->constant)) {
        *tensor_for(evaluation, first) = *first->constant;
        return true;
    }
    Tensor operands[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = *tensor_for(evaluation, node->operands[index]);
    }
    if (node->op->decompose) {
        return evaluate_composite(evaluation, node, operands);
    }
    Call call = op_whole_call(node, operands, evaluation->error);
    for (int index = 0; index < node->rule->result_count; index++) {
        Tensor *result = &call.results[index];
        if (!tensor_allocate(evaluation->arena, result->dtype, result->shape, result, evaluation->error)) {
            return false;
        }
        *tensor_for(evaluation, node->results[index]) = *result;
    }
    node->op->reference(&call);
    return !error_is_set(evaluation->error);
}

static bool evaluate_needed(Evaluation *evaluation, Value *const *wanted, int count) {
    Nodes nodes = needed_nodes((const Value *const *)wanted, count, evaluation->by_id, evaluation->arena);
    bool fine = true;
    for (int index = 0; fine && index < nodes.count; index++) {
        fine = evaluate_node(evaluation, nodes.items[index]);
    }
    return fine;
}

bool evaluate_values(const Graph *graph, Value *const *wanted, int count, Tensor *tensors, Arena *arena,
                     Error *error) {
    return !graph_failed(graph) &&
           evaluate_needed(&(Evaluation){.by_id = tensors, .arena = arena, .error = error}, wanted, count);
}

bool value_is_static(const Value *value) {
    return !value->varies;
}

const Tensor *evaluate_constant(Graph *graph, Value *value) {
    if (value->constant || graph_failed(graph)) {
        return value->constant;
    }
    Arena scratch = {0};
    Evaluation evaluation = {.by_value = {.arena = &scratch}, .arena = &scratch, .error = graph->error};
    Tensor *kept = ARENA_NEW(graph->arena, Tensor);
    bool fine = evaluate_needed(&evaluation, &value, 1) &&
                tensor_allocate(graph->arena, value->dtype, value->shape, kept, graph->error);
    if (fine) {
        tensor_copy(kept, tensor_for(&evaluation, value));
    }
    arena_release(&scratch);
    return fine ? kept : NULL;
}
