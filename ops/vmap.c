#include "ops/vmap.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/lookup.h"
#include "ops/primitives/view.h"

#include <string.h>

static const Op op_placeholder = {.name = "placeholder"};

Value *build_placeholder(Graph *graph, DType dtype, Shape shape) {
    Rule rule = {.result_count = 1};
    rule.results[0] = rule_add_factors(&rule, &shape);
    Value *value = op_apply(graph, &(NodeSpec){.op = &op_placeholder, .rule = &rule, .dtypes = {dtype}})[0];
    value->varies = true;
    return value;
}

Value *build_moved_axis(Graph *graph, Value *x, int from, int to) {
    int permutation[MAX_RANK];
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        permutation[axis] = axis == to ? from : next++;
    }
    return build_transpose(graph, x, permutation);
}

/* The item's shape after the batch, with dimensions of 1 between them up to `rank` in all. */
static Shape batched_shape(Graph *graph, int64_t size, const Shape *item, int rank) {
    if (rank > MAX_RANK) {
        graph_refuse(graph, "batching a tensor of shape %s would give it more than %d dimensions",
                     shape_text(item).text, MAX_RANK);
        return *item;
    }
    Shape shape = {.rank = rank, .dims = {size}};
    for (int axis = 1; axis < rank; axis++) {
        shape.dims[axis] = axis < rank - item->rank ? 1 : item->dims[axis - (rank - item->rank)];
    }
    return shape;
}

static Value *build_repeated(Graph *graph, Value *x, int64_t size) {
    return build_broadcast(graph, x, batched_shape(graph, size, &x->shape, x->shape.rank + 1));
}

void batching_repeat(Graph *graph, Batching *batching, int operand) {
    if (!batching->batched[operand]) {
        batching->operands[operand] = build_repeated(graph, batching->operands[operand], batching->size);
        batching->batched[operand] = true;
    }
}

Value *build_folded_batch(Graph *graph, Value *x, int axis) {
    if (graph_failed(graph)) {
        return graph->poison;
    }
    Shape shape = shape_without(&x->shape, 0);
    shape.dims[axis] *= x->shape.dims[0];
    return build_reshape(graph, build_moved_axis(graph, x, 0, axis), shape);
}

Value *build_unfolded_batch(Graph *graph, Value *x, int axis, int64_t size, Shape item) {
    Shape shape = batched_shape(graph, size, &item, item.rank + 1);
    memcpy(shape.dims, item.dims, (size_t)axis * sizeof *item.dims);
    shape.dims[axis] = size;
    return build_moved_axis(graph, build_reshape(graph, x, shape), axis, 0);
}

/* The new factor is number 0. */
static void shift_mapping(Mapping *mapping, bool gains) {
    Mapping old = *mapping;
    *mapping = (Mapping){.rank = (int8_t)(old.rank + gains)};
    for (int axis = 0; axis < old.rank; axis++) {
        mapping->factors[axis + gains] = (int8_t)(old.factors[axis] + (old.factors[axis] != NO_FACTOR));
        mapping->windows[axis + gains] = old.windows[axis];
    }
}

static bool has_room(const Rule *rule) {
    int long_factors = 0;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        long_factors += rule->factors[factor].extent != 1 && !rule->factors[factor].indexed;
    }
    bool room = rule->factor_count < MAX_FACTORS && long_factors < MAX_RANK;
    for (int index = 0; index < rule->result_count; index++) {
        room = room && rule->results[index].rank < MAX_RANK;
    }
    return room;
}

/* A sum needs all its terms batched, and a scatter goes through its updates. */
static void batch_by_rule(Graph *graph, Batching *batching) {
    const Node *node = batching->node;
    Rule rule = *node->rule;
    const bool scatters = node->op == &op_scatter || node->op == &op_scatter_into;
    if (!has_room(&rule)) {
        graph_refuse(graph, "batching a %s would give it more than %d dimensions", node->op->name, MAX_RANK);
    }
    NodeSpec spec = {.op = node->op,
                     .rule = &rule,
                     .attributes = node->attributes,
                     .attributes_size = node->attributes_size};
    for (int index = 0; index < rule.operand_count && !graph_failed(graph); index++) {
        if (rule.additive || (scatters && index < rule.operand_count - 1)) {
            batching_repeat(graph, batching, index);
        }
        spec.operands[index] = batching->operands[index];
        shift_mapping(&rule.operands[index], batching->batched[index]);
    }
    if (graph_failed(graph)) {
        return;
    }
    memmove(rule.factors + 1, rule.factors, (size_t)rule.factor_count++ * sizeof *rule.factors);
    rule.factors[0].extent = batching->size;
    rule.factors[0].kind = FACTOR_FREE;
    rule.factors[0].indexed = false;
    for (int index = 0; index < rule.result_count; index++) {
        shift_mapping(&rule.results[index], true);
        spec.dtypes[index] = node->results[index]->dtype;
    }
    memcpy(batching->results, op_apply(graph, &spec), sizeof batching->results);
}

/* Its kernels broadcast from the last axis, so a batched operand first gets the result's rank. */
static Value *batch_elementwise(Graph *graph, Batching *batching) {
    const Node *node = batching->node;
    for (int index = 0; index < node->rule->operand_count; index++) {
        if (batching->batched[index]) {
            Shape shape = batched_shape(graph, batching->size, &node->operands[index]->shape,
                                        node->results[0]->shape.rank + 1);
            batching->operands[index] = build_reshape(graph, batching->operands[index], shape);
        }
    }
    return node_map(node) == MAP_CAST ? build_cast(graph, batching->operands[0], node->results[0]->dtype)
                                      : build_map(graph, node_map(node), batching->operands);
}

void batcher_apply(Batcher *batcher, Batching *batching) {
    Graph *graph = batcher->graph;
    const Node *node = batching->node;
    const Shape *item = &node->results[0]->shape;
    if (node->op->batch) {
        node->op->batch(graph, batching);
    } else if (node->op == &op_elementwise) {
        batching->results[0] = batch_elementwise(graph, batching);
    } else if (node->op == &op_stop_gradient) {
        batching->results[0] = build_stop_gradient(graph, batching->operands[0]);
    } else if (node->rule->reshapes) {
        Shape shape = batched_shape(graph, batching->size, item, item->rank + 1);
        batching->results[0] = shape_equal(&shape, &batching->operands[0]->shape)
                                   ? build_identity(graph, batching->operands[0])
                                   : build_reshape(graph, batching->operands[0], shape);
    } else {
        batch_by_rule(graph, batching);
    }
    for (int index = 0; index < node->rule->result_count && !graph_failed(graph); index++) {
        batcher_set(batcher, node->results[index], batching->results[index]);
    }
}

static void batch_nodes(Batcher *batcher, int first, int end);

/* A composite's kernel relates its operands in ways that its rule does not tell. */
static void batch_decomposition(Batcher *batcher, const Node *node) {
    Graph *graph = batcher->graph;
    Interceptor *intercept = batcher->intercept;
    const int first = graph->nodes.count;
    Value *results[MAX_RESULTS];
    node->op->decompose(graph, node, node->operands, results);
    batcher->intercept = NULL;
    batch_nodes(batcher, first, graph->nodes.count);
    batcher->intercept = intercept;
    for (int index = 0; index < node->rule->result_count; index++) {
        batcher_set(batcher, node->results[index], batcher_result(batcher, results[index]));
    }
}

static void batch_nodes(Batcher *batcher, int first, int end) {
    Graph *graph = batcher->graph;
    const Stamp stamp = graph->stamp;
    for (int id = first; id < end && !graph_failed(graph); id++) {
        const Node *node = graph->nodes.items[id];
        graph->stamp = (Stamp){.origin = node->origin, .phase = node->phase};
        if (batcher->intercept && batcher->intercept(batcher, node)) {
            continue;
        }
        Batching batching = {.node = node, .size = batcher->size};
        bool any = false;
        for (int index = 0; index < node->rule->operand_count; index++) {
            Value *batched = batcher_find(batcher, node->operands[index]);
            batching.operands[index] = batched ? batched : node->operands[index];
            batching.batched[index] = batched != NULL;
            any |= batched != NULL;
        }
        if (any && node->op->decompose && node->rule->operand_count > 1) {
            batch_decomposition(batcher, node);
        } else if (any) {
            batcher_apply(batcher, &batching);
        }
    }
    graph->stamp = stamp;
}

Batcher batcher_start(Graph *graph, int64_t size) {
    return (Batcher){.graph = graph,
                     .size = size,
                     .first_node = graph->nodes.count,
                     .first_user_node = graph->user_nodes.count,
                     .batched = {.arena = graph->arena}};
}

void batcher_set(Batcher *batcher, const Value *value, Value *batched) {
    *table_slot(&batcher->batched, &value, sizeof value) = batched;
    if (!graph_failed(batcher->graph) && !batched->node->op->view) {
        batcher->largest_bytes = larger(batcher->largest_bytes, value_bytes(batched));
    }
}

Value *batcher_find(const Batcher *batcher, const Value *value) {
    return table_find(&batcher->batched, &value, sizeof value);
}

void batcher_run(Batcher *batcher, int end) {
    Graph *graph = batcher->graph;
    batch_nodes(batcher, batcher->first_node, end);
    for (int index = batcher->first_user_node; index < graph->user_nodes.count; index++) {
        const UserNode *user = &graph->user_nodes.items[index];
        for (int input = 0; input < user->input_count; input++) {
            Value *batched = batcher_find(batcher, user->inputs[input]);
            user->inputs[input] = batched ? batched : user->inputs[input];
        }
    }
}

Value *batcher_result(const Batcher *batcher, Value *value) {
    Value *batched = batcher_find(batcher, value);
    return batched ? batched : build_repeated(batcher->graph, value, batcher->size);
}
