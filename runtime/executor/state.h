/* What binding an executor leaves for running it. */
#ifndef WEFT_RUNTIME_EXECUTOR_STATE_H
#define WEFT_RUNTIME_EXECUTOR_STATE_H

#include "parallel/program/tasks.h"
#include "runtime/exchange.h"
#include "runtime/executor/executor.h"

/* What one thread needs to take slices of a band. The first lane also runs the tasks outside bands. */
typedef struct {
    char *memory;
    Error error;
    double *seconds; /* By task, while runs are timed. */
} Lane;

struct Workspace {
    char *memory;
    int64_t bytes;
};

static inline int64_t workspace_bytes(const Program *program) {
    return program->activation_bytes + program->scratch_bytes;
}

typedef struct Pipelined Pipelined;

struct Executor {
    const Pipelined *pipelined; /* If set, its parts do the work, and it has only their inputs and outputs. */
    const Program *program;
    Transport *transport;
    char **memory; /* By buffer id, for those that have no host and are in no lane. */
    Call **calls;  /* By task: a kernel's, one for each of its lanes. */
    Exchange **exchanges;
    int moves_under_way;
    LIST(Block) inputs;
    Block *outputs;
    Lane *lanes;
    TaskTime *times;
    double started;
};

static inline char *place_address(const Executor *executor, const Place *place, int lane) {
    const Buffer *root = buffer_root(place->buffer);
    char *start =
        root->home == HOME_LANE ? executor->lanes[lane].memory + root->offset : executor->memory[root->id];
    return start + (intptr_t)place->tensor.data;
}

static inline Tensor place_tensor(const Executor *executor, const Place *place, int lane) {
    Tensor tensor = place->tensor;
    tensor.data = place_address(executor, place, lane);
    return tensor;
}

static inline char *task_scratch(const Executor *executor, const Task *task, int lane) {
    return executor->lanes[lane].memory + (task->band ? executor->program->lane_buffer_bytes : 0);
}

ExchangeSpec executor_move_spec(const Executor *executor, const Task *task);

bool pipelined_run(Executor *whole, Error *error);

/* Runs a task of the program's setup. `call` is a kernel's. */
void executor_run_setup_task(Executor *executor, const Task *task, Call *call);

#endif
