/* Runs one rank's program. All is bound to memory and to exchanges once, so that a run allocates nothing.
 *
 *     store_add, store_initialize, workspace_create, executor_create;
 *     then for each step: fill the inputs, executor_run, read the outputs. */
#ifndef WEFT_RUNTIME_EXECUTOR_H
#define WEFT_RUNTIME_EXECUTOR_H

#include "parallel/program/program.h"
#include "runtime/executor/store.h"
#include "runtime/transport.h"

typedef struct Workspace Workspace;
typedef struct Executor Executor;

/* Local. Memory for the activations and scratch of any one of these programs at a time, in the arena. */
Workspace *workspace_create(const Program *const *programs, int count, Arena *arena, Error *error);

typedef struct {
    const Program *program; /* For the transport's rank. */
    Store *store;           /* Has had the program's sharded graph added. */
    Workspace *workspace;   /* NULL to have one of its own. */
    Transport *transport;
    char *const *carried; /* For a pipeline's segment: where its carried variables are, by number. */
} ExecutorSpec;

/* Collective, and fails on all ranks or on none. The executor lives in the arena. */
Executor *executor_create(const ExecutorSpec *spec, Arena *arena, Error *error);

const Program *executor_program(const Executor *executor);

/* The blocks of ROLE_INPUT variables: one for each layout in which the graph has one. They start as zeros,
 * and keep what the caller writes from run to run. */
int executor_input_count(const Executor *executor);
const Block *executor_input(const Executor *executor, int index);

/* Collective. Computes the outputs and updates the variables. Bad data, such as an index out of range, does
 * not stop the run: it makes it return false at its end, on this rank only, so follow it with
 * transport_agree. */
bool executor_run(Executor *executor, Error *error);

/* In the graph's order. They are good until the workspace's next run. */
int executor_output_count(const Executor *executor);
const Block *executor_output(const Executor *executor, int index);
const Block *executor_find_output(const Executor *executor, const char *name); /* NULL if there is none. */

/* In seconds from the start of a run. A task that runs in slices has the sum of their times. */
typedef struct {
    double start;
    double seconds;
} TaskTime;

/* Has every later run fill `times`, which has room for the program's tasks. NULL stops that. */
void executor_time_tasks(Executor *executor, TaskTime *times);

#endif
