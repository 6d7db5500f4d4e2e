/* From nodes to tasks: where each of this rank's blocks lies, and what computes it. */
#include "ops/primitives/reduce.h"
#include "parallel/program/passes.h"

typedef struct {
    Program *program;
    const Wish *wishes; /* This and the places are by value id. */
    Place *places;
} Lowering;

static bool holds(const Program *program, const Value *value) {
    return layout_includes(sharded_layout(program->sharded, value), program->rank);
}

static Shape block_shape(const Program *program, const Value *value) {
    return holds(program, value) ? layout_block_shape(sharded_layout(program->sharded, value), program->rank)
                                 : SHAPE(0);
}

static Place new_place(Program *program, Home home, const Value *value, Tensor tensor) {
    return (Place){program_add_buffer(program, home, value, tensor_bytes(&tensor)), tensor};
}

static Task *add_task(Program *program, TaskKind kind, const Node *node, const Place *places,
                      int read_count) {
    int write_count = kind == TASK_KERNEL ? node->rule->result_count : 1;
    Task *task = task_create(program, kind, node, places, read_count, write_count);
    LIST_PUSH(program->arena, &program->tasks, task);
    return task;
}

static bool sweeps_hold(DType dtype) {
    return dtype == DTYPE_F32 || dtype == DTYPE_BOOL;
}

/* A copy with these strides, for the sake of `node`. */
static Place copy_place_as(Program *program, const Node *node, const Place *from, Tensor strided) {
    const Tensor *tensor = &from->tensor;
    Place to = new_place(program, HOME_WORKSPACE, node->results[0], strided);
    if (to.buffer->bytes) {
        TaskKind kind = sweeps_hold(tensor->dtype) ? TASK_FORMULA : TASK_COPY;
        add_task(program, kind, node, (Place[]){*from, to}, 1)->map = MAP_CAST;
    }
    return to;
}

static Place copy_place(Program *program, const Node *node, const Place *from) {
    return copy_place_as(program, node, from, tensor_dense(NULL, from->tensor.dtype, from->tensor.shape));
}

/* Narrows a whole tensor to this rank's block. False unless the layout's blocks are boxes. */
static bool narrow_to_block(const Program *program, const Layout *to, Tensor *tensor) {
    for (int axis = 0; axis < to->rank; axis++) {
        if (to->cuts[axis]->part_count > 1) {
            return false;
        }
        if (layout_includes(to, program->rank)) {
            Stripe stripe;
            layout_stripe(to, axis, program->rank, &stripe);
            int64_t count = stripe_count(&stripe);
            *tensor = tensor_slice(tensor, axis, count ? stripe_index(&stripe, 0) : 0, count);
        }
    }
    return true;
}

static Place place_source(Program *program, const Value *value) {
    Tensor block = tensor_dense(NULL, value->dtype, block_shape(program, value));
    if (value->variable) {
        const int *order = value->variable->order;
        block =
            order && holds(program, value) ? tensor_ordered(NULL, block.dtype, block.shape, order) : block;
        return new_place(program, value->variable->role == ROLE_INPUT ? HOME_INPUT : HOME_STORE, value,
                         block);
    }
    Tensor view = *value->constant;
    view.data = NULL;
    Place whole = new_place(program, HOME_CONSTANT, value, view);
    return narrow_to_block(program, sharded_layout(program->sharded, value), &whole.tensor)
               ? whole
               : new_place(program, HOME_CONSTANT_BLOCK, value, block);
}

/* Gives the call's result its strides and a buffer. */
static Place place_result(Lowering *lowering, Call *call, int index) {
    const Value *value = call->node->results[index];
    int order[MAX_RANK];
    choose_memory_order(call, index, &lowering->wishes[value->id], order);
    call->results[index] = tensor_ordered(NULL, value->dtype, call->results[index].shape, order);
    return lowering->places[value->id] =
               new_place(lowering->program, HOME_WORKSPACE, value, call->results[index]);
}

/* A node's operands, and its results without strides. Returns how many places they are. */
static int node_places(const Lowering *lowering, const Node *node, Place *places) {
    int count = 0;
    for (int index = 0; index < node->rule->operand_count; index++) {
        places[count++] = lowering->places[node->operands[index]->id];
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        const Value *value = node->results[index];
        places[count++] =
            (Place){.tensor = tensor_dense(NULL, value->dtype, block_shape(lowering->program, value))};
    }
    return count;
}

static bool is_plain(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] <= 0) {
            return false;
        }
    }
    return true;
}

static void lower_move(Lowering *lowering, const Node *node) {
    Program *program = lowering->program;
    const Value *result = node->results[0];
    Place places[] = {lowering->places[node->operands[0]->id],
                      {.tensor = tensor_dense(NULL, result->dtype, block_shape(program, result))}};
    if (!is_plain(&places[0].tensor)) {
        places[0] = copy_place(program, node, &places[0]);
    }
    Call call = {.node = node, .operands = {places[0].tensor}, .results = {places[1].tensor}};
    if (holds(program, node->results[0])) {
        places[1] = place_result(lowering, &call, 0);
    } else {
        places[1] = new_place(program, HOME_WORKSPACE, node->results[0], places[1].tensor);
        lowering->places[node->results[0]->id] = places[1];
    }
    add_task(program, TASK_MOVE, node, places, 1)->move = program->move_count++;
}

static bool lower_view(Lowering *lowering, const Node *node, Place operand, Call *call) {
    Place *view = &lowering->places[node->results[0]->id];
    if (!node->op->view(call, &view->tensor)) {
        if (tensor_is_dense(&operand.tensor)) {
            return false;
        }
        /* Strides that forbid the view are put right by a copy, which can join the sweep that made them. */
        Tensor strided = call->operands[0];
        call->operands[0] = tensor_dense(NULL, strided.dtype, strided.shape);
        if (!node->op->view(call, &view->tensor)) {
            call->operands[0] = strided;
            return false;
        }
        operand = copy_place(lowering->program, node, &operand);
    }
    view->buffer = operand.buffer;
    return true;
}

/* Whether f32 registers give the node's exact meaning. */
static bool map_fits_sweep(const Node *node) {
    Map map = node_map(node);
    DType result = node->results[0]->dtype;
    if (map == MAP_CAST) {
        return result == DTYPE_F32 || (result == DTYPE_BOOL && node->operands[0]->dtype != DTYPE_F64);
    }
    bool fits = result == DTYPE_F32 || (result == DTYPE_BOOL && (map_info(map)->traits & (TRUTH | SELECTS)));
    for (int index = 0; index < node->rule->operand_count; index++) {
        fits &= sweeps_hold(node->operands[index]->dtype);
    }
    return fits;
}

/* Along an axis on which every operand repeats itself, one element is computed and the result repeats it. */
static void shrink_repeats(Call *call, int operand_count) {
    Shape *shape = &call->results[0].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool repeats = true;
        for (int index = 0; index < operand_count; index++) {
            repeats &= call->operands[index].strides[axis] == 0;
        }
        shape->dims[axis] = repeats ? 1 : shape->dims[axis];
    }
    for (int index = 0; index < operand_count; index++) {
        call->operands[index].shape = *shape;
    }
}

static void lower_map(Lowering *lowering, const Node *node, Place *places, Call *call) {
    int count = node->rule->operand_count;
    Shape shape = call->results[0].shape;
    for (int index = 0; index < count; index++) {
        call->operands[index] = tensor_broadcast(&call->operands[index], &shape);
    }
    shrink_repeats(call, count);
    for (int index = 0; index < count; index++) {
        places[index].tensor = call->operands[index];
    }
    Map map = node_map(node);
    if (map == MAP_CAST && node->results[0]->dtype == DTYPE_BOOL) {
        map = MAP_OR;
        places[count++] = places[0];
    }
    places[count] = place_result(lowering, call, 0);
    lowering->places[node->results[0]->id].tensor = tensor_broadcast(&call->results[0], &shape);
    Task *task = add_task(lowering->program, TASK_FORMULA, node, places, count);
    task->map = map;
    task->flops = node->rule->flops * (double)shape_count(&call->results[0].shape);
}

static void lower_reduction(Lowering *lowering, const Node *node, Place *places, Call *call) {
    const Rule *rule = node->rule;
    const Tensor *operand = &places[0].tensor;
    Place result = place_result(lowering, call, 0);
    places[1] = (Place){result.buffer, {.dtype = DTYPE_F32, .shape = operand->shape}};
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int factor = rule->operands[0].factors[axis];
        int kept = factor == NO_FACTOR ? -1 : mapping_axis(&rule->results[0], factor);
        places[1].tensor.strides[axis] = kept < 0 ? 0 : result.tensor.strides[kept];
    }
    Task *task = add_task(lowering->program, TASK_FORMULA, node, places, 1);
    task->map = MAP_CAST;
    task->reduces = true;
    task->reduction = rule->reduction;
    task->flops = (double)shape_count(&operand->shape);
}

static double call_flops(const Call *call) {
    int64_t extents[MAX_FACTORS];
    op_factor_extents(call, extents);
    double flops = call->node->rule->flops;
    for (int factor = 0; factor < call->node->rule->factor_count; factor++) {
        flops *= factor_is_looked_up(call->node->rule, factor) ? 1 : (double)extents[factor];
    }
    return flops;
}

/* A fast kernel that declines strided operands may still take row-major copies of them. */
static void suit_fast_kernel(Program *program, const Node *node, Place *places, const Call *call) {
    const FastKernel *fast = node->op->fast;
    if (!fast || fast->scratch_bytes(call) >= 0) {
        return;
    }
    Call dense = *call;
    for (int index = 0; index < node->rule->operand_count; index++) {
        dense.operands[index] = tensor_dense(NULL, call->operands[index].dtype, call->operands[index].shape);
    }
    for (int index = 0; fast->scratch_bytes(&dense) >= 0 && index < node->rule->operand_count; index++) {
        if (!tensor_is_dense(&places[index].tensor)) {
            places[index] = copy_place(program, node, &places[index]);
        }
    }
}

/* A copy in the order that a kernel wants also serves the value's later users, its backward pass among them.
 */
static void reorder_operands(Lowering *lowering, const Node *node, Place *places, Call *call) {
    const FastKernel *fast = node->op->fast;
    for (int index = 0; fast && fast->operand_order && index < node->rule->operand_count; index++) {
        const Tensor *tensor = &call->operands[index];
        int order[MAX_RANK];
        if (fast->operand_order(call, index, order)) {
            const bool lasts = places[index].buffer->home == HOME_STORE;
            places[index] = copy_place_as(lowering->program, node, &places[index],
                                          tensor_ordered(NULL, tensor->dtype, tensor->shape, order));
            call->operands[index] = places[index].tensor;
            if (!lasts) {
                lowering->places[node->operands[index]->id] = places[index];
            }
        }
    }
}

static void lower_kernel(Lowering *lowering, const Node *node, Place *places, Call *call) {
    int64_t bytes = 0;
    for (int index = 0; index < node->rule->result_count; index++) {
        places[node->rule->operand_count + index] = place_result(lowering, call, index);
        bytes += tensor_bytes(&call->results[index]);
    }
    if (bytes) {
        reorder_operands(lowering, node, places, call);
        suit_fast_kernel(lowering->program, node, places, call);
        add_task(lowering->program, TASK_KERNEL, node, places, node->rule->operand_count)->flops =
            call_flops(call);
    }
}

static void lower_computation(Lowering *lowering, const Node *node) {
    Place places[MAX_OPERANDS + MAX_RESULTS];
    Task sketch = {.node = node, .read_count = node->rule->operand_count, .places = places};
    sketch.place_count = node_places(lowering, node, places);
    Call call;
    task_call(lowering->program, &sketch, &call, NULL);
    bool empty = shape_count(&call.results[0].shape) == 0 || shape_count(&call.operands[0].shape) == 0;
    if (node->op->view && !empty && lower_view(lowering, node, places[0], &call)) {
        return;
    }
    if (node->op == &op_elementwise && !empty && map_fits_sweep(node)) {
        lower_map(lowering, node, places, &call);
    } else if (node->op == &op_reduce && !empty && node->results[0]->dtype == DTYPE_F32) {
        lower_reduction(lowering, node, places, &call);
    } else {
        lower_kernel(lowering, node, places, &call);
    }
}

static void lower_node(Lowering *lowering, const Node *node) {
    Program *program = lowering->program;
    const Value *first = node->results[0];
    if (node->op == &op_move) {
        lower_move(lowering, node);
    } else if (!holds(program, first)) {
        for (int index = 0; index < node->rule->result_count; index++) {
            const Value *value = node->results[index];
            lowering->places[value->id] =
                new_place(program, HOME_WORKSPACE, value, tensor_dense(NULL, value->dtype, SHAPE(0)));
        }
    } else if (first->variable || first->constant) {
        lowering->places[first->id] = place_source(program, first);
    } else {
        lower_computation(lowering, node);
    }
}

/* Each update gets a buffer of its own that is laid out as its variable is. */
static void lower_update(Lowering *lowering, const Update *update) {
    Program *program = lowering->program;
    if (!holds(program, update->variable) || update->value == update->variable) {
        return;
    }
    Place *variable = &lowering->places[update->variable->id];
    if (!variable->buffer) {
        *variable = place_source(program, update->variable);
    }
    Place next = lowering->places[update->value->id];
    if (next.buffer->home != HOME_WORKSPACE || next.buffer->replaces || !place_fills_buffer(&next) ||
        !places_match(&next, variable)) {
        next = copy_place(program, update->value->node, &next);
    }
    next.buffer->replaces = variable->buffer;
    next.buffer->kept = true;
}

/* An output must not change when a variable is updated or an input is filled. */
static Place lower_output(Lowering *lowering, const Value *value) {
    Place place = lowering->places[value->id];
    if (place.buffer->home == HOME_STORE || place.buffer->home == HOME_INPUT) {
        place = copy_place(lowering->program, value->node, &place);
    }
    place.buffer->kept = true;
    return place;
}

void lower_nodes(Program *program, const NodeList *nodes, Arena *temporary) {
    const Graph *graph = program->sharded->graph;
    Lowering lowering = {
        .program = program,
        .wishes = gather_wishes(graph, nodes, temporary),
        .places = ARENA_ARRAY(temporary, Place, graph->values.count),
    };
    for (int index = 0; index < nodes->count; index++) {
        lower_node(&lowering, nodes->items[index]);
    }
    program->outputs = ARENA_ARRAY(program->arena, Place, graph->outputs.count);
    for (int index = 0; index < graph->outputs.count; index++) {
        program->outputs[index] = lower_output(&lowering, graph->outputs.items[index].value);
    }
    for (int index = 0; index < graph->updates.count; index++) {
        lower_update(&lowering, &graph->updates.items[index]);
    }
}
