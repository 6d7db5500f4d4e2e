/* Lets a buffer take over the memory of one that is no longer needed: a variable's next value that of the
 * variable, and a result that of an operand which its task is the last to read. */
#include "parallel/program/passes.h"

typedef struct {
    int writer; /* The first task that writes it. */
    int last_reader;
    const Band *untiled_in; /* The last band whose slices read or write it other than in step. */
    bool taken;             /* Another buffer has its memory afterwards. */
} Life;

typedef struct {
    Program *program;
    Life *lives; /* By buffer id. */
} Sharing;

static void trace_lives(const Sharing *sharing) {
    const Program *program = sharing->program;
    for (int id = 0; id < program->buffers.count; id++) {
        sharing->lives[id] = (Life){.writer = -1, .last_reader = -1};
    }
    for (int index = 0; index < program->tasks.count; index++) {
        const Task *task = program->tasks.items[index];
        for (int place = 0; place < task->place_count; place++) {
            Life *life = &sharing->lives[task->places[place].buffer->id];
            if (place < task->read_count) {
                life->last_reader = index;
            } else if (life->writer < 0) {
                life->writer = index;
            }
            life->untiled_in = task->band && !task_tiles(task, place) ? task->band : life->untiled_in;
        }
    }
}

/* Whether a task may write one of its places over a buffer that it reads. */
static bool can_overwrite(const Task *task, int written, const Buffer *old) {
    bool is_sweep = task->kind == TASK_SWEEP && !sweep_output(task->sweep, written).reduces;
    for (int place = 0; place < task->read_count; place++) {
        bool in_step = is_sweep || (task->kind == TASK_KERNEL && task->node->op->in_place && place == 0) ||
                       (task_adds(task) && place == task->read_count - 1);
        if (task->places[place].buffer == old &&
            !(in_step && places_match(&task->places[place], &task->places[written]))) {
            return false;
        }
    }
    return true;
}

static int written_place(const Task *task, const Buffer *buffer) {
    int place = task->read_count;
    while (task->places[place].buffer != buffer) {
        place++;
    }
    return place;
}

/* Whether all that reads `old` is over, element by element, by the time that `next` is written. */
static bool can_follow(const Sharing *sharing, const Buffer *old, const Buffer *next) {
    const Life *before = &sharing->lives[old->id];
    const Life *after = &sharing->lives[next->id];
    if (after->writer < 0 || before->last_reader > after->writer || old->bytes != next->bytes) {
        return false;
    }
    const Task *task = sharing->program->tasks.items[after->writer];
    int place = written_place(task, next);
    bool same_band = task->band && before->last_reader >= 0 &&
                     sharing->program->tasks.items[before->last_reader]->band == task->band;
    if (same_band && task->kind != TASK_ACCUMULATE &&
        (before->untiled_in == task->band || !task_tiles(task, place))) {
        return false;
    }
    return can_overwrite(task, place, old);
}

static bool is_free_to_take(const Sharing *sharing, const Buffer *old, const Buffer *next) {
    const Life *life = &sharing->lives[old->id];
    return old->home == next->home && !old->kept && !life->taken &&
           life->last_reader == sharing->lives[next->id].writer && can_follow(sharing, old, next);
}

/* A chain of kernels that work in place, such as several sparse updates of one table, all get the variable.
 */
static void update_in_place(const Sharing *sharing, Buffer *next) {
    Buffer *variable = next->replaces;
    for (;;) {
        next->host = variable;
        const Task *task = sharing->program->tasks.items[sharing->lives[next->id].writer];
        if (task->kind != TASK_KERNEL || !task->node->op->in_place) {
            return;
        }
        Buffer *before = task->places[0].buffer;
        if (!is_free_to_take(sharing, before, next) || !can_follow(sharing, variable, before)) {
            return;
        }
        sharing->lives[before->id].taken = true;
        next = before;
    }
}

static void update_by_copy(Program *program, Buffer *next) {
    const Value *variable = next->replaces->value;
    Tensor flat = tensor_dense(NULL, variable->dtype, SHAPE(next->bytes / dtype_size(variable->dtype)));
    Place places[] = {{next, flat}, {next->replaces, flat}};
    Task *copy = task_create(program, TASK_COPY, variable->node, places, 1, 1);
    LIST_PUSH(program->arena, &program->tasks, copy);
}

static void take_dying_operand(const Sharing *sharing, const Task *task, Buffer *result) {
    for (int place = 0; !result->host && place < task->read_count; place++) {
        Buffer *operand = task->places[place].buffer;
        if (!operand->replaces && buffer_root(operand)->home == result->home &&
            is_free_to_take(sharing, operand, result)) {
            result->host = buffer_root(operand);
            sharing->lives[operand->id].taken = true;
        }
    }
}

void share_buffers(Program *program, Arena *temporary) {
    Sharing sharing = {program, ARENA_ARRAY(temporary, Life, program->buffers.count)};
    trace_lives(&sharing);
    int task_count = program->tasks.count;
    for (int id = 0; id < program->buffers.count; id++) {
        Buffer *next = program->buffers.items[id];
        if (next->replaces && can_follow(&sharing, next->replaces, next)) {
            update_in_place(&sharing, next);
        } else if (next->replaces && next->bytes) {
            update_by_copy(program, next);
        }
    }
    for (int index = 0; index < task_count; index++) {
        const Task *task = program->tasks.items[index];
        bool may_share = task->kind == TASK_SWEEP || task->kind == TASK_KERNEL;
        for (int place = task->read_count; may_share && place < task->place_count; place++) {
            take_dying_operand(&sharing, task, task->places[place].buffer);
        }
    }
}
