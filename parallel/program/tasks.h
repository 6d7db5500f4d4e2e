/* What a program is made of, for the passes that build it and for the executor.
 *
 * A value lies in a buffer, and a view is only other strides over its operand's buffer. Until memory is
 * shared out, one task writes each buffer, so that tasks may be reordered as far as their data allows. */
#ifndef WEFT_PARALLEL_PROGRAM_TASKS_H
#define WEFT_PARALLEL_PROGRAM_TASKS_H

#include "ops/kernels/sweep.h"
#include "parallel/program/program.h"

enum {
    BUFFER_ALIGNMENT = 64,
    SMALL_TASK_BYTES = 32 << 10, /* Places no larger than this hardly disturb the cache. */
};

typedef enum {
    HOME_WORKSPACE,
    HOME_LANE, /* Holds one slice of a band, once for each thread that takes slices. */
    HOME_STORE,
    HOME_INPUT,
    HOME_CONSTANT,       /* The constant's own memory. This and the rest never change. */
    HOME_CONSTANT_BLOCK, /* A copy of a constant's block that no strides describe. */
    HOME_SETUP,          /* Computed from constants, before the first run. */
} Home;

typedef struct Buffer {
    int id;
    Home home;
    int64_t bytes;
    const Value *value;
    bool kept;               /* An output or an update, so it is stored whole and lasts to the end. */
    bool spans_band;         /* In a lane, it lasts from slice to slice. */
    struct Buffer *replaces; /* The variable whose next value this is, row-major. */
    struct Buffer *host;     /* NULL, or the buffer whose memory this one takes over. */
    int64_t offset;          /* In the workspace or a lane, if it has no host. */
} Buffer;

/* The tensor's `data` counts bytes from the buffer's start. */
typedef struct {
    Buffer *buffer;
    Tensor tensor;
} Place;

/* Consecutive tasks that run slice by slice. The work divides into units, of which each slice takes some. */
typedef struct {
    int64_t units;
    int64_t slice_units;
    int lanes; /* How many threads take slices. With one, the threads share each task instead. */
} Band;

/* A task's outermost loop, if it can run in slices. */
typedef struct {
    int64_t extent; /* 0 if it cannot. */
    int factor;     /* Of a kernel's rule. */
} Slicing;

typedef enum {
    TASK_FORMULA, /* One elementwise function or reduction, on places of one shape. Fusion makes it a sweep.
                   */
    TASK_SWEEP,   /* Its places are the sweep's tensors. */
    TASK_KERNEL,  /* Its places are the node's operands, perhaps an addend, and the results. */
    TASK_COPY,    /* From its first place to its second. */
    TASK_MOVE,    /* Likewise, until it is split into the next two. */
    TASK_BEGIN_MOVE,
    TASK_END_MOVE,
    TASK_ACCUMULATE, /* Combines a slice's partial result into the lane's f64 totals, and at last those into
                        the result. These are its three places. */
} TaskKind;

typedef struct {
    TaskKind kind;
    const Node *node;
    int read_count; /* The places that it reads come before those that it writes. */
    int place_count;
    Place *places;
    Map map;             /* Of a formula. */
    bool reduces;        /* A formula does, along the axes on which its result has stride 0. */
    Reduction reduction; /* Of a formula or an accumulation. */
    const Sweep *sweep;
    Kernel *kernel;
    int move; /* Its number among the moves, which is the same on all ranks. */
    double flops;
    Slicing slicing;
    const Band *band;
} Task;

typedef LIST(Task *) TaskList;

struct Program {
    Arena *arena;
    const Sharded *sharded;
    int rank;
    int threads;
    LIST(Buffer *) buffers;
    TaskList setup; /* Run once. None is a move or in a band. */
    TaskList tasks;
    LIST(const Program *) parts; /* If it only lists the tasks of a pipelined step: whose they are. */
    Place *outputs;              /* In the graph's order. */
    int move_count;
    /* The workspace has the activations, and then either one task's scratch or a band's lanes. A lane has its
     * buffers, and then the scratch. */
    int64_t activation_bytes;
    int64_t lane_buffer_bytes;
    int64_t lane_bytes;
    int64_t scratch_bytes; /* All that follows the activations. */
};

Buffer *program_add_buffer(Program *program, Home home, const Value *value, int64_t bytes);

/* A task that is in no list yet. The places are copied. */
Task *task_create(Program *program, TaskKind kind, const Node *node, const Place *places, int read_count,
                  int write_count);

/* A kernel task's call without data or scratch, on whole blocks. A region is made in the arena, if one is
 * given. */
void task_call(const Program *program, const Task *task, Call *call, Arena *arena);

/* Cuts that call down to a slice that has `extent` of the task's outermost loop. */
void task_slice_call(const Task *task, int64_t extent, Call *call);

/* The bytes by which a place advances for each turn of its task's outermost loop. */
int64_t task_slice_stride(const Task *task, int place);

/* Whether the task's slices divide the place's whole buffer into consecutive runs. Two such places of a
 * band's tasks cover the same bytes in each slice. */
bool task_tiles(const Task *task, int place);

/* Whether it does much arithmetic for each element, as a contraction does. */
bool task_is_heavy(const Task *task);

/* Whether its kernel is told where its blocks lie in their tensors, and may depend on it. */
bool task_looks_at_position(const Task *task);

bool task_is_small(const Task *task);
int task_widest_place(const Task *task);

/* Whether a factor is only indexed into, as a lookup's table is, so that a kernel does not go through it. */
bool factor_is_looked_up(const Rule *rule, int factor);

/* Whether it writes a variable's next value. */
bool task_updates(const Task *task);

/* The bytes of the different elements that a place has. */
int64_t place_bytes(const Place *place);

/* Whether two places of one shape have each element at the same offset in their buffers. */
bool places_match(const Place *a, const Place *b);

/* Whether the place has each element of its buffer once. */
bool place_fills_buffer(const Place *place);

/* Axis i of the view is axis order[i] of the tensor. */
Tensor tensor_permuted(const Tensor *tensor, const int *order);

/* One past the last task of the band that starts at `first`, or of that task alone if it is in none. */
int program_band_end(const Program *program, int first);

/* How many threads the task's kernel may use. */
static inline int task_threads(const Program *program, const Task *task) {
    return task->band && task->band->lanes > 1 ? 1 : program->threads;
}

static inline Tensor *task_call_tensor(const Task *task, Call *call, int place) {
    return place < task->read_count ? &call->operands[place] : &call->results[place - task->read_count];
}

/* Whether it is a kernel with an addend, which is then the last place that it reads. */
static inline bool task_adds(const Task *task) {
    return task->kind == TASK_KERNEL && task->read_count > task->node->rule->operand_count;
}

static inline const Mapping *task_mapping(const Task *task, int place) {
    const Rule *rule = task->node->rule;
    return place < rule->operand_count
               ? &rule->operands[place]
               : &rule->results[place < task->read_count ? 0 : place - task->read_count];
}

static inline Buffer *buffer_root(Buffer *buffer) {
    return buffer->host ? buffer->host : buffer;
}

#endif
