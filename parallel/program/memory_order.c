/* The order of a buffer's axes. It is inherited from operands, so that a chain of nodes keeps the order that
 * a kernel chose, unless a later reshape or an update in place would then take a copy. */
#include "parallel/program/passes.h"

static Wish row_major_wish(int strength) {
    return (Wish){.strength = strength, .ranks = {0, 1, 2, 3, 4, 5, 6, 7}};
}

/* Axes that share a factor with the result take its rank, and the others stay behind their neighbour. */
static Wish wish_through(const Node *node, int operand, const Wish *wish) {
    const Mapping *mapping = &node->rule->operands[operand];
    Wish passed = {.strength = wish->strength};
    for (int axis = 0; axis < mapping->rank; axis++) {
        int factor = mapping->factors[axis];
        int same = factor == NO_FACTOR ? -1 : mapping_axis(&node->rule->results[0], factor);
        passed.ranks[axis] = (int8_t)(same >= 0 ? wish->ranks[same] : axis ? passed.ranks[axis - 1] : 0);
    }
    return passed;
}

static void pass_wish_on(const Node *node, Wish *wishes) {
    const Value *result = node->results[0];
    Wish wish = wishes[result->id];
    if (node->rule->reshapes && wish.strength == WISH_NONE) {
        wish = row_major_wish(WISH_FOR_VIEW);
    }
    bool passes = node->op->view ||
                  (wish.strength == WISH_FOR_UPDATE && (node->op == &op_elementwise || node->op == &op_move));
    for (int index = 0; passes && index < node->rule->operand_count; index++) {
        const Value *operand = node->operands[index];
        bool same_shape = shape_equal(&operand->shape, &result->shape);
        if (wishes[operand->id].strength < wish.strength && (node->op->view || same_shape)) {
            wishes[operand->id] = node->op->view ? wish_through(node, index, &wish) : wish;
        }
    }
}

Wish *gather_wishes(const Graph *graph, const NodeList *nodes, Arena *temporary) {
    Wish *wishes = ARENA_ARRAY(temporary, Wish, graph->values.count);
    for (int index = 0; index < graph->updates.count; index++) {
        const Update *update = &graph->updates.items[index];
        const int *order = update->variable->variable->order;
        Wish *wish = &wishes[update->value->id];
        *wish = row_major_wish(WISH_FOR_UPDATE);
        for (int place = 0; order && place < update->value->shape.rank; place++) {
            wish->ranks[order[place]] = (int8_t)place;
        }
    }
    for (int index = nodes->count - 1; index >= 0; index--) {
        pass_wish_on(nodes->items[index], wishes);
    }
    return wishes;
}

static void grant(const Wish *wish, int rank, int *order) {
    Tensor ranked = {.shape.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        ranked.strides[axis] = MAX_RANK - wish->ranks[axis];
    }
    tensor_order(&ranked, order);
}

const int **update_orders(const Graph *graph, Arena *arena) {
    const NodeList nodes = {.items = (const Node **)graph->nodes.items, .count = graph->nodes.count};
    const Wish *wishes = gather_wishes(graph, &nodes, arena);
    const int **orders = ARENA_ARRAY(arena, const int *, graph->values.count);
    for (int id = 0; id < graph->values.count; id++) {
        if (wishes[id].strength == WISH_FOR_UPDATE) {
            int *order = ARENA_ARRAY(arena, int, MAX_RANK);
            grant(&wishes[id], graph->values.items[id]->shape.rank, order);
            orders[id] = order;
        }
    }
    return orders;
}

static int long_axes(const Shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        count += shape->dims[axis] > 1;
    }
    return count;
}

/* The largest operand that has a stride for each long axis of the result, or NULL. */
static const Tensor *leading_operand(const Call *call, const Shape *shape) {
    const Tensor *leader = NULL;
    for (int index = 0; index < call->node->rule->operand_count; index++) {
        const Tensor *operand = &call->operands[index];
        bool leads = operand->shape.rank == shape->rank &&
                     (!leader || shape_count(&operand->shape) > shape_count(&leader->shape));
        for (int axis = 0; leads && axis < shape->rank; axis++) {
            leads = shape->dims[axis] <= 1 || (operand->strides[axis] != 0 && operand->shape.dims[axis] > 1);
        }
        leader = leads ? operand : leader;
    }
    return leader;
}

void choose_memory_order(const Call *call, int result, const Wish *wish, int *order) {
    const Op *op = call->node->op;
    const Shape *shape = &call->results[result].shape;
    /* Any kernel writes a matrix well in either order. */
    bool insists = wish->strength == WISH_FOR_UPDATE && (!op->fast || long_axes(shape) <= 2);
    if (!insists && op->fast && op->fast->result_order && op->fast->result_order(call, result, order)) {
        return;
    }
    const Tensor *leader = op->in_place ? &call->operands[0] : leading_operand(call, shape);
    /* A sweep and a move lose more by crossing their operands than a later copy costs. */
    bool inherits = op == &op_elementwise || op == &op_move || op->in_place || wish->strength == WISH_NONE;
    if (leader && inherits && !insists && !call->node->rule->reshapes) {
        tensor_order(leader, order);
        return;
    }
    Wish granted = wish->strength == WISH_NONE ? row_major_wish(WISH_NONE) : *wish;
    grant(&granted, shape->rank, order);
}
