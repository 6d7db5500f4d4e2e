/* Binding a program to memory and to exchanges. */
#include "runtime/executor/executor.h"

#include "core/integer.h"
#include "parallel/pipeline/pipeline.h"
#include "runtime/executor/pages.h"
#include "runtime/executor/state.h"

#include <string.h>

Workspace *workspace_create(const Program *const *programs, int count, Arena *arena, Error *error) {
    Workspace *workspace = ARENA_NEW(arena, Workspace);
    for (int index = 0; index < count; index++) {
        workspace->bytes = larger(workspace->bytes, programs[index] ? workspace_bytes(programs[index]) : 0);
    }
    workspace->memory = pages_allocate(arena, workspace->bytes, error);
    return workspace->memory ? workspace : NULL;
}

static bool bind_own_memory(Executor *executor, const Buffer *buffer, Arena *arena, Error *error) {
    const Value *value = buffer->value;
    Block block = block_describe(executor->program->sharded, value, executor->program->rank);
    block.tensor.data = executor->memory[buffer->id] = pages_allocate(arena, buffer->bytes, error);
    if (!block.tensor.data) {
        return false;
    }
    if (buffer->home == HOME_INPUT) {
        LIST_PUSH(arena, &executor->inputs, block);
    } else {
        region_read(&block.region, &block.tensor, value->constant);
    }
    return true;
}

static bool bind_buffer(Executor *executor, const ExecutorSpec *spec, const Buffer *buffer, Arena *arena,
                        Error *error) {
    char **memory = &executor->memory[buffer->id];
    const Carried *carried = buffer->home == HOME_STORE ? carried_of(buffer->value->variable) : NULL;
    if (carried) {
        *memory = spec->carried[carried->number];
        return true;
    }
    if (buffer->home == HOME_STORE) {
        const char *name = buffer->value->variable->name;
        const Block *block = store_find(spec->store, name);
        *memory = block ? block->tensor.data : NULL;
        return block || FAIL(error, "variable '%s' is not in the store", name);
    }
    if (buffer->home == HOME_INPUT || buffer->home == HOME_CONSTANT_BLOCK) {
        return bind_own_memory(executor, buffer, arena, error);
    }
    if (buffer->home == HOME_SETUP) {
        *memory = pages_allocate(arena, buffer->bytes, error);
        return *memory != NULL;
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

ExchangeSpec executor_move_spec(const Executor *executor, const Task *task) {
    return (ExchangeSpec){
        .from = sharded_layout(executor->program->sharded, task->node->operands[0]),
        .to = sharded_layout(executor->program->sharded, task->node->results[0]),
        .source = place_tensor(executor, &task->places[0], 0),
        .target = place_tensor(executor, &task->places[1], 0),
        .microbatches = executor->program->sharded->microbatches,
        .microbatch = executor->program->rank -
                      transport_rank(executor->transport) * executor->program->sharded->microbatches,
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
            moves[task->move] = executor_move_spec(executor, task);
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
    for (int index = 0; index < program->setup.count; index++) {
        const Task *task = program->setup.items[index];
        executor_run_setup_task(executor, task,
                                task->kind == TASK_KERNEL ? bind_calls(executor, task, arena) : NULL);
    }
    return executor;
}

const Program *executor_program(const Executor *executor) {
    return executor->program;
}

int executor_input_count(const Executor *executor) {
    return executor->inputs.count;
}

const Block *executor_input(const Executor *executor, int index) {
    return &executor->inputs.items[index];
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
