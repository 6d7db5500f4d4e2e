/* Fusion, in two passes backwards. A group of formulas runs where its last one was, so no cycle can form.
 *
 * First a formula joins the group of its first user, if that reads its result element for element. Then a
 * group joins the next one that goes through the same large buffer, as the reductions of one tensor do. Small
 * tasks make way for that, by waiting until they are needed. */
#include "core/integer.h"
#include "parallel/program/formulas.h"
#include "parallel/program/passes.h"

#include <stdlib.h>

/* What one task will be: a sweep's formulas, or any other task alone. */
typedef struct {
    int index;    /* Of its last task. */
    int position; /* It runs no later than the task of this index. Ties go by `index`. */
    TaskList members;
    int tensor_count; /* At most. */
} Group;

typedef struct {
    Arena *temporary;
    Group **first_readers; /* This and the next three are by buffer id. */
    Group **updaters;
    int *last_positions; /* Of a reader. */
    int *reads;
    int *heavy_counts;    /* By task index: the heavy tasks up to it. */
    LIST(Group *) groups; /* Latest first. */
} Fusion;

static bool is_sweep(const Group *group) {
    return group && group->members.items[0]->kind == TASK_FORMULA;
}

static bool runs_before(const Group *a, const Group *b) {
    return a->position != b->position ? a->position < b->position : a->index < b->index;
}

static void note_uses(Fusion *fusion, const Task *task, Group *group) {
    for (int place = task->read_count; place < task->place_count; place++) {
        if (task->places[place].buffer->replaces) {
            fusion->updaters[task->places[place].buffer->replaces->id] = group;
        }
    }
    for (int place = 0; place < task->read_count; place++) {
        int id = task->places[place].buffer->id;
        if (!fusion->first_readers[id] || runs_before(group, fusion->first_readers[id])) {
            fusion->first_readers[id] = group;
        }
        fusion->last_positions[id] = (int)larger(fusion->last_positions[id], group->position);
    }
}

/* Whether waiting for the group would keep more memory alive, for long, than running now. */
static bool hoards(const Fusion *fusion, const Task *formula, int index, const Group *group) {
    int64_t bytes = 0;
    for (const Place *place = formula->places; place < formula_result(formula); place++) {
        if (place->buffer->home == HOME_WORKSPACE &&
            fusion->last_positions[place->buffer->id] < group->position) {
            bytes += place->buffer->bytes;
        }
    }
    return bytes >= 2 * formula_result(formula)->buffer->bytes &&
           fusion->heavy_counts[group->position] - fusion->heavy_counts[index] > 1;
}

static Group *join_first_user(Fusion *fusion, Task *task, int index) {
    if (task->kind != TASK_FORMULA || task->reduces) {
        return NULL;
    }
    const Buffer *result = formula_result(task)->buffer;
    Group *group = fusion->first_readers[result->id];
    if (!is_sweep(group) || group->members.count == MAX_SWEEP_STEPS || hoards(fusion, task, index, group)) {
        return NULL;
    }
    const Place *read = NULL;
    int reads = formulas_find_reads(&group->members, result, &read);
    bool stored = result->kept || fusion->reads[result->id] > reads;
    int tensor_count = group->tensor_count - reads + task->read_count + stored;
    if (!read || tensor_count > MAX_SWEEP_TENSORS ||
        !formulas_share_shape(&(TaskList){&task, 1}, formula_result(task), &group->members, read)) {
        return NULL;
    }
    group->tensor_count = tensor_count;
    return group;
}

static void group_task(Fusion *fusion, Task *task, int index) {
    Group *group = join_first_user(fusion, task, index);
    if (!group) {
        group = ARENA_NEW(fusion->temporary, Group);
        *group = (Group){.index = index, .position = index, .tensor_count = task->place_count};
        LIST_PUSH(fusion->temporary, &fusion->groups, group);
    }
    LIST_PUSH(fusion->temporary, &group->members, task);
    note_uses(fusion, task, group);
    for (int place = 0; place < task->read_count; place++) {
        fusion->reads[task->places[place].buffer->id]++;
    }
}

/* The first group that reads a result of this one or updates an operand, or else `latest`. */
static const Group *first_user(const Fusion *fusion, const Group *group, const Group *latest) {
    for (int member = 0; member < group->members.count; member++) {
        const Task *task = group->members.items[member];
        for (int place = 0; place < task->place_count; place++) {
            Group **users = place < task->read_count ? fusion->updaters : fusion->first_readers;
            const Group *user = users[task->places[place].buffer->id];
            latest = user && runs_before(user, latest) ? user : latest;
        }
    }
    return latest;
}

/* Whether, on one shape, the later group reads the earlier one's results only element for element. */
static bool reads_in_step(const Group *earlier, const Group *later) {
    for (int member = 0; member < earlier->members.count; member++) {
        const Task *formula = earlier->members.items[member];
        const Place *read = NULL;
        if (formulas_find_reads(&later->members, formula_result(formula)->buffer, &read) &&
            (formula->reduces || !read || !places_match(read, formula_result(formula)))) {
            return false;
        }
    }
    return true;
}

/* The next sweep that reads the place's buffer, if the group can be part of it. */
static Group *sibling_through(const Fusion *fusion, const Group *group, const Place *place,
                              const Group *limit) {
    Group *later = fusion->first_readers[place->buffer->id];
    if (place_bytes(place) <= SMALL_TASK_BYTES || place_bytes(place) != tensor_bytes(&place->tensor) ||
        !is_sweep(later) || runs_before(limit, later) ||
        group->members.count + later->members.count > MAX_SWEEP_STEPS ||
        group->tensor_count + later->tensor_count > MAX_SWEEP_TENSORS) {
        return NULL;
    }
    const Place *read = NULL;
    formulas_find_reads(&later->members, place->buffer, &read);
    bool joins = read && formulas_share_shape(&group->members, place, &later->members, read);
    return joins && reads_in_step(group, later) ? later : NULL;
}

static Group *find_sibling(const Fusion *fusion, const Group *group, const Group *limit) {
    for (int member = 0; is_sweep(group) && member < group->members.count; member++) {
        const Task *formula = group->members.items[member];
        for (int place = 0; place < formula->place_count; place++) {
            Group *sibling = sibling_through(fusion, group, &formula->places[place], limit);
            if (sibling) {
                return sibling;
            }
        }
    }
    return NULL;
}

static bool group_is_small(const Group *group) {
    bool small = true;
    for (int member = 0; small && member < group->members.count; member++) {
        const Task *task = group->members.items[member];
        small = task_is_small(task) && !task_is_heavy(task);
    }
    return small;
}

/* Nothing is put off past a heavy task, or a move past another. */
static void join_siblings(Fusion *fusion, int task_count) {
    const Group end = {.index = task_count, .position = task_count};
    const Group *next_heavy = &end;
    const Group *next_move = &end;
    for (int index = 0; index < fusion->groups.count; index++) {
        Group *group = fusion->groups.items[index];
        const Task *last = group->members.items[0];
        const Group *limit = first_user(fusion, group, next_heavy);
        Group *sibling = find_sibling(fusion, group, limit);
        if (!sibling && group_is_small(group)) {
            group->position =
                (int)smaller(limit->position, last->kind == TASK_MOVE ? next_move->position : task_count);
        }
        for (int member = 0; member < group->members.count; member++) {
            note_uses(fusion, group->members.items[member], sibling ? sibling : group);
            if (sibling) {
                LIST_PUSH(fusion->temporary, &sibling->members, group->members.items[member]);
            }
        }
        if (sibling) {
            sibling->tensor_count += group->tensor_count;
            group->members.count = 0;
        }
        next_heavy = task_is_heavy(last) ? group : next_heavy;
        next_move = last->kind == TASK_MOVE ? group : next_move;
    }
}

static int compare_groups(const void *left, const void *right) {
    const Group *a = *(Group *const *)left;
    const Group *b = *(Group *const *)right;
    return runs_before(b, a) - runs_before(a, b);
}

void fuse_formulas(Program *program, Arena *temporary) {
    TaskList *tasks = &program->tasks;
    Fusion fusion = {
        .temporary = temporary,
        .first_readers = ARENA_ARRAY(temporary, Group *, program->buffers.count),
        .updaters = ARENA_ARRAY(temporary, Group *, program->buffers.count),
        .last_positions = ARENA_ARRAY(temporary, int, program->buffers.count),
        .reads = ARENA_ARRAY(temporary, int, program->buffers.count),
        .heavy_counts = ARENA_ARRAY(temporary, int, tasks->count),
    };
    for (int index = 0, count = 0; index < tasks->count; index++) {
        count += task_is_heavy(tasks->items[index]);
        fusion.heavy_counts[index] = count;
    }
    for (int index = tasks->count - 1; index >= 0; index--) {
        group_task(&fusion, tasks->items[index], index);
    }
    fusion.updaters = ARENA_ARRAY(temporary, Group *, program->buffers.count);
    fusion.first_readers = ARENA_ARRAY(temporary, Group *, program->buffers.count);
    join_siblings(&fusion, tasks->count);
    if (fusion.groups.count) {
        qsort(fusion.groups.items, (size_t)fusion.groups.count, sizeof(Group *), compare_groups);
    }
    tasks->count = 0;
    for (int index = 0; index < fusion.groups.count; index++) {
        const Group *group = fusion.groups.items[index];
        if (group->members.count) {
            tasks->items[tasks->count++] = is_sweep(group)
                                               ? formulas_make_sweep(program, &group->members, fusion.reads)
                                               : group->members.items[0];
        }
    }
}
