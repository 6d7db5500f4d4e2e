/* A sum of a product and something that is ready before it becomes part of the product's kernel. That serves
 * biases, residual connections, and gradients that add up over branches, time steps or micro-batches. */
#include "parallel/program/formulas.h"
#include "parallel/program/passes.h"

#include <string.h>

/* Of a buffer. */
typedef struct {
    int reads;
    int time; /* One more than its writer's index, or 0 if it has none. */
} Use;

static Task *writer_of(const Program *program, const Use *use) {
    return use->time ? program->tasks.items[use->time - 1] : NULL;
}

/* Whether a place would otherwise never be stored, since its formula would join the sum's sweep. */
static bool is_fleeting(const Program *program, const Use *uses, const Place *place) {
    const Task *writer = writer_of(program, &uses[place->buffer->id]);
    return writer && writer->kind == TASK_FORMULA && !writer->reduces && uses[place->buffer->id].reads == 1 &&
           place_bytes(place) == tensor_bytes(&place->tensor);
}

/* Makes the kernel write the sum, of which it is operand `side`, if it takes the other operand as an addend.
 */
static bool extend(Program *program, Task *kernel, Task sum, int side) {
    const Tensor result = kernel->places[kernel->read_count].tensor;
    Place reframed[] = {sum.places[0], sum.places[1], sum.places[2]};
    sum.places = reframed;
    if (!formulas_reframe(&(TaskList){(Task *[]){&sum}, 1}, &reframed[side].tensor, &result)) {
        return false;
    }
    Place places[MAX_OPERANDS + 1];
    memcpy(places, kernel->places, kernel->read_count * sizeof *places);
    places[kernel->read_count] = reframed[1 - side];
    places[kernel->read_count + 1] = (Place){formula_result(&sum)->buffer, result};
    Task *extended = task_create(program, TASK_KERNEL, kernel->node, places, kernel->read_count + 1, 1);
    extended->flops = kernel->flops + sum.flops;
    Call call;
    task_call(program, extended, &call, NULL);
    if (!kernel->node->op->fast->takes_addend(&call)) {
        return false;
    }
    *kernel = *extended;
    return true;
}

static bool hand_over(Program *program, Use *uses, const Task *sum, int side) {
    const Place *product = &sum->places[side];
    const Place *addend = &sum->places[1 - side];
    const Use use = uses[product->buffer->id];
    Task *kernel = writer_of(program, &use);
    if (!kernel || !task_is_heavy(kernel) || !kernel->node->op->fast->takes_addend || task_adds(kernel)) {
        return false;
    }
    const bool replaceable = use.reads == 1 && !product->buffer->kept && place_fills_buffer(product) &&
                             places_match(product, formula_result(sum));
    const bool ready = uses[addend->buffer->id].time < use.time && !is_fleeting(program, uses, addend);
    if (!replaceable || !ready || !extend(program, kernel, *sum, side)) {
        return false;
    }
    uses[formula_result(sum)->buffer->id].time = use.time;
    return true;
}

void fuse_addends(Program *program, Arena *temporary) {
    TaskList *tasks = &program->tasks;
    Use *uses = ARENA_ARRAY(temporary, Use, program->buffers.count);
    for (int index = 0; index < tasks->count; index++) {
        const Task *task = tasks->items[index];
        for (int place = 0; place < task->read_count; place++) {
            uses[task->places[place].buffer->id].reads++;
        }
    }
    int kept = 0;
    for (int index = 0; index < tasks->count; index++) {
        Task *task = tasks->items[index];
        if (task->kind == TASK_FORMULA && task->map == MAP_ADD &&
            (hand_over(program, uses, task, 0) || hand_over(program, uses, task, 1))) {
            continue;
        }
        tasks->items[kept++] = task;
        for (int place = task->read_count; place < task->place_count; place++) {
            uses[task->places[place].buffer->id].time = kept;
        }
    }
    tasks->count = kept;
}
