#include "core/graph.h"

#include <string.h>

Graph *graph_create(Arena *arena, Error *error) {
    static const Rule NO_RULE = {.result_count = 1};
    Graph *graph = ARENA_NEW(arena, Graph);
    *graph = (Graph){.arena = arena, .error = error, .rules = {.arena = arena}, .scalars = {.arena = arena}};
    graph->poison = ARENA_NEW(arena, Value);
    graph->poison->node = ARENA_NEW(arena, Node);
    graph->poison->node->rule = &NO_RULE;
    for (int index = 0; index < MAX_RESULTS; index++) {
        graph->poison->node->results[index] = graph->poison;
    }
    return graph;
}

Value *graph_refuse(Graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(graph->error, STATUS_BAD_INPUT, format, arguments);
    va_end(arguments);
    return graph->poison;
}

const Rule *graph_keep_rule(Graph *graph, const Rule *rule) {
    void **slot = table_slot(&graph->rules, rule, sizeof *rule);
    if (!*slot) {
        *slot = arena_copy(graph->arena, rule, sizeof *rule);
    }
    return *slot;
}

Node *graph_append(Graph *graph, const Node *model) {
    Node *node = arena_copy(graph->arena, model, sizeof *model);
    node->id = graph->nodes.count;
    node->origin = graph->stamp.origin;
    node->phase = graph->stamp.phase;
    node->leader = graph->stamp.leader;
    node->chunk = graph->stamp.chunk;
    node->fleeting = graph->stamp.fleeting;
    LIST_PUSH(graph->arena, &graph->nodes, node);
    return node;
}

Value *graph_add_result(Graph *graph, Node *node, int index, DType dtype, Shape shape) {
    Value *value = ARENA_NEW(graph->arena, Value);
    *value = (Value){.id = graph->values.count, .dtype = dtype, .shape = shape, .node = node};
    for (int operand = 0; operand < node->rule->operand_count; operand++) {
        value->varies |= node->operands[operand]->varies;
    }
    LIST_PUSH(graph->arena, &graph->values, value);
    node->results[index] = value;
    return value;
}

Node *graph_append_copy(Graph *graph, const Node *node, Value *const *operands) {
    Node *copy = graph_append(graph, node);
    for (int index = 0; index < node->rule->operand_count; index++) {
        copy->operands[index] = operands[index];
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        const Value *old = node->results[index];
        Value *result = graph_add_result(graph, copy, index, old->dtype, old->shape);
        result->name = old->name;
        result->constant = old->constant;
        result->variable = old->variable;
        if (result->variable) {
            result->varies = true;
            LIST_PUSH(graph->arena, &graph->variables, result);
        }
    }
    return copy;
}

void graph_add_output(Graph *graph, const char *name, Value *value) {
    LIST_PUSH(graph->arena, &graph->outputs, (Output){.name = name, .value = value});
}

void graph_add_update(Graph *graph, Value *variable, Value *value) {
    LIST_PUSH(graph->arena, &graph->updates, (Update){.variable = variable, .value = value});
}

Value *graph_find_output(const Graph *graph, const char *name) {
    for (int index = 0; index < graph->outputs.count; index++) {
        if (!strcmp(graph->outputs.items[index].name, name)) {
            return graph->outputs.items[index].value;
        }
    }
    return NULL;
}

Value *graph_find_variable(const Graph *graph, const char *name) {
    for (int index = 0; index < graph->variables.count; index++) {
        if (!strcmp(graph->variables.items[index]->variable->name, name)) {
            return graph->variables.items[index];
        }
    }
    return NULL;
}

bool *graph_live_nodes(const Graph *graph, Arena *arena) {
    bool *live = ARENA_ARRAY(arena, bool, graph->nodes.count);
    for (int index = 0; index < graph->outputs.count; index++) {
        live[graph->outputs.items[index].value->node->id] = true;
    }
    for (int index = 0; index < graph->updates.count; index++) {
        live[graph->updates.items[index].variable->node->id] = true;
        live[graph->updates.items[index].value->node->id] = true;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int index = 0; live[id] && index < node->rule->operand_count; index++) {
            live[node->operands[index]->node->id] = true;
        }
    }
    return live;
}

int64_t value_bytes(const Value *value) {
    return shape_count(&value->shape) * dtype_size(value->dtype);
}

int value_index(const Value *value) {
    int index = 0;
    while (value->node->results[index] != value) {
        index++;
    }
    return index;
}
