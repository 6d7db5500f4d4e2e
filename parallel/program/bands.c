/* Bands. Consecutive tasks that pass large buffers to one another along their outermost loops run slice by
 * slice, so that each slice is still cached when the next task wants it. A buffer that nothing outside the
 * band reads shrinks to one slice, and a result that is reduced over the loop accumulates.
 *
 * Small tasks that stand between two members are put before the band or after it. */
#include "core/integer.h"
#include "parallel/program/passes.h"

enum {
    SLICE_BYTES = 64 << 10,         /* Of one tensor. The several that a slice has in use fit L2. */
    HEAVY_SLICE_BYTES = 1 << 20,    /* A heavy kernel needs this much to reach its speed. */
    COARSEST_SLICE_BYTES = 4 << 20, /* Several such slices are all that L3 can be trusted to keep. */
    CACHED_BYTES = 4 << 20,         /* A heavy kernel's tensor of this size stays in L3 without slicing. */
    OVERHEAD_RATIO = 4, /* A slice is this many times what it must read or add up all over again. */
    MOST_POSTPONED = 64,
    UNIT_MULTIPLE = 16, /* Fine units go in whole cache lines. */
};

/* What the open band has to do with a buffer. Each number is that of the last band for which it was true. */
typedef struct {
    int written;
    int tiled;      /* Some task's slices tile it. */
    int untiled;    /* Some task's do not. */
    int postponed;  /* A postponed task writes it. */
    int reads_left; /* By tasks that are in no closed band. */
} Marks;

typedef struct {
    int64_t units;
    int64_t most_slices;
    int64_t widest; /* The bytes of the largest tiled buffer. */
} Division;

typedef struct {
    Program *program;
    Arena *temporary;
    Marks *marks; /* By buffer id. */
    TaskList done;
    int number; /* Of the open band. */
    TaskList members;
    TaskList postponed;
    bool move_postponed;
    Division division;
} Banding;

static Marks *marks_of(const Banding *banding, const Task *task, int place) {
    return &banding->marks[task->places[place].buffer->id];
}

/* The factor that is outermost in a kernel's largest tensor, if blocks of it are independent. */
static Slicing kernel_slicing(const Task *task) {
    const Node *node = task->node;
    const Rule *rule = node->rule;
    int place = task_widest_place(task);
    const Tensor *tensor = &task->places[place].tensor;
    const Mapping *mapping = task_mapping(task, place);
    int order[MAX_RANK];
    tensor_order(tensor, order);
    int first = 0;
    while (first < tensor->shape.rank && tensor->shape.dims[order[first]] == 1) {
        first++;
    }
    int factor = first < tensor->shape.rank ? mapping->factors[order[first]] : NO_FACTOR;
    if (factor == NO_FACTOR || rule->factors[factor].kind != FACTOR_FREE || rule->factors[factor].indexed ||
        rule->reshapes || node->op->positional || node->op->in_place) {
        return (Slicing){0};
    }
    for (int result = 0; result < rule->result_count; result++) {
        if (mapping_axis(&rule->results[result], factor) < 0 &&
            (node->results[result]->dtype != DTYPE_F32 || task_adds(task))) {
            return (Slicing){0};
        }
    }
    return (Slicing){tensor->shape.dims[order[first]], factor};
}

static Slicing slicing_of(const Task *task) {
    if (task->kind == TASK_SWEEP) {
        return (Slicing){.extent = sweep_outer_extent(task->sweep)};
    }
    return task->kind == TASK_KERNEL ? kernel_slicing(task) : (Slicing){0};
}

static bool accumulates(const Task *task, int place) {
    return place >= task->read_count && task_slice_stride(task, place) == 0;
}

/* The division that a task allows by itself. */
static Division division_of(const Task *task) {
    Division division = {.units = task->slicing.extent};
    int64_t repeated = 0;
    for (int place = 0; place < task->place_count; place++) {
        int64_t bytes = place_bytes(&task->places[place]);
        if (accumulates(task, place)) {
            repeated += 4 * bytes; /* It is written, read, and added to totals of twice its size. */
        } else if (task_slice_stride(task, place) == 0) {
            repeated += task_is_heavy(task) ? bytes : 0;
        } else {
            division.widest = larger(division.widest, bytes);
        }
    }
    int64_t least = larger(OVERHEAD_RATIO * repeated, task_is_heavy(task) ? HEAVY_SLICE_BYTES : 0);
    division.most_slices = least ? smaller(division.units, division.widest / least) : division.units;
    if (task_is_heavy(task) && division.widest <= CACHED_BYTES) {
        division.most_slices = 0;
    }
    return division;
}

static Division divide_both(Division a, Division b) {
    int64_t units = greatest_common_divisor(a.units, b.units);
    return (Division){units, smaller(units, smaller(a.most_slices, b.most_slices)),
                      larger(a.widest, b.widest)};
}

static bool is_useful(Division division) {
    return division.most_slices > 1 && division.widest > 2 * SLICE_BYTES &&
           division.widest / division.most_slices <= COARSEST_SLICE_BYTES;
}

static bool reads_postponed(const Banding *banding, const Task *task) {
    for (int place = 0; place < task->read_count; place++) {
        if (marks_of(banding, task, place)->postponed == banding->number) {
            return true;
        }
    }
    return false;
}

static bool reads_band(const Banding *banding, const Task *task) {
    for (int place = 0; place < task->read_count; place++) {
        if (marks_of(banding, task, place)->written == banding->number) {
            return true;
        }
    }
    return false;
}

/* A task joins if it shares a tiled buffer, and each slice finds what it reads already written. */
static bool can_join(const Banding *banding, const Task *task) {
    if (!task->slicing.extent || reads_postponed(banding, task)) {
        return false;
    }
    bool shares = false;
    for (int place = 0; place < task->place_count; place++) {
        const Marks *marks = marks_of(banding, task, place);
        const Buffer *variable = place < task->read_count ? NULL : task->places[place].buffer->replaces;
        bool tiles = task_tiles(task, place);
        if ((marks->written == banding->number && (!tiles || marks->untiled == banding->number)) ||
            (variable && banding->marks[variable->id].untiled == banding->number)) {
            return false;
        }
        shares |= tiles && marks->tiled == banding->number;
    }
    return shares && is_useful(divide_both(banding->division, division_of(task)));
}

static void join(Banding *banding, Task *task) {
    Division own = division_of(task);
    banding->division = banding->members.count ? divide_both(banding->division, own) : own;
    LIST_PUSH(banding->temporary, &banding->members, task);
    for (int place = 0; place < task->place_count; place++) {
        Marks *marks = marks_of(banding, task, place);
        *(task_tiles(task, place) ? &marks->tiled : &marks->untiled) = banding->number;
        marks->written = place < task->read_count ? marks->written : banding->number;
    }
}

static void postpone(Banding *banding, Task *task) {
    LIST_PUSH(banding->temporary, &banding->postponed, task);
    banding->move_postponed |= task->kind == TASK_MOVE;
    for (int place = task->read_count; place < task->place_count; place++) {
        marks_of(banding, task, place)->postponed = banding->number;
    }
}

static void emit(Banding *banding, Task *task, const Band *band) {
    task->band = band;
    task->slicing = band ? task->slicing : (Slicing){0};
    LIST_PUSH(banding->program->arena, &banding->done, task);
}

static Band *band_of(const Banding *banding) {
    Division division = banding->division;
    int threads = banding->program->threads;
    int64_t slices = clamp(division.widest / SLICE_BYTES, 2, division.most_slices);
    slices -= slices > threads ? slices % threads : 0;
    int64_t slice_units = ceil_divide(division.units, slices);
    if (slice_units > 4 * UNIT_MULTIPLE) {
        slice_units = round_up(slice_units, UNIT_MULTIPLE);
    }
    slices = ceil_divide(division.units, slice_units);
    enum { SLICES_FOR_BALANCE = 8 };
    bool balanced = slices % threads == 0 || slices >= SLICES_FOR_BALANCE * threads;
    Band *band = ARENA_NEW(banding->program->arena, Band);
    *band = (Band){
        .units = division.units,
        .slice_units = slice_units,
        .lanes = balanced ? threads : 1,
    };
    return band;
}

/* Has the task write one slice's share of a reduced result to a lane, where another adds it up. */
static void emit_accumulation(Banding *banding, Task *task, int place) {
    Program *program = banding->program;
    Buffer *result = task->places[place].buffer;
    Shape flat = SHAPE(result->bytes / (int64_t)sizeof(float));
    Place places[] = {
        {program_add_buffer(program, HOME_LANE, result->value, result->bytes),
         tensor_dense(NULL, DTYPE_F32, flat)},
        {program_add_buffer(program, HOME_LANE, result->value, 2 * result->bytes),
         tensor_dense(NULL, DTYPE_F64, flat)},
        {result, tensor_dense(NULL, DTYPE_F32, flat)},
    };
    places[1].buffer->spans_band = true;
    task->places[place].buffer = places[0].buffer;
    Task *sum = task_create(program, TASK_ACCUMULATE, task->node, places, 1, 2);
    sum->reduction =
        task->kind == TASK_SWEEP ? sweep_output(task->sweep, place).reduction : task->node->rule->reduction;
    emit(banding, sum, task->band);
}

static void emit_band(Banding *banding) {
    Band *band = band_of(banding);
    for (int member = 0; member < banding->members.count; member++) {
        const Task *task = banding->members.items[member];
        for (int place = 0; place < task->read_count; place++) {
            Marks *marks = marks_of(banding, task, place);
            marks->reads_left -= marks->written == banding->number;
        }
    }
    for (int member = 0; member < banding->members.count; member++) {
        Task *task = banding->members.items[member];
        emit(banding, task, band);
        for (int place = task->read_count; place < task->place_count; place++) {
            Buffer *buffer = task->places[place].buffer;
            if (accumulates(task, place)) {
                emit_accumulation(banding, task, place);
            } else if (task_tiles(task, place) && !buffer->kept &&
                       banding->marks[buffer->id].reads_left == 0) {
                buffer->home = HOME_LANE;
                buffer->bytes = buffer->bytes / band->units * band->slice_units;
            }
        }
    }
}

/* Few plain kernels have threads of their own, so even alone one gains from a band. */
static bool wants_lanes(const Banding *banding, const Task *task) {
    return task->kind == TASK_KERNEL && !task_is_heavy(task) && banding->program->threads > 1;
}

static void close_band(Banding *banding) {
    if (banding->members.count > 1 ||
        (banding->members.count == 1 && wants_lanes(banding, banding->members.items[0]))) {
        emit_band(banding);
    } else if (banding->members.count == 1) {
        emit(banding, banding->members.items[0], NULL);
    }
    for (int index = 0; index < banding->postponed.count; index++) {
        emit(banding, banding->postponed.items[index], NULL);
    }
    banding->members.count = 0;
    banding->postponed.count = 0;
    banding->move_postponed = false;
    banding->number++;
}

static void place_task(Banding *banding, Task *task) {
    task->slicing = slicing_of(task);
    if (banding->members.count && can_join(banding, task)) {
        join(banding, task);
        return;
    }
    if (banding->members.count && task_is_small(task) && banding->postponed.count < MOST_POSTPONED) {
        if (reads_band(banding, task) || reads_postponed(banding, task) || task_updates(task) ||
            (task->kind == TASK_MOVE && banding->move_postponed)) {
            postpone(banding, task);
        } else {
            emit(banding, task, NULL);
        }
        return;
    }
    close_band(banding);
    if (task->slicing.extent && is_useful(division_of(task))) {
        join(banding, task);
    } else {
        emit(banding, task, NULL);
    }
}

void form_bands(Program *program, Arena *temporary) {
    Banding banding = {
        .program = program,
        .temporary = temporary,
        .marks = ARENA_ARRAY(temporary, Marks, program->buffers.count),
        .number = 1,
    };
    for (int index = 0; index < program->tasks.count; index++) {
        const Task *task = program->tasks.items[index];
        for (int place = 0; place < task->read_count; place++) {
            marks_of(&banding, task, place)->reads_left++;
        }
    }
    for (int index = 0; index < program->tasks.count; index++) {
        place_task(&banding, program->tasks.items[index]);
    }
    close_band(&banding);
    program->tasks = banding.done;
}
