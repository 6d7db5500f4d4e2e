/* Running a bound program: task by task, and a band slice by slice. */
#include "core/integer.h"
#include "runtime/executor/state.h"

#include <omp.h>

enum { DISTANT_BYTES = 256 << 10 }; /* A few such buffers overflow L2. */

/* The units of a band that a task is to run. All are 0 outside a band. */
typedef struct {
    int lane;
    int64_t first;
    int64_t count;
    bool opens_lane; /* It is the lane's first. */
} Slice;

/* How far a task's outermost loop goes in so many of its band's units. */
static int64_t slice_extent(const Task *task, int64_t units) {
    return task->slicing.extent / task->band->units * units;
}

static char *slice_address(const Executor *executor, const Task *task, int place, Slice slice) {
    char *start = place_address(executor, &task->places[place], slice.lane);
    bool advances = slice.first && task->places[place].buffer->home != HOME_LANE;
    return advances ? start + slice_extent(task, slice.first) * task_slice_stride(task, place) : start;
}

static void run_sweep(const Executor *executor, const Task *task, Slice slice) {
    void *data[MAX_SWEEP_TENSORS];
    uint32_t distant = 0;
    for (int place = 0; place < task->place_count; place++) {
        const Buffer *buffer = task->places[place].buffer;
        distant |= (uint32_t)(buffer->home != HOME_LANE && buffer->bytes >= DISTANT_BYTES) << place;
        data[place] = slice_address(executor, task, place, slice);
    }
    SweepCall call = {
        .data = data,
        .distant = distant,
        .outer_extent = task->band ? slice_extent(task, slice.count) : sweep_outer_extent(task->sweep),
        .scratch = task_scratch(executor, task, slice.lane),
        .threads = task_threads(executor->program, task),
    };
    sweep_run(task->sweep, &call);
}

static void run_kernel(const Executor *executor, const Task *task, Call *call, Slice slice) {
    for (int place = 0; place < task->place_count; place++) {
        task_call_tensor(task, call, place)->data = slice_address(executor, task, place, slice);
    }
    if (task->band) {
        task_slice_call(task, slice_extent(task, slice.count), call);
    }
    bool was_clear = !error_is_set(call->error);
    task->kernel(call);
    if (was_clear && error_is_set(call->error) && task->node->origin) {
        error_locate(call->error, "node '%s'", task->node->origin->name);
    }
}

static void run_accumulation(const Executor *executor, const Task *task, Slice slice) {
    Tensor partial = place_tensor(executor, &task->places[0], slice.lane);
    Row totals = {place_address(executor, &task->places[1], slice.lane), DTYPE_F64, 1};
    if (slice.opens_lane) {
        row_convert(totals, (Row){partial.data, DTYPE_F32, 1}, partial.shape.dims[0]);
    } else {
        sweep_accumulate(task->reduction, totals, partial.data, partial.shape.dims[0]);
    }
}

static void finish_accumulation(const Executor *executor, const Task *task) {
    Tensor totals = place_tensor(executor, &task->places[1], 0);
    for (int lane = 1; lane < task->band->lanes; lane++) {
        Tensor both[] = {totals, place_tensor(executor, &task->places[1], lane)};
        map_tensors(reduction_map(task->reduction), both, &totals);
    }
    Tensor result = place_tensor(executor, &task->places[2], 0);
    tensor_copy(&result, &totals);
}

static void perform(Executor *executor, const Task *task, Call *calls, Slice slice) {
    if (task->kind == TASK_SWEEP) {
        run_sweep(executor, task, slice);
    } else if (task->kind == TASK_KERNEL) {
        run_kernel(executor, task, &calls[slice.lane], slice);
    } else if (task->kind == TASK_ACCUMULATE) {
        run_accumulation(executor, task, slice);
    } else if (task->kind == TASK_COPY) {
        Tensor from = place_tensor(executor, &task->places[0], 0);
        Tensor to = place_tensor(executor, &task->places[1], 0);
        tensor_copy(&to, &from);
    } else {
        bool begins = task->kind == TASK_BEGIN_MOVE;
        (begins ? exchange_begin : exchange_end)(executor->exchanges[task->move]);
        executor->moves_under_way += begins ? 1 : -1;
    }
}

void executor_run_setup_task(Executor *executor, const Task *task, Call *call) {
    perform(executor, task, call, (Slice){0});
}

static void run_task(Executor *executor, int index, Slice slice) {
    double start = executor->times ? omp_get_wtime() : 0;
    perform(executor, executor->program->tasks.items[index], executor->calls[index], slice);
    if (executor->times) {
        double *seconds = &executor->lanes[slice.lane].seconds[index];
        *seconds = (slice.opens_lane ? 0 : *seconds) + omp_get_wtime() - start;
    }
}

static void run_lane(Executor *executor, int first, int end, int lane) {
    const Band *band = executor->program->tasks.items[first]->band;
    int64_t slices = ceil_divide(band->units, band->slice_units);
    int64_t first_slice = block_start(slices, band->lanes, lane);
    for (int64_t number = first_slice; number < block_start(slices, band->lanes, lane + 1); number++) {
        Slice slice = {
            .lane = lane, .first = number * band->slice_units, .opens_lane = number == first_slice};
        slice.count = smaller(band->slice_units, band->units - slice.first);
        for (int index = first; index < end; index++) {
            run_task(executor, index, slice);
        }
    }
}

static void run_band(Executor *executor, int first, int end) {
    int lanes = executor->program->tasks.items[first]->band->lanes;
    if (lanes == 1) {
        run_lane(executor, first, end, 0);
    } else {
#pragma omp parallel for num_threads(lanes) schedule(static, 1)
        for (int lane = 0; lane < lanes; lane++) {
            run_lane(executor, first, end, lane);
        }
    }
    for (int index = first; index < end; index++) {
        if (executor->program->tasks.items[index]->kind == TASK_ACCUMULATE) {
            finish_accumulation(executor, executor->program->tasks.items[index]);
        }
    }
}

/* A band's tasks are shown one after another, each with the time that it took the first lane. */
static void record_times(const Executor *executor, int first, int end, double start) {
    for (int index = first; index < end; index++) {
        executor->times[index] = (TaskTime){start - executor->started, executor->lanes[0].seconds[index]};
        start += executor->times[index].seconds;
    }
}

bool executor_run(Executor *executor, Error *error) {
    if (executor->pipelined) {
        return pipelined_run(executor, error);
    }
    const Program *program = executor->program;
    executor->started = omp_get_wtime();
    for (int first = 0, end = 0; first < program->tasks.count; first = end) {
        const Task *task = program->tasks.items[first];
        double start = executor->times ? omp_get_wtime() : 0;
        end = program_band_end(program, first);
        if (task->band) {
            run_band(executor, first, end);
        } else {
            run_task(executor, first, (Slice){.opens_lane = true});
        }
        if (executor->times) {
            record_times(executor, first, end, start);
        }
        if (executor->moves_under_way && (task->band || task_is_heavy(task))) {
            exchanges_progress(executor->transport);
        }
    }
    bool clean = true;
    for (Lane *lane = executor->lanes; lane < executor->lanes + program->threads; lane++) {
        if (error_is_set(&lane->error)) {
            if (!error_is_set(error)) {
                *error = lane->error;
            }
            error_clear(&lane->error);
            clean = false;
        }
    }
    return clean;
}
