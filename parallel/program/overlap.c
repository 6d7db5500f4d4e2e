/* Splits each move into its begin and its end, and draws them apart, so that computing hides the move and
 * small moves share their latency. The distance is bounded, since both of a move's buffers live all the
 * while. */
#include "parallel/program/passes.h"

#include <string.h>

enum {
    MOST_TASKS_AHEAD = 16,
    MOST_UNDER_WAY = 32,
    HEAVY_TASKS_BEHIND = 2, /* A move that nothing has needed ends before one more than this starts. */
};

typedef struct {
    Task *end;
    int heavy_tasks; /* That have run since its place in the order. */
} Pending;

typedef struct {
    Program *program;
    TaskList done;
    int pending_count;
    Pending pending[MOST_UNDER_WAY];
} Overlap;

static bool uses(const Task *task, int first, int end, const Buffer *buffer) {
    for (int place = first; place < end; place++) {
        if (task->places[place].buffer == buffer) {
            return true;
        }
    }
    return false;
}

static void end_move(Overlap *overlap, int index) {
    LIST_PUSH(overlap->program->arena, &overlap->done, overlap->pending[index].end);
    overlap->pending_count--;
    memmove(&overlap->pending[index], &overlap->pending[index + 1],
            sizeof(Pending) * (size_t)(overlap->pending_count - index));
}

/* Ends the moves that must be over before a task runs. */
static void end_moves_before(Overlap *overlap, const Task *task) {
    for (int index = 0; index < overlap->pending_count; index++) {
        Pending *pending = &overlap->pending[index];
        const Place *places = pending->end->places;
        bool updates_source = false;
        for (int place = task->read_count; place < task->place_count; place++) {
            updates_source |= task->places[place].buffer->replaces == places[0].buffer;
        }
        pending->heavy_tasks += task_is_heavy(task);
        if (uses(task, 0, task->read_count, places[1].buffer) || updates_source ||
            pending->heavy_tasks > HEAVY_TASKS_BEHIND) {
            end_move(overlap, index--);
        }
    }
}

/* Just before the last heavy task, or else as early as the source and the earlier moves allow. */
static int earliest_begin(const Overlap *overlap, const Task *move) {
    Task *const *tasks = overlap->done.items;
    int best = overlap->done.count;
    bool hidden = false;
    for (int index = best - 1; index >= 0 && overlap->done.count - index <= MOST_TASKS_AHEAD; index--) {
        const Task *task = tasks[index];
        if (task->kind == TASK_BEGIN_MOVE ||
            uses(task, task->read_count, task->place_count, move->places[0].buffer) ||
            (task_updates(move) && uses(task, 0, task->read_count, move->places[1].buffer->replaces))) {
            break;
        }
        hidden |= task_is_heavy(task);
        if (!task->band || index == 0 || tasks[index - 1]->band != task->band) {
            best = index;
            if (hidden) {
                break;
            }
        }
    }
    return best;
}

static void begin_move(Overlap *overlap, Task *move) {
    if (overlap->pending_count == MOST_UNDER_WAY) {
        end_move(overlap, 0);
    }
    TaskList *done = &overlap->done;
    int place = earliest_begin(overlap, move);
    LIST_PUSH(overlap->program->arena, done, move);
    memmove(&done->items[place + 1], &done->items[place], sizeof(Task *) * (size_t)(done->count - 1 - place));
    done->items[place] = move;
    Task *end = arena_copy(overlap->program->arena, move, sizeof *move);
    move->kind = TASK_BEGIN_MOVE;
    end->kind = TASK_END_MOVE;
    overlap->pending[overlap->pending_count++] = (Pending){.end = end};
}

void overlap_moves(Program *program) {
    Overlap overlap = {.program = program};
    for (int first = 0, end = 0; first < program->tasks.count; first = end) {
        end = program_band_end(program, first);
        for (int index = first; index < end; index++) {
            end_moves_before(&overlap, program->tasks.items[index]);
        }
        for (int index = first; index < end; index++) {
            Task *task = program->tasks.items[index];
            if (task->kind == TASK_MOVE) {
                begin_move(&overlap, task);
            } else {
                LIST_PUSH(program->arena, &overlap.done, task);
            }
        }
    }
    while (overlap.pending_count) {
        end_move(&overlap, 0);
    }
    program->tasks = overlap.done;
}
