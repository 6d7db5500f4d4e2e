/* Takes what depends on constants alone, such as a causal mask or a table of rotations, out of the step. It
 * is computed once and kept, as far as a budget of memory goes. */
#include "parallel/pipeline/microbatch.h"
#include "parallel/program/passes.h"

enum { MOST_SETUP_BYTES = 16 << 20 };

/* The bytes that the task would keep, or -1 if it must run in every step. A kernel may count its way
 * through the batch, and a program serves many micro-batches. */
static int64_t setup_bytes(const Sharded *sharded, const Task *task) {
    if (task_looks_at_position(task) &&
        layout_has_microbatch(sharded_layout(sharded, task->node->results[0]), sharded->microbatches)) {
        return -1;
    }
    int64_t bytes = 0;
    for (int place = 0; place < task->place_count; place++) {
        const Buffer *buffer = task->places[place].buffer;
        bool is_read = place < task->read_count;
        if (task->kind == TASK_MOVE || (is_read ? buffer->home < HOME_CONSTANT : buffer->kept)) {
            return -1;
        }
        bytes += is_read ? 0 : buffer->bytes;
    }
    return bytes;
}

void hoist_setup(Program *program) {
    int64_t room = MOST_SETUP_BYTES;
    int count = 0;
    for (int index = 0; index < program->tasks.count; index++) {
        Task *task = program->tasks.items[index];
        int64_t bytes = setup_bytes(program->sharded, task);
        if (bytes < 0 || bytes > room) {
            program->tasks.items[count++] = task;
            continue;
        }
        room -= bytes;
        for (int place = task->read_count; place < task->place_count; place++) {
            task->places[place].buffer->home = HOME_SETUP;
        }
        LIST_PUSH(program->arena, &program->setup, task);
    }
    program->tasks.count = count;
}
