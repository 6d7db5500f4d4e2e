/* One rank's program: the kernels and moves that run a sharded graph, in order, and where each tensor lies.
 *
 * Making one allocates no tensor, starts no MPI, and takes time about linear in the graph. */
#ifndef WEFT_PARALLEL_PROGRAM_PROGRAM_H
#define WEFT_PARALLEL_PROGRAM_PROGRAM_H

#include "parallel/sharded.h"

typedef struct Program Program;

/* The program lives in the arena, and the sharded graph must outlive it. */
Program *program_create(const Sharded *sharded, int rank, int threads, Arena *arena);

/* The bytes that the rank holds. */
typedef struct {
    int64_t parameters; /* With the model's buffers. */
    int64_t optimizer;
    int64_t inputs;      /* With what is copied or computed once from constants. */
    int64_t activations; /* Every value that the step computes, gradients and outputs too, laid out by
                            liveness. */
    int64_t scratch;     /* The kernels' own. */
} ProgramMemory;

ProgramMemory program_memory(const Program *program);
int64_t program_memory_total(const ProgramMemory *memory);

/* By task: the bytes of `activations` that are in use while it runs. */
int64_t *program_live_bytes(const Program *program, Arena *arena);

/* What a report says of one task: a kernel, which may run several nodes at once, or a move's begin or end. */
typedef struct {
    const char *kernel; /* An op's name, "sweep" for fused nodes, "copy", "begin move" or "end move". */
    const char *name;   /* The user's node, or else the tensor, that it works for. May be "". */
    const Node *node;   /* The last that it runs. */
    bool is_move;
    int slices; /* How many times a step runs it, each time on another slice of its tensors. */
    double flops;
    int64_t bytes; /* Read and written, by all slices together. */
} TaskSummary;

static inline const char *phase_name(Phase phase) {
    return phase == PHASE_FORWARD ? "forward" : phase == PHASE_BACKWARD ? "backward" : "update";
}

/* Tasks are numbered in the order in which they run. */
int program_task_count(const Program *program);
TaskSummary program_task_summary(const Program *program, int index);

/* By value id: for what leads to an update, the order of axes in memory that suits the update, and else NULL.
 */
const int **update_orders(const Graph *graph, Arena *arena);

#endif
