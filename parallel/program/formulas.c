#include "parallel/program/formulas.h"

int formulas_find_reads(const TaskList *formulas, const Buffer *buffer, const Place **same) {
    int count = 0;
    for (int member = 0; member < formulas->count; member++) {
        const Task *task = formulas->items[member];
        for (const Place *place = task->places; place < formula_result(task); place++) {
            if (place->buffer == buffer) {
                *same = count == 0 || (*same && places_match(*same, place)) ? place : NULL;
                count++;
            }
        }
    }
    return count;
}

/* Two shapes under which the same buffer is walked, as the orders and extents of its axes in memory. */
typedef struct {
    int from_order[MAX_RANK];
    int to_order[MAX_RANK];
    Shape to_sorted;
} Reframing;

static Reframing reframing_of(const Tensor *from, const Tensor *to) {
    Reframing reframing;
    tensor_order(from, reframing.from_order);
    tensor_order(to, reframing.to_order);
    reframing.to_sorted = tensor_permuted(to, reframing.to_order).shape;
    return reframing;
}

/* Whether the tasks' places are strided under the other shape too. With `apply`, they are changed to it. */
static bool reframe(Task *const *tasks, int count, const Reframing *reframing, bool apply) {
    for (int index = 0; index < count; index++) {
        for (Place *place = tasks[index]->places; place <= formula_result(tasks[index]); place++) {
            Tensor sorted = tensor_permuted(&place->tensor, reframing->from_order);
            if (!tensor_reshape(&sorted, &reframing->to_sorted, &sorted)) {
                return false;
            }
            for (int axis = 0; apply && axis < sorted.shape.rank; axis++) {
                place->tensor.shape.dims[reframing->to_order[axis]] = sorted.shape.dims[axis];
                place->tensor.strides[reframing->to_order[axis]] = sorted.strides[axis];
            }
            place->tensor.shape.rank = apply ? sorted.shape.rank : place->tensor.shape.rank;
        }
    }
    return true;
}

bool formulas_reframe(const TaskList *formulas, const Tensor *from, const Tensor *to) {
    const Reframing reframing = reframing_of(from, to);
    return reframe(formulas->items, formulas->count, &reframing, false) &&
           reframe(formulas->items, formulas->count, &reframing, true);
}

bool formulas_share_shape(const TaskList *first, const Place *in_first, const TaskList *second,
                          const Place *in_second) {
    if (places_match(in_first, in_second)) {
        return true;
    }
    return place_fills_buffer(in_first) && place_fills_buffer(in_second) &&
           (formulas_reframe(first, &in_first->tensor, &in_second->tensor) ||
            formulas_reframe(second, &in_second->tensor, &in_first->tensor));
}

/* A sweep while its formulas are being listed. */
typedef struct {
    SweepSpec spec;
    Place places[MAX_SWEEP_TENSORS];
    const TaskList *formulas;
} Draft;

/* The number of the member that writes the buffer, counted in running order, or -1. */
static int writing_step(const TaskList *formulas, const Buffer *buffer) {
    for (int member = 0; member < formulas->count; member++) {
        if (formula_result(formulas->items[member])->buffer == buffer) {
            return formulas->count - 1 - member;
        }
    }
    return -1;
}

/* The value that a place stands for. One from outside becomes an input, if it is not one yet. */
static int value_of(Draft *draft, const Place *place) {
    int step = writing_step(draft->formulas, place->buffer);
    if (step >= 0) {
        return draft->spec.input_count + step;
    }
    for (int input = 0; input < draft->spec.input_count; input++) {
        if (draft->places[input].buffer == place->buffer && places_match(&draft->places[input], place)) {
            return input;
        }
    }
    draft->places[draft->spec.input_count] = *place;
    return draft->spec.input_count++;
}

static void add_step(Draft *draft, const Task *formula, const int *reads) {
    SweepSpec *spec = &draft->spec;
    SweepStep *step = &spec->steps[spec->step_count++];
    step->map = formula->map;
    for (int index = 0; index < formula->read_count; index++) {
        step->operands[index] = value_of(draft, &formula->places[index]);
    }
    const Place *result = formula_result(formula);
    const Place *read = NULL;
    int reads_within = formulas_find_reads(draft->formulas, result->buffer, &read);
    if (result->buffer->kept || reads_within == 0 || reads[result->buffer->id] > reads_within) {
        draft->places[spec->input_count + spec->output_count] = *result;
        spec->outputs[spec->output_count++] =
            (SweepOutput){value_of(draft, result), formula->reduces, formula->reduction};
    }
}

Task *formulas_make_sweep(Program *program, const TaskList *formulas, const int *reads) {
    Draft draft;
    draft.formulas = formulas;
    draft.spec.input_count = draft.spec.output_count = draft.spec.step_count = 0;
    double flops = 0;
    for (int member = formulas->count - 1; member >= 0; member--) {
        const Task *formula = formulas->items[member];
        for (int index = 0; index < formula->read_count; index++) {
            value_of(&draft, &formula->places[index]);
        }
        flops += formula->flops;
    }
    for (int member = formulas->count - 1; member >= 0; member--) {
        add_step(&draft, formulas->items[member], reads);
    }
    const Task *last = formulas->items[0];
    Task *task = task_create(program, TASK_SWEEP, last->node, draft.places, draft.spec.input_count,
                             draft.spec.output_count);
    for (int index = 0; index < task->place_count; index++) {
        draft.spec.tensors[index] = draft.places[index].tensor;
    }
    task->sweep = sweep_create(&draft.spec, program->arena);
    task->flops = flops;
    return task;
}
