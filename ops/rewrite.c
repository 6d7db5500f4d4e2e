#include "ops/rewrite.h"

static void copy_node(Rewrite *rewrite, const Node *node, Replacer *replace, void *context) {
    Graph *target = rewrite->target;
    Value *operands[MAX_OPERANDS] = {0};
    Value *results[MAX_RESULTS] = {target->poison, target->poison, target->poison, target->poison};
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = rewrite->values[node->operands[index]->id];
    }
    target->stamp = (Stamp){.origin = node->origin,
                            .phase = node->phase,
                            .chunk = node->chunk,
                            .fleeting = node->fleeting,
                            .leader = node->leader ? rewrite->nodes[node->leader->id] : NULL};
    const bool replaced = replace && replace(rewrite, node, operands, results, context);
    Node *copy = replaced ? NULL : graph_append_copy(target, node, operands);
    rewrite->nodes[node->id] = copy;
    for (int index = 0; index < node->rule->result_count; index++) {
        const Value *old = node->results[index];
        Value *fresh = copy ? copy->results[index] : results[index];
        rewrite->values[old->id] = fresh;
        if (!fresh->name && !fresh->constant) {
            fresh->name = old->name;
        }
        if (copy && old->primal) {
            fresh->primal = rewrite->values[old->primal->id];
        }
    }
}

static void copy_user_node(const Rewrite *rewrite, UserNode user) {
    Value **inputs = ARENA_ARRAY(rewrite->target->arena, Value *, user.input_count);
    Shape *shapes = ARENA_ARRAY(rewrite->target->arena, Shape, user.input_count);
    for (int index = 0; index < user.input_count; index++) {
        shapes[index] = user.inputs[index] ? user.inputs[index]->shape
                        : user.shapes      ? user.shapes[index]
                                           : SCALAR_SHAPE;
        inputs[index] = user.inputs[index] ? rewrite->values[user.inputs[index]->id] : NULL;
    }
    user.inputs = inputs;
    user.shapes = shapes;
    LIST_PUSH(rewrite->target->arena, &rewrite->target->user_nodes, user);
}

Rewrite graph_rewrite(const Graph *source, Replacer *replace, void *context) {
    Arena *arena = source->arena;
    Rewrite rewrite = {.source = source,
                       .target = graph_create(arena, source->error),
                       .values = ARENA_ARRAY(arena, Value *, source->values.count),
                       .nodes = ARENA_ARRAY(arena, Node *, source->nodes.count)};
    if (graph_failed(source)) {
        return rewrite;
    }
    const bool *live = graph_live_nodes(source, arena);
    for (int id = 0; id < source->nodes.count && !graph_failed(source); id++) {
        const Node *node = source->nodes.items[id];
        if (live[id] || node->results[0]->variable) {
            copy_node(&rewrite, node, replace, context);
        }
    }
    Graph *target = rewrite.target;
    target->stamp = (Stamp){0};
    for (int index = 0; index < source->user_nodes.count; index++) {
        copy_user_node(&rewrite, source->user_nodes.items[index]);
    }
    for (int index = 0; index < source->outputs.count && !graph_failed(source); index++) {
        const Output *output = &source->outputs.items[index];
        graph_add_output(target, output->name, rewrite.values[output->value->id]);
    }
    for (int index = 0; index < source->updates.count && !graph_failed(source); index++) {
        const Update *update = &source->updates.items[index];
        graph_add_update(target, rewrite.values[update->variable->id], rewrite.values[update->value->id]);
    }
    return rewrite;
}
