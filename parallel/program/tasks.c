#include "parallel/program/tasks.h"

#include "core/integer.h"

Buffer *program_add_buffer(Program *program, Home home, const Value *value, int64_t bytes) {
    Buffer *buffer = ARENA_NEW(program->arena, Buffer);
    *buffer = (Buffer){.id = program->buffers.count, .home = home, .value = value, .bytes = bytes};
    LIST_PUSH(program->arena, &program->buffers, buffer);
    return buffer;
}

Task *task_create(Program *program, TaskKind kind, const Node *node, const Place *places, int read_count,
                  int write_count) {
    Task *task = ARENA_NEW(program->arena, Task);
    *task = (Task){
        .kind = kind,
        .node = node,
        .read_count = read_count,
        .place_count = read_count + write_count,
        .places = arena_copy(program->arena, places, sizeof(Place) * (size_t)(read_count + write_count)),
    };
    return task;
}

static void find_starts(const Program *program, const Value *value, int64_t *starts) {
    const Layout *layout = sharded_layout(program->sharded, value);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        Stripe stripe;
        layout_stripe(layout, axis, program->rank, &stripe);
        starts[axis] = stripe_count(&stripe) ? stripe_index(&stripe, 0) : stripe.spans[0].start;
    }
}

void task_call(const Program *program, const Task *task, Call *call, Arena *arena) {
    const Node *node = task->node;
    *call = (Call){.node = node, .adds = task_adds(task), .threads = task_threads(program, task)};
    for (int index = 0; index < task->read_count; index++) {
        call->operands[index] = task->places[index].tensor;
    }
    for (int index = 0; index < node->rule->operand_count; index++) {
        find_starts(program, node->operands[index], call->operand_starts[index]);
    }
    for (int index = 0; index < task->place_count - task->read_count; index++) {
        call->results[index] = task->places[task->read_count + index].tensor;
        find_starts(program, node->results[index], call->result_starts[index]);
    }
    if (arena && node->op->positional) {
        Region region = layout_region(sharded_layout(program->sharded, node->results[0]), program->rank);
        call->region = arena_copy(arena, &region, sizeof region);
    }
}

/* The axis of a kernel's place that its slices cut, or -1. */
static int sliced_axis(const Task *task, int place) {
    return mapping_axis(task_mapping(task, place), task->slicing.factor);
}

void task_slice_call(const Task *task, int64_t extent, Call *call) {
    for (int place = 0; place < task->place_count; place++) {
        int axis = sliced_axis(task, place);
        if (axis >= 0) {
            task_call_tensor(task, call, place)->shape.dims[axis] = extent;
        }
    }
}

int64_t task_slice_stride(const Task *task, int place) {
    const Tensor *tensor = &task->places[place].tensor;
    if (task->kind == TASK_SWEEP) {
        return sweep_outer_stride(task->sweep, place) * dtype_size(tensor->dtype);
    }
    int axis = task->kind == TASK_KERNEL ? sliced_axis(task, place) : -1;
    return axis < 0 ? 0 : tensor->strides[axis] * dtype_size(tensor->dtype);
}

bool task_tiles(const Task *task, int place) {
    const Buffer *buffer = task->places[place].buffer;
    return buffer->home == HOME_LANE ||
           (task->slicing.extent && task_slice_stride(task, place) * task->slicing.extent == buffer->bytes);
}

bool task_is_heavy(const Task *task) {
    return task->kind == TASK_KERNEL && task->node->op->fast;
}

bool task_looks_at_position(const Task *task) {
    bool looks = task->node->op->positional;
    for (int factor = 0; factor < task->node->rule->factor_count; factor++) {
        looks |= task->node->rule->factors[factor].indexed;
    }
    return looks && task->kind == TASK_KERNEL;
}

int task_widest_place(const Task *task) {
    int widest = 0;
    for (int place = 1; place < task->place_count; place++) {
        widest = place_bytes(&task->places[place]) > place_bytes(&task->places[widest]) ? place : widest;
    }
    return widest;
}

bool task_is_small(const Task *task) {
    return place_bytes(&task->places[task_widest_place(task)]) <= SMALL_TASK_BYTES;
}

bool factor_is_looked_up(const Rule *rule, int factor) {
    return rule->factors[factor].indexed && rule->window_count == 0 && rule->operand_count > 1;
}

bool task_updates(const Task *task) {
    for (int place = task->read_count; place < task->place_count; place++) {
        if (task->places[place].buffer->replaces) {
            return true;
        }
    }
    return false;
}

int program_band_end(const Program *program, int first) {
    const Band *band = program->tasks.items[first]->band;
    int end = first + 1;
    while (band && end < program->tasks.count && program->tasks.items[end]->band == band) {
        end++;
    }
    return end;
}

int64_t place_bytes(const Place *place) {
    int64_t bytes = dtype_size(place->tensor.dtype);
    for (int axis = 0; axis < place->tensor.shape.rank; axis++) {
        int64_t extent = place->tensor.shape.dims[axis];
        bytes *= place->tensor.strides[axis] ? extent : smaller(extent, 1);
    }
    return bytes;
}

bool places_match(const Place *a, const Place *b) {
    bool match = a->tensor.data == b->tensor.data && shape_equal(&a->tensor.shape, &b->tensor.shape) &&
                 dtype_size(a->tensor.dtype) == dtype_size(b->tensor.dtype);
    for (int axis = 0; match && axis < a->tensor.shape.rank; axis++) {
        match = a->tensor.shape.dims[axis] == 1 || a->tensor.strides[axis] == b->tensor.strides[axis];
    }
    return match;
}

Tensor tensor_permuted(const Tensor *tensor, const int *order) {
    Tensor view = *tensor;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        view.shape.dims[axis] = tensor->shape.dims[order[axis]];
        view.strides[axis] = tensor->strides[order[axis]];
    }
    return view;
}

bool place_fills_buffer(const Place *place) {
    if (place->tensor.data || tensor_bytes(&place->tensor) != place->buffer->bytes) {
        return false;
    }
    int order[MAX_RANK];
    tensor_order(&place->tensor, order);
    Tensor sorted = tensor_permuted(&place->tensor, order);
    return tensor_is_dense(&sorted);
}
