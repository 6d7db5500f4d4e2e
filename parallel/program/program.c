#include "core/integer.h"
#include "parallel/program/passes.h"

/* What a fast kernel asks for to run a task, in whole or in its full and its last slice, or -1. */
static int64_t fast_scratch_bytes(const Program *program, const Task *task) {
    const FastKernel *fast = task->node->op->fast;
    if (!fast) {
        return -1;
    }
    Call call;
    task_call(program, task, &call, NULL);
    const Band *band = task->band;
    if (!band) {
        return fast->scratch_bytes(&call);
    }
    int64_t unit = task->slicing.extent / band->units;
    task_slice_call(task, band->slice_units * unit, &call);
    int64_t full = fast->scratch_bytes(&call);
    task_slice_call(task, ((band->units - 1) % band->slice_units + 1) * unit, &call);
    int64_t last = fast->scratch_bytes(&call);
    return full < 0 || last < 0 ? -1 : larger(full, last);
}

static int64_t choose_kernel(const Program *program, Task *task) {
    int64_t bytes = fast_scratch_bytes(program, task);
    task->kernel = bytes < 0 ? task->node->op->reference : task->node->op->fast->run;
    return bytes;
}

static void size_scratch(Program *program) {
    int64_t alone = 0;
    int64_t in_lane = 0;
    int lanes = 0;
    for (int index = 0; index < program->setup.count + program->tasks.count; index++) {
        Task *task = index < program->setup.count ? program->setup.items[index]
                                                  : program->tasks.items[index - program->setup.count];
        int64_t bytes = task->kind == TASK_KERNEL ? choose_kernel(program, task)
                        : task->kind == TASK_SWEEP
                            ? sweep_scratch_bytes(task->sweep, task_threads(program, task))
                            : 0;
        bytes = round_up(bytes, BUFFER_ALIGNMENT) + (task->band ? program->lane_buffer_bytes : 0);
        if (task->band && task->band->lanes > 1) {
            lanes = task->band->lanes;
            in_lane = larger(in_lane, bytes);
        } else {
            alone = larger(alone, bytes);
        }
    }
    program->lane_bytes = in_lane;
    program->scratch_bytes = larger(alone, lanes * in_lane);
}

Program *program_create(const Sharded *sharded, int rank, int threads, Arena *arena) {
    Program *program = ARENA_NEW(arena, Program);
    *program =
        (Program){.arena = arena, .sharded = sharded, .rank = rank, .threads = (int)larger(threads, 1)};
    Arena temporary = {0};
    NodeList nodes = order_nodes(sharded->graph, &temporary);
    lower_nodes(program, &nodes, &temporary);
    fuse_addends(program, &temporary);
    fuse_formulas(program, &temporary);
    hoist_setup(program);
    form_bands(program, &temporary);
    overlap_moves(program);
    share_buffers(program, &temporary);
    lay_out_buffers(program, &temporary);
    size_scratch(program);
    arena_release(&temporary);
    return program;
}

ProgramMemory program_memory(const Program *program) {
    ProgramMemory memory = {.activations = program->activation_bytes, .scratch = program->scratch_bytes};
    const Graph *graph = program->sharded->graph;
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        const Layout *layout = sharded_layout(program->sharded, value);
        if (value->variable->role != ROLE_INPUT && value->variable->role != ROLE_CARRIED &&
            layout_includes(layout, program->rank)) {
            Shape block = layout_block_shape(layout, program->rank);
            *(value->variable->role == ROLE_OPTIMIZER ? &memory.optimizer : &memory.parameters) +=
                shape_count(&block) * dtype_size(value->dtype);
        }
    }
    for (int id = 0; id < program->buffers.count; id++) {
        const Buffer *buffer = program->buffers.items[id];
        memory.inputs += buffer->home >= HOME_INPUT && buffer->home != HOME_CONSTANT ? buffer->bytes : 0;
    }
    return memory;
}

int64_t program_memory_total(const ProgramMemory *memory) {
    return memory->parameters + memory->optimizer + memory->inputs + memory->activations + memory->scratch;
}

int program_task_count(const Program *program) {
    return program->tasks.count;
}

static const char *task_name(const Task *task) {
    for (int place = task->read_count; place < task->place_count; place++) {
        const Buffer *variable = task->places[place].buffer->replaces;
        if (variable && variable->value->variable->role < ROLE_OPTIMIZER) {
            return variable->value->variable->name;
        }
    }
    const Value *result = task->node->results[0];
    const char *name = task->node->origin ? task->node->origin->name : result->name;
    return name ? name : "";
}

static int64_t touched_bytes(const Task *task, int place) {
    int64_t bytes = place_bytes(&task->places[place]);
    for (int axis = 0; task->kind == TASK_KERNEL && axis < task_mapping(task, place)->rank; axis++) {
        int factor = task_mapping(task, place)->factors[axis];
        bool whole = place >= task->read_count && !task->node->op->in_place;
        if (factor != NO_FACTOR && !whole && factor_is_looked_up(task->node->rule, factor)) {
            return smaller(bytes, (int64_t)task->flops * dtype_size(task->places[place].tensor.dtype));
        }
    }
    return bytes;
}

TaskSummary program_task_summary(const Program *program, int index) {
    static const char *const KERNELS[] = {
        [TASK_SWEEP] = "sweep",           [TASK_COPY] = "copy",
        [TASK_BEGIN_MOVE] = "begin move", [TASK_END_MOVE] = "end move",
        [TASK_ACCUMULATE] = "accumulate",
    };
    const Task *task = program->tasks.items[index];
    TaskSummary summary = {
        .kernel = task->kind == TASK_KERNEL ? task->node->op->name : KERNELS[task->kind],
        .name = task_name(task),
        .node = task->node,
        .is_move = task->kind == TASK_BEGIN_MOVE || task->kind == TASK_END_MOVE,
        .slices = task->band ? (int)ceil_divide(task->band->units, task->band->slice_units) : 1,
        .flops = task->flops,
    };
    for (int place = 0; task->kind != TASK_BEGIN_MOVE && place < task->place_count; place++) {
        summary.bytes += touched_bytes(task, place);
    }
    return summary;
}
