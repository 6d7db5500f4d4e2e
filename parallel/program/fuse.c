/* Fusion. Going backwards, a formula joins the sweep of its first user, if that reads its result element for
 * element. The sweep stays where its last formula was, so no cycle can form. Results that others read too are
 * stored as well. */
#include "parallel/program/passes.h"

/* What one task will be: a sweep's formulas, latest first and all on one shape, or any other task alone. */
typedef struct {
    int position;
    TaskList members;
    int tensor_count; /* At most. */
} Group;

typedef struct {
    Group *first_reader;
    int last_position; /* Of a reader. */
    int reads;
} Usage;

typedef struct {
    Program *program;
    Arena *temporary;
    Usage *usages;     /* By buffer id. */
    int *heavy_counts; /* By position: the heavy tasks up to it. */
} Fusion;

static Place *written(const Task *formula) {
    return &formula->places[formula->read_count];
}

/* Counts the group's reads of a buffer. `same` gets their place, or NULL if they differ. */
static int find_reads(const Group *group, const Buffer *buffer, const Place **same) {
    int count = 0;
    for (int member = 0; member < group->members.count; member++) {
        const Task *task = group->members.items[member];
        for (const Place *place = task->places; place < written(task); place++) {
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
        for (Place *place = tasks[index]->places; place <= written(tasks[index]); place++) {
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

static bool try_reframe(Task *const *tasks, int count, const Tensor *from, const Tensor *to) {
    Reframing reframing = reframing_of(from, to);
    return reframe(tasks, count, &reframing, false) && reframe(tasks, count, &reframing, true);
}

/* Brings a formula and a group, which has views between them, onto the shape of either. */
static bool share_shape(Task *formula, Group *group, const Place *read) {
    if (places_match(written(formula), read)) {
        return true;
    }
    return place_fills_buffer(read) && (try_reframe(&formula, 1, &written(formula)->tensor, &read->tensor) ||
                                        try_reframe(group->members.items, group->members.count, &read->tensor,
                                                    &written(formula)->tensor));
}

/* Whether waiting for the group would keep more memory alive, for long, than running now. */
static bool hoards(const Fusion *fusion, const Task *formula, int position, const Group *group) {
    int64_t bytes = 0;
    for (const Place *place = formula->places; place < written(formula); place++) {
        if (place->buffer->home == HOME_WORKSPACE &&
            fusion->usages[place->buffer->id].last_position < group->position) {
            bytes += place->buffer->bytes;
        }
    }
    return bytes >= 2 * written(formula)->buffer->bytes &&
           fusion->heavy_counts[group->position] - fusion->heavy_counts[position] > 1;
}

static bool is_stored(const Fusion *fusion, const Buffer *buffer, int reads_within) {
    return buffer->kept || fusion->usages[buffer->id].reads > reads_within;
}

static Group *join_first_reader(Fusion *fusion, Task *task, int position) {
    if (task->kind != TASK_FORMULA || task->reduced) {
        return NULL;
    }
    const Buffer *result = written(task)->buffer;
    Group *group = fusion->usages[result->id].first_reader;
    if (!group || group->members.items[0]->kind != TASK_FORMULA || group->members.count == MAX_SWEEP_STEPS ||
        hoards(fusion, task, position, group)) {
        return NULL;
    }
    const Place *read = NULL;
    int reads = find_reads(group, result, &read);
    int tensor_count = group->tensor_count - reads + task->read_count + is_stored(fusion, result, reads);
    if (!read || tensor_count > MAX_SWEEP_TENSORS || !share_shape(task, group, read)) {
        return NULL;
    }
    group->tensor_count = tensor_count;
    return group;
}

static Group *group_task(Fusion *fusion, Task *task, int position) {
    Group *group = join_first_reader(fusion, task, position);
    if (!group) {
        group = ARENA_NEW(fusion->temporary, Group);
        *group = (Group){.position = position, .tensor_count = task->place_count};
    }
    LIST_PUSH(fusion->temporary, &group->members, task);
    for (int index = 0; index < task->read_count; index++) {
        Usage *usage = &fusion->usages[task->places[index].buffer->id];
        if (!usage->first_reader || group->position < usage->first_reader->position) {
            usage->first_reader = group;
        }
        usage->last_position =
            group->position > usage->last_position ? group->position : usage->last_position;
        usage->reads++;
    }
    return group;
}

/* A sweep while its formulas are being listed. */
typedef struct {
    SweepSpec spec;
    Place places[MAX_SWEEP_TENSORS];
    const Group *group;
} Draft;

/* The number of the member that writes the buffer, counted in running order, or -1. */
static int writing_step(const Group *group, const Buffer *buffer) {
    for (int member = 0; member < group->members.count; member++) {
        if (written(group->members.items[member])->buffer == buffer) {
            return group->members.count - 1 - member;
        }
    }
    return -1;
}

/* The value that a place stands for. One from outside becomes an input, if it is not one yet. */
static int value_of(Draft *draft, const Place *place) {
    int step = writing_step(draft->group, place->buffer);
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

static void add_step(const Fusion *fusion, Draft *draft, const Task *formula) {
    SweepSpec *spec = &draft->spec;
    SweepStep *step = &spec->steps[spec->step_count++];
    step->map = formula->map;
    for (int index = 0; index < formula->read_count; index++) {
        step->operands[index] = value_of(draft, &formula->places[index]);
    }
    const Place *result = written(formula);
    const Place *read = NULL;
    if (formula == draft->group->members.items[0] ||
        is_stored(fusion, result->buffer, find_reads(draft->group, result->buffer, &read))) {
        draft->places[spec->input_count + spec->output_count] = *result;
        spec->outputs[spec->output_count++] =
            (SweepOutput){value_of(draft, result), formula->reduced != 0, formula->reduction};
    }
}

static Task *make_sweep(const Fusion *fusion, const Group *group) {
    Draft draft;
    draft.group = group;
    draft.spec.input_count = draft.spec.output_count = draft.spec.step_count = 0;
    double flops = 0;
    for (int member = group->members.count - 1; member >= 0; member--) {
        const Task *formula = group->members.items[member];
        for (int index = 0; index < formula->read_count; index++) {
            value_of(&draft, &formula->places[index]);
        }
        flops += formula->flops;
    }
    for (int member = group->members.count - 1; member >= 0; member--) {
        add_step(fusion, &draft, group->members.items[member]);
    }
    const Task *last = group->members.items[0];
    Task *task = task_create(fusion->program, TASK_SWEEP, last->node, draft.places, draft.spec.input_count,
                             draft.spec.output_count);
    for (int index = 0; index < task->place_count; index++) {
        draft.spec.tensors[index] = draft.places[index].tensor;
    }
    task->sweep = sweep_create(&draft.spec, fusion->program->arena);
    task->reduced = last->reduced << (draft.spec.output_count - 1);
    task->reduction = last->reduction;
    task->flops = flops;
    return task;
}

void fuse_formulas(Program *program, Arena *temporary) {
    TaskList *tasks = &program->tasks;
    Fusion fusion = {
        .program = program,
        .temporary = temporary,
        .usages = ARENA_ARRAY(temporary, Usage, program->buffers.count),
        .heavy_counts = ARENA_ARRAY(temporary, int, tasks->count),
    };
    for (int position = 0, count = 0; position < tasks->count; position++) {
        count += task_is_heavy(tasks->items[position]);
        fusion.heavy_counts[position] = count;
    }
    Group **groups = ARENA_ARRAY(temporary, Group *, tasks->count);
    for (int position = tasks->count - 1; position >= 0; position--) {
        groups[position] = group_task(&fusion, tasks->items[position], position);
    }
    int count = 0;
    for (int position = 0; position < tasks->count; position++) {
        Task *task = tasks->items[position];
        if (groups[position]->position == position) {
            tasks->items[count++] = task->kind == TASK_FORMULA ? make_sweep(&fusion, groups[position]) : task;
        }
    }
    tasks->count = count;
}
