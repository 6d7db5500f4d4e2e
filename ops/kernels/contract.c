#include "ops/kernels/contract.h"

#include "core/integer.h"
#include "core/runs.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/threads.h"

#include <omp.h>
#include <stdlib.h>

/* A shorter side repays neither packing the other matrix nor adding up results. */
enum { SHORTEST_CUT = 256 };

enum { LEFT, RIGHT, ADDEND, RESULT, TENSOR_COUNT };

typedef enum { LOOP_BATCH, LOOP_ROWS, LOOP_COLUMNS, LOOP_DEPTH } LoopKind;

typedef struct {
    LoopKind kind;
    int64_t extent;
    int64_t strides[TENSOR_COUNT];
} Loop;

/* The innermost loop comes first. */
typedef struct {
    int count;
    Loop loops[MAX_FACTORS];
} Nest;

/* For each point of `outer`, the result's matrix is the sum of one product for each point of `summed`. */
typedef struct {
    Gemm gemm; /* Without data. */
    Nest outer;
    Nest summed;
    int threads;
    int64_t pieces; /* Into how many each product is cut, to keep the threads busy. */
    LoopKind cut;   /* Which side that cuts, or LOOP_BATCH for a grid of rows and columns. */
} Schedule;

static LoopKind kind_of(const Rule *rule, int factor) {
    if (mapping_axis(&rule->results[0], factor) < 0) {
        return LOOP_DEPTH;
    }
    if (mapping_axis(&rule->operands[RIGHT], factor) < 0) {
        return LOOP_ROWS;
    }
    return mapping_axis(&rule->operands[LEFT], factor) < 0 ? LOOP_COLUMNS : LOOP_BATCH;
}

static Loop loop_of(const Call *call, int factor) {
    const Rule *rule = call->node->rule;
    Loop loop = {.kind = kind_of(rule, factor), .extent = 1};
    for (int index = 0; index < TENSOR_COUNT; index++) {
        const Tensor *tensor = index == RESULT ? &call->results[0] : &call->operands[index];
        int axis = mapping_axis(index >= ADDEND ? &rule->results[0] : &rule->operands[index], factor);
        if (axis >= 0 && (index != ADDEND || call->adds)) {
            loop.extent = tensor->shape.dims[axis];
            loop.strides[index] = tensor->strides[axis];
        }
    }
    return loop;
}

static int64_t loop_reach(const Loop *loop) {
    return llabs(loop->strides[LEFT]) + llabs(loop->strides[RIGHT]) + llabs(loop->strides[RESULT]);
}

static bool continues(const Loop *inner, const Loop *outer) {
    bool same = inner->kind == outer->kind;
    for (int index = 0; index < TENSOR_COUNT; index++) {
        same = same && outer->strides[index] == inner->strides[index] * inner->extent;
    }
    return same;
}

static void nest_remove(Nest *nest, int place) {
    nest->count--;
    for (; place < nest->count; place++) {
        nest->loops[place] = nest->loops[place + 1];
    }
}

/* The call's loops from the narrowest strides to the widest, merged where one continues another. */
static Nest nest_of(const Call *call) {
    Nest nest = {0};
    for (int factor = 0; factor < call->node->rule->factor_count; factor++) {
        Loop loop = loop_of(call, factor);
        if (loop.extent == 1) {
            continue;
        }
        int place = nest.count++;
        for (; place > 0 && loop_reach(&nest.loops[place - 1]) > loop_reach(&loop); place--) {
            nest.loops[place] = nest.loops[place - 1];
        }
        nest.loops[place] = loop;
    }
    for (int inner = 0; inner < nest.count; inner++) {
        for (int outer = inner + 1; outer < nest.count; outer++) {
            if (continues(&nest.loops[inner], &nest.loops[outer])) {
                nest.loops[inner].extent *= nest.loops[outer].extent;
                nest_remove(&nest, outer--);
            }
        }
    }
    return nest;
}

/* How well a loop serves as a side of the matrices: long ones do, and those along which memory is contiguous.
 */
static int64_t loop_merit(const Loop *loop) {
    bool contiguous = loop->strides[LEFT] == 1 || loop->strides[RIGHT] == 1 || loop->strides[RESULT] == 1;
    return loop->extent * (contiguous ? LINE_FLOATS : 1);
}

static Loop take_best(Nest *nest, LoopKind kind) {
    int best = -1;
    for (int place = 0; place < nest->count; place++) {
        const Loop *loop = &nest->loops[place];
        if (loop->kind == kind && (best < 0 || loop_merit(loop) > loop_merit(&nest->loops[best]))) {
            best = place;
        }
    }
    if (best < 0) {
        return (Loop){.kind = kind, .extent = 1};
    }
    Loop loop = nest->loops[best];
    nest_remove(nest, best);
    return loop;
}

static int64_t nest_points(const Nest *nest) {
    int64_t points = 1;
    for (int place = 0; place < nest->count; place++) {
        points *= nest->loops[place].extent;
    }
    return points;
}

/* Sweeps share a tensor out along its outermost axis. Cutting the largest matrix likewise leaves its parts in
 * the caches of the threads that next need them, which counts where cores have no cache in common. */
static LoopKind side_to_cut(const Gemm *gemm, int64_t pieces) {
    const int64_t extents[] = {
        [LOOP_ROWS] = gemm->rows, [LOOP_COLUMNS] = gemm->columns, [LOOP_DEPTH] = gemm->depth};
    LoopKind side = gemm->result.column_stride == 1 ? LOOP_ROWS : LOOP_COLUMNS;
    if (gemm->depth > smaller(gemm->rows, gemm->columns)) {
        side = gemm->rows > gemm->columns ? (gemm->left.column_stride == 1 ? LOOP_ROWS : LOOP_DEPTH)
                                          : (gemm->right.column_stride == 1 ? LOOP_DEPTH : LOOP_COLUMNS);
    }
    /* Partial results take no more memory than that matrix does. */
    const bool can_add_up =
        gemm->result.column_stride == 1 && gemm->depth >= pieces * smaller(gemm->rows, gemm->columns);
    return extents[side] >= pieces * SHORTEST_CUT && (side != LOOP_DEPTH || can_add_up) ? side : LOOP_BATCH;
}

static Schedule schedule_of(const Call *call) {
    Nest nest = nest_of(call);
    Loop rows = take_best(&nest, LOOP_ROWS);
    Loop columns = take_best(&nest, LOOP_COLUMNS);
    Loop depth = take_best(&nest, LOOP_DEPTH);
    Schedule schedule = {.gemm = {.rows = rows.extent,
                                  .columns = columns.extent,
                                  .depth = depth.extent,
                                  .left = {NULL, rows.strides[LEFT], depth.strides[LEFT]},
                                  .right = {NULL, depth.strides[RIGHT], columns.strides[RIGHT]},
                                  .result = {NULL, rows.strides[RESULT], columns.strides[RESULT]},
                                  .addend = {NULL, rows.strides[ADDEND], columns.strides[ADDEND]}}};
    for (int place = 0; place < nest.count; place++) {
        Nest *home = nest.loops[place].kind == LOOP_DEPTH ? &schedule.summed : &schedule.outer;
        home->loops[home->count++] = nest.loops[place];
    }
    double work =
        (double)shape_count(&call->results[0].shape) * (double)(depth.extent * nest_points(&schedule.summed));
    schedule.threads = threads_for(work, THREAD_MULTIPLICATIONS, call->threads);
    schedule.pieces = pieces_for(nest_points(&schedule.outer), schedule.threads);
    if (nest.count == 0 && schedule.pieces > 1 && call->results[0].dtype == DTYPE_F32) {
        schedule.cut = side_to_cut(&schedule.gemm, schedule.pieces);
    }
    return schedule;
}

static void add_offsets(const Nest *nest, int64_t point, int64_t *offsets) {
    for (int place = 0; place < nest->count; place++) {
        const Loop *loop = &nest->loops[place];
        int64_t position = place + 1 < nest->count ? point % loop->extent : point;
        point = place + 1 < nest->count ? point / loop->extent : 0;
        for (int index = 0; index < TENSOR_COUNT; index++) {
            offsets[index] += position * loop->strides[index];
        }
    }
}

/* Cuts at whole cache lines, so that no two threads write to one. */
static Interval cut(int64_t extent, int64_t pieces, int64_t piece) {
    int64_t lines = ceil_divide(extent, LINE_FLOATS);
    return (Interval){smaller(block_start(lines, pieces, piece) * LINE_FLOATS, extent),
                      smaller(block_start(lines, pieces, piece + 1) * LINE_FLOATS, extent)};
}

/* The rows of a grid of pieces that are as square as can be, so that each reads the least. */
static int64_t grid_rows(const Gemm *gemm, int64_t pieces) {
    int64_t down = 1;
    for (int64_t tried = 2; tried <= pieces; tried++) {
        if (pieces % tried == 0 && gemm->rows / tried + gemm->columns * tried / pieces <=
                                       gemm->rows / down + gemm->columns * down / pieces) {
            down = tried;
        }
    }
    return down;
}

static void narrow(Gemm *gemm, const Schedule *schedule, int64_t piece, int64_t *offsets) {
    const int64_t pieces = schedule->pieces;
    if (schedule->cut == LOOP_DEPTH) {
        const Interval steps = cut(gemm->depth, pieces, piece);
        offsets[LEFT] += steps.start * gemm->left.column_stride;
        offsets[RIGHT] += steps.start * gemm->right.row_stride;
        gemm->depth = steps.end - steps.start;
        return;
    }
    const int64_t down = schedule->cut == LOOP_BATCH  ? grid_rows(gemm, pieces)
                         : schedule->cut == LOOP_ROWS ? pieces
                                                      : 1;
    Interval rows = cut(gemm->rows, down, piece % down);
    Interval columns = cut(gemm->columns, pieces / down, piece / down);
    offsets[LEFT] += rows.start * gemm->left.row_stride;
    offsets[RIGHT] += columns.start * gemm->right.column_stride;
    offsets[ADDEND] += rows.start * gemm->addend.row_stride + columns.start * gemm->addend.column_stride;
    offsets[RESULT] += rows.start * gemm->result.row_stride + columns.start * gemm->result.column_stride;
    gemm->rows = rows.end - rows.start;
    gemm->columns = columns.end - columns.start;
}

static float *element(const Tensor *tensor, int64_t offset) {
    return tensor->dtype == DTYPE_F32 ? (float *)tensor->data + offset
                                      : (void *)((double *)tensor->data + offset);
}

/* Where the depth is cut, each piece but the first has a result of its own, after the threads' scratch. */
static int64_t partial_offset(const Schedule *schedule, int64_t piece) {
    const int64_t bytes =
        round_up(schedule->gemm.rows * schedule->gemm.columns * (int64_t)sizeof(float), LINE_BYTES);
    return (int64_t)schedule->threads * GEMM_SCRATCH_BYTES + (piece - 1) * bytes;
}

static Matrix partial_result(const Call *call, const Schedule *schedule, int64_t piece) {
    return (Matrix){(void *)((char *)call->scratch + partial_offset(schedule, piece)), schedule->gemm.columns,
                    1};
}

static void add_partial_rows(const Call *call, const Schedule *schedule, int64_t row) {
    float *to = element(&call->results[0], row * schedule->gemm.result.row_stride);
    for (int64_t piece = 1; piece < schedule->pieces; piece++) {
        run_add(to, 1, matrix_from(partial_result(call, schedule, piece), row, 0).data, 1,
                schedule->gemm.columns);
    }
}

static void run_task(const Call *call, const Schedule *schedule, int64_t task, void *scratch) {
    Gemm gemm = schedule->gemm;
    int64_t start[TENSOR_COUNT] = {0};
    const int64_t piece = task % schedule->pieces;
    if (schedule->pieces > 1) {
        narrow(&gemm, schedule, piece, start);
    }
    add_offsets(&schedule->outer, task / schedule->pieces, start);
    int64_t terms = gemm.rows && gemm.columns ? nest_points(&schedule->summed) : 0;
    for (int64_t term = 0; term < terms; term++) {
        int64_t offsets[TENSOR_COUNT] = {start[LEFT], start[RIGHT], start[ADDEND], start[RESULT]};
        add_offsets(&schedule->summed, term, offsets);
        gemm.left.data = element(&call->operands[LEFT], offsets[LEFT]);
        gemm.right.data = element(&call->operands[RIGHT], offsets[RIGHT]);
        gemm.result.data = element(&call->results[0], offsets[RESULT]);
        if (schedule->cut == LOOP_DEPTH && piece > 0) {
            gemm.result = partial_result(call, schedule, piece);
        } else if (term > 0) {
            gemm.addend = gemm.result;
        } else if (call->adds) {
            gemm.addend.data = element(&call->operands[ADDEND], offsets[ADDEND]);
        }
        if (call->results[0].dtype == DTYPE_F32) {
            gemm_run(&gemm, scratch);
        } else {
            blas_run(&gemm, DTYPE_F64);
        }
    }
}

static bool is_empty(const Call *call) {
    return shape_count(&call->operands[LEFT].shape) == 0 || shape_count(&call->operands[RIGHT].shape) == 0;
}

static void run(const Call *call) {
    if (is_empty(call)) {
        if (!call->adds) {
            tensor_fill(&call->results[0], 0);
        } else if (call->operands[ADDEND].data != call->results[0].data) {
            tensor_copy(&call->results[0], &call->operands[ADDEND]);
        }
        return;
    }
    Schedule schedule = schedule_of(call);
    int64_t tasks = nest_points(&schedule.outer) * schedule.pieces;
#pragma omp parallel num_threads(schedule.threads) if (schedule.threads > 1)
    {
#pragma omp for schedule(static) nowait
        for (int64_t task = 0; task < tasks; task++) {
            run_task(call, &schedule, task,
                     (char *)call->scratch + (int64_t)omp_get_thread_num() * GEMM_SCRATCH_BYTES);
        }
        if (schedule.cut == LOOP_DEPTH) {
#pragma omp barrier
#pragma omp for schedule(static) nowait
            for (int64_t row = 0; row < schedule.gemm.rows; row++) {
                add_partial_rows(call, &schedule, row);
            }
        }
    }
}

static int64_t scratch_bytes(const Call *call) {
    DType dtype = call->results[0].dtype;
    if (dtype != DTYPE_F32 && dtype != DTYPE_F64) {
        return -1;
    }
    if (is_empty(call)) {
        return 0;
    }
    Schedule schedule = schedule_of(call);
    if (dtype == DTYPE_F64 && !blas_accepts(&schedule.gemm)) {
        return -1;
    }
    return partial_offset(&schedule, schedule.cut == LOOP_DEPTH ? schedule.pieces : 1);
}

/* One that repeats along some of the rows only would cut a product into many small ones. */
static bool takes_addend(const Call *call) {
    Call plain = *call;
    plain.adds = false;
    return nest_of(call).count == nest_of(&plain).count;
}

/* Row-major serves, unless it interleaves the kinds of loop or has a batch innermost. */
static bool result_order(const Call *call, int result, int *order) {
    const Rule *rule = call->node->rule;
    const Shape *shape = &call->results[result].shape;
    int ranks[MAX_RANK]; /* 0 for a batch, 2 for the side that row-major has innermost, and 1 for the other.
                          */
    LoopKind innermost = LOOP_BATCH;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int factor = rule->results[result].factors[axis];
        LoopKind kind = factor == NO_FACTOR ? LOOP_BATCH : kind_of(rule, factor);
        innermost = innermost == LOOP_BATCH ? kind : innermost;
        ranks[axis] = kind == LOOP_BATCH ? 0 : 1 + (kind == innermost);
    }
    int count = 0;
    for (int rank = 0; rank <= 2; rank++) {
        for (int axis = 0; axis < shape->rank; axis++) {
            if (ranks[axis] == rank) {
                order[count++] = axis;
            }
        }
    }
    return true;
}

const FastKernel contract_fast = {
    .result_order = result_order, .scratch_bytes = scratch_bytes, .run = run, .takes_addend = takes_addend};
