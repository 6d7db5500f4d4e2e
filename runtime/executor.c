#include "runtime/executor.h"

#include "core/integer.h"
#include "parallel/program/tasks.h"
#include "runtime/exchange.h"
#include "runtime/pages.h"

#include <omp.h>
#include <string.h>

struct Workspace {
    char *memory;
    int64_t bytes;
};

typedef struct {
    Block block;
    const Buffer *buffer;
    bool moved; /* An exchange is bound to its memory. */
} Input;

/* What one thread needs to take slices of a band. The first lane also runs the tasks outside bands. */
typedef struct {
    char *memory;
    Error error;
    double *seconds; /* By task, while runs are timed. */
} Lane;

struct Executor {
    const Program *program;
    Transport *transport;
    char **memory; /* By buffer id, for those that have no host and are in no lane. */
    Call **calls;  /* By task: a kernel's, one for each of its lanes. */
    Exchange **exchanges;
    int moves_under_way;
    LIST(Input) inputs;
    Block *outputs;
    Lane *lanes;
    TaskTime *times;
    double started;
};

/* The units of a band that a task is to run. All are 0 outside a band. */
typedef struct {
    int lane;
    int64_t first;
    int64_t count;
    bool opens_lane; /* It is the lane's first. */
} Slice;

static int64_t workspace_bytes(const Program *program) {
    return program->activation_bytes + program->scratch_bytes;
}

Workspace *workspace_create(const Program *const *programs, int count, Arena *arena, Error *error) {
    Workspace *workspace = ARENA_NEW(arena, Workspace);
    for (int index = 0; index < count; index++) {
        workspace->bytes = larger(workspace->bytes, workspace_bytes(programs[index]));
    }
    workspace->memory = pages_allocate(arena, workspace->bytes, error);
    return workspace->memory ? workspace : NULL;
}

static char *place_address(const Executor *executor, const Place *place, int lane) {
    const Buffer *root = buffer_root(place->buffer);
    char *start =
        root->home == HOME_LANE ? executor->lanes[lane].memory + root->offset : executor->memory[root->id];
    return start + (intptr_t)place->tensor.data;
}

static Tensor place_tensor(const Executor *executor, const Place *place, int lane) {
    Tensor tensor = place->tensor;
    tensor.data = place_address(executor, place, lane);
    return tensor;
}

/* Binding */

static bool bind_own_memory(Executor *executor, const Buffer *buffer, Arena *arena, Error *error) {
    const Value *value = buffer->value;
    Block block = block_describe(executor->program->sharded, value, executor->program->rank);
    block.tensor.data = executor->memory[buffer->id] = pages_allocate(arena, buffer->bytes, error);
    if (!block.tensor.data) {
        return false;
    }
    if (buffer->home == HOME_INPUT) {
        LIST_PUSH(arena, &executor->inputs, (Input){.block = block, .buffer = buffer});
    } else {
        region_read(&block.region, &block.tensor, value->constant);
    }
    return true;
}

static bool bind_buffer(Executor *executor, const ExecutorSpec *spec, const Buffer *buffer, Arena *arena,
                        Error *error) {
    char **memory = &executor->memory[buffer->id];
    if (buffer->home == HOME_STORE) {
        const char *name = buffer->value->variable->name;
        const Block *block = store_find(spec->store, name);
        *memory = block ? block->tensor.data : NULL;
        return block || FAIL(error, "variable '%s' is not in the store", name);
    }
    if (buffer->home == HOME_INPUT || buffer->home == HOME_CONSTANT_BLOCK) {
        return bind_own_memory(executor, buffer, arena, error);
    }
    bool borrows = buffer->home == HOME_CONSTANT && buffer->bytes;
    *memory = borrows ? buffer->value->constant->data
                      : spec->workspace->memory + (buffer->bytes ? buffer->offset : 0);
    return true;
}

static bool bind_memory(Executor *executor, ExecutorSpec spec, Arena *arena, Error *error) {
    const Program *program = spec.program;
    spec.workspace = spec.workspace ? spec.workspace : workspace_create(&spec.program, 1, arena, error);
    if (!spec.workspace) {
        return false;
    }
    if (spec.workspace->bytes < workspace_bytes(program)) {
        return FAIL(error, "the workspace was not made for this program");
    }
    for (int lane = 0; lane < program->threads; lane++) {
        executor->lanes[lane].memory =
            spec.workspace->memory + program->activation_bytes + lane * program->lane_bytes;
        executor->lanes[lane].seconds = ARENA_ARRAY(arena, double, program->tasks.count);
    }
    for (int id = 0; id < program->buffers.count; id++) {
        if (!bind_buffer(executor, &spec, program->buffers.items[id], arena, error)) {
            return false;
        }
    }
    return true;
}

static char *task_scratch(const Executor *executor, const Task *task, int lane) {
    return executor->lanes[lane].memory + (task->band ? executor->program->lane_buffer_bytes : 0);
}

static Call *bind_calls(Executor *executor, const Task *task, Arena *arena) {
    int lanes = task->band ? task->band->lanes : 1;
    Call *calls = ARENA_ARRAY(arena, Call, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        task_call(executor->program, task, &calls[lane], arena);
        calls[lane].scratch = task_scratch(executor, task, lane);
        calls[lane].error = &executor->lanes[lane].error;
    }
    return calls;
}

static ExchangeSpec bind_move(Executor *executor, const Task *task) {
    for (int index = 0; index < executor->inputs.count; index++) {
        executor->inputs.items[index].moved |= executor->inputs.items[index].buffer == task->places[0].buffer;
    }
    return (ExchangeSpec){
        .from = sharded_layout(executor->program->sharded, task->node->operands[0]),
        .to = sharded_layout(executor->program->sharded, task->node->results[0]),
        .source = place_tensor(executor, &task->places[0], 0),
        .target = place_tensor(executor, &task->places[1], 0),
    };
}

static void bind_tasks(Executor *executor, Arena *arena) {
    const Program *program = executor->program;
    ExchangeSpec *moves = ARENA_ARRAY(arena, ExchangeSpec, program->move_count);
    for (int index = 0; index < program->tasks.count; index++) {
        const Task *task = program->tasks.items[index];
        if (task->kind == TASK_KERNEL) {
            executor->calls[index] = bind_calls(executor, task, arena);
        } else if (task->kind == TASK_BEGIN_MOVE) {
            moves[task->move] = bind_move(executor, task);
        }
    }
    executor->exchanges = exchanges_create(executor->transport, moves, program->move_count, arena);
}

static void bind_outputs(Executor *executor) {
    const Program *program = executor->program;
    for (int index = 0; index < executor_output_count(executor); index++) {
        const Output *output = &program->sharded->graph->outputs.items[index];
        Block *block = &executor->outputs[index];
        *block = block_describe(program->sharded, output->value, program->rank);
        block->name = output->name;
        block->variable = NULL;
        block->tensor = place_tensor(executor, &program->outputs[index], 0);
    }
}

Executor *executor_create(const ExecutorSpec *spec, Arena *arena, Error *error) {
    const Program *program = spec->program;
    Executor *executor = ARENA_NEW(arena, Executor);
    *executor = (Executor){
        .program = program,
        .transport = spec->transport,
        .memory = ARENA_ARRAY(arena, char *, program->buffers.count),
        .calls = ARENA_ARRAY(arena, Call *, program->tasks.count),
        .outputs = ARENA_ARRAY(arena, Block, program->sharded->graph->outputs.count),
        .lanes = ARENA_ARRAY(arena, Lane, program->threads),
    };
    bind_memory(executor, *spec, arena, error);
    if (!transport_agree(spec->transport, error)) {
        return NULL;
    }
    bind_tasks(executor, arena);
    bind_outputs(executor);
    return executor;
}

const Program *executor_program(const Executor *executor) {
    return executor->program;
}

int executor_input_count(const Executor *executor) {
    return executor->inputs.count;
}

const Block *executor_input(const Executor *executor, int index) {
    return &executor->inputs.items[index].block;
}

bool executor_lend_input(Executor *executor, int index, const void *elements) {
    const Input *input = &executor->inputs.items[index];
    if (input->moved) {
        return !elements;
    }
    executor->memory[input->buffer->id] = elements ? (char *)elements : input->block.tensor.data;
    return true;
}

int executor_output_count(const Executor *executor) {
    return executor->program->sharded->graph->outputs.count;
}

const Block *executor_output(const Executor *executor, int index) {
    return &executor->outputs[index];
}

const Block *executor_find_output(const Executor *executor, const char *name) {
    for (int index = 0; index < executor_output_count(executor); index++) {
        if (!strcmp(executor->outputs[index].name, name)) {
            return &executor->outputs[index];
        }
    }
    return NULL;
}

void executor_time_tasks(Executor *executor, TaskTime *times) {
    executor->times = times;
}

/* Running */

/* How far a task's outermost loop goes in so many of its band's units. */
static int64_t slice_extent(const Task *task, int64_t units) {
    return task->slicing.extent / task->band->units * units;
}

static char *slice_address(const Executor *executor, const Task *task, int place, Slice slice) {
    char *start = place_address(executor, &task->places[place], slice.lane);
    bool advances = slice.first && task->places[place].buffer->home != HOME_LANE;
    return advances ? start + slice_extent(task, slice.first) * task_slice_stride(task, place) : start;
}

static void run_sweep(const Executor *executor, const Task *task, Slice slice) {
    void *data[MAX_SWEEP_TENSORS];
    for (int place = 0; place < task->place_count; place++) {
        data[place] = slice_address(executor, task, place, slice);
    }
    SweepCall call = {
        .data = data,
        .outer_extent = task->band ? slice_extent(task, slice.count) : sweep_outer_extent(task->sweep),
        .scratch = task_scratch(executor, task, slice.lane),
        .threads = task_threads(executor->program, task),
    };
    sweep_run(task->sweep, &call);
}

static void run_kernel(const Executor *executor, const Task *task, Call *call, Slice slice) {
    for (int place = 0; place < task->place_count; place++) {
        task_call_tensor(task, call, place)->data = slice_address(executor, task, place, slice);
    }
    if (task->band) {
        task_slice_call(task, slice_extent(task, slice.count), call);
    }
    bool was_clear = !error_is_set(call->error);
    task->kernel(call);
    if (was_clear && error_is_set(call->error) && task->node->origin) {
        error_locate(call->error, "node '%s'", task->node->origin->name);
    }
}

static void run_accumulation(const Executor *executor, const Task *task, Slice slice) {
    Tensor partial = place_tensor(executor, &task->places[0], slice.lane);
    Row totals = {place_address(executor, &task->places[1], slice.lane), DTYPE_F64, 1};
    if (slice.opens_lane) {
        row_convert(totals, (Row){partial.data, DTYPE_F32, 1}, partial.shape.dims[0]);
    } else {
        sweep_accumulate(task->reduction, totals, partial.data, partial.shape.dims[0]);
    }
}

static void finish_accumulation(const Executor *executor, const Task *task) {
    Tensor totals = place_tensor(executor, &task->places[1], 0);
    for (int lane = 1; lane < task->band->lanes; lane++) {
        Tensor both[] = {totals, place_tensor(executor, &task->places[1], lane)};
        map_tensors(reduction_map(task->reduction), both, &totals);
    }
    Tensor result = place_tensor(executor, &task->places[2], 0);
    tensor_copy(&result, &totals);
}

static void run_task(Executor *executor, int index, Slice slice) {
    const Task *task = executor->program->tasks.items[index];
    double start = executor->times ? omp_get_wtime() : 0;
    if (task->kind == TASK_SWEEP) {
        run_sweep(executor, task, slice);
    } else if (task->kind == TASK_KERNEL) {
        run_kernel(executor, task, &executor->calls[index][slice.lane], slice);
    } else if (task->kind == TASK_ACCUMULATE) {
        run_accumulation(executor, task, slice);
    } else if (task->kind == TASK_COPY) {
        Tensor from = place_tensor(executor, &task->places[0], 0);
        Tensor to = place_tensor(executor, &task->places[1], 0);
        tensor_copy(&to, &from);
    } else {
        bool begins = task->kind == TASK_BEGIN_MOVE;
        (begins ? exchange_begin : exchange_end)(executor->exchanges[task->move]);
        executor->moves_under_way += begins ? 1 : -1;
    }
    if (executor->times) {
        double *seconds = &executor->lanes[slice.lane].seconds[index];
        *seconds = (slice.opens_lane ? 0 : *seconds) + omp_get_wtime() - start;
    }
}

static void run_lane(Executor *executor, int first, int end, int lane) {
    const Band *band = executor->program->tasks.items[first]->band;
    int64_t slices = ceil_divide(band->units, band->slice_units);
    int64_t first_slice = block_start(slices, band->lanes, lane);
    for (int64_t number = first_slice; number < block_start(slices, band->lanes, lane + 1); number++) {
        Slice slice = {
            .lane = lane, .first = number * band->slice_units, .opens_lane = number == first_slice};
        slice.count = smaller(band->slice_units, band->units - slice.first);
        for (int index = first; index < end; index++) {
            run_task(executor, index, slice);
        }
    }
}

static void run_band(Executor *executor, int first, int end) {
    int lanes = executor->program->tasks.items[first]->band->lanes;
    if (lanes == 1) {
        run_lane(executor, first, end, 0);
    } else {
#pragma omp parallel for num_threads(lanes) schedule(static, 1)
        for (int lane = 0; lane < lanes; lane++) {
            run_lane(executor, first, end, lane);
        }
    }
    for (int index = first; index < end; index++) {
        if (executor->program->tasks.items[index]->kind == TASK_ACCUMULATE) {
            finish_accumulation(executor, executor->program->tasks.items[index]);
        }
    }
}

/* A band's tasks are shown one after another, each with the time that it took the first lane. */
static void record_times(const Executor *executor, int first, int end, double start) {
    for (int index = first; index < end; index++) {
        executor->times[index] = (TaskTime){start - executor->started, executor->lanes[0].seconds[index]};
        start += executor->times[index].seconds;
    }
}

bool executor_run(Executor *executor, Error *error) {
    const Program *program = executor->program;
    executor->started = omp_get_wtime();
    for (int first = 0, end = 0; first < program->tasks.count; first = end) {
        const Task *task = program->tasks.items[first];
        double start = executor->times ? omp_get_wtime() : 0;
        end = program_band_end(program, first);
        if (task->band) {
            run_band(executor, first, end);
        } else {
            run_task(executor, first, (Slice){.opens_lane = true});
        }
        if (executor->times) {
            record_times(executor, first, end, start);
        }
        if (executor->moves_under_way && (task->band || task_is_heavy(task))) {
            exchanges_progress(executor->transport);
        }
    }
    bool clean = true;
    for (Lane *lane = executor->lanes; lane < executor->lanes + program->threads; lane++) {
        if (error_is_set(&lane->error)) {
            if (!error_is_set(error)) {
                *error = lane->error;
            }
            error_clear(&lane->error);
            clean = false;
        }
    }
    return clean;
}
