#include "ops/kernels/lookup.h"

#include "core/integer.h"
#include "core/runs.h"
#include "ops/kernels/cache.h"
#include "ops/kernels/threads.h"
#include "ops/primitives/elementwise/elementwise.h"

#include <stdlib.h>

enum {
    BATCH = 256,
    PREFETCH_AHEAD = 24,  /* About as many cache misses as a core keeps in flight. */
    PREFETCH_BYTES = 256, /* Past this, the processor's own prefetcher has caught on. */
    ELEMENTS_FOR_A_THREAD = 1 << 14,
};

static const int64_t ABSENT = INT64_MIN;

/* What one index moves: a line of elements along the axis on which the indices do not vary. */
typedef struct {
    const Lookup *lookup;
    int64_t length;
    int64_t dense_stride;
    int64_t table_stride;
    bool gathers;
    Reduction reduction;
} Lines;

static void gather_line(const Lines *lines, void *dense, void *table) {
    static const int64_t ZERO = 0;
    const DType dtype = lines->lookup->dense.dtype;
    if (table && dtype == DTYPE_F32 && lines->dense_stride == 1 && lines->table_stride == 1) {
        run_copy(dense, table, lines->length * (int64_t)sizeof(float));
    } else if (table && lines->length == 1 && dtype == DTYPE_I64) {
        *(int64_t *)dense = *(const int64_t *)table;
    } else {
        Row from = table ? (Row){table, dtype, lines->table_stride} : (Row){(void *)&ZERO, dtype, 0};
        row_convert((Row){dense, dtype, lines->dense_stride}, from, lines->length);
    }
}

static void scatter_line(const Lines *lines, void *dense, void *table) {
    const DType dtype = lines->lookup->dense.dtype;
    if (dtype == DTYPE_F32 && lines->reduction == REDUCE_SUM) {
        run_add(table, lines->table_stride, dense, lines->dense_stride, lines->length);
    } else if (dtype == DTYPE_I64 && lines->length == 1) {
        *(int64_t *)table =
            map_info(reduction_map(lines->reduction))->integer(*(int64_t *)table, *(int64_t *)dense, 0);
    } else {
        Tensor to = {
            .data = table, .dtype = dtype, .shape = SHAPE(lines->length), .strides = {lines->table_stride}};
        Tensor from = {.data = dense, .dtype = dtype, .shape = to.shape, .strides = {lines->dense_stride}};
        map_tensors(reduction_map(lines->reduction), (Tensor[]){to, from}, &to);
    }
}

/* Where a batch of indices has its lines: in bytes from the table's start, or ABSENT. */
typedef struct {
    const void *indices; /* Those that it is for, which the next batch often has again. */
    int64_t count;
    int64_t offsets[BATCH];
} Located;

static bool locate_lines(const Lookup *lookup, Row table, Row indices, int64_t count, Located *located,
                         int64_t *bad_index) {
    located->indices = indices.data;
    located->count = count;
    const int size = dtype_size(table.dtype);
    int64_t given[BATCH];
    row_convert((Row){given, DTYPE_I64, 1}, indices, count);
    bool valid = true;
    for (int64_t at = count - 1; at >= 0; at--) {
        int64_t row = given[at] < 0 && lookup->wraps ? given[at] + lookup->extent : given[at];
        if (row < 0 || row >= lookup->extent) {
            *bad_index = given[at];
            valid = false;
        }
        bool held = row >= lookup->rows.start && row < lookup->rows.end;
        located->offsets[at] =
            held ? (at * table.stride + (row - lookup->rows.start) * lookup->row_stride) * size : ABSENT;
    }
    return valid;
}

/* Single f32 elements to gather or to add. The loop is short enough for their cache misses to overlap. */
static void move_numbers(bool gathers, Row dense, char *table, const Located *located) {
    float *number = dense.data;
    for (int64_t at = 0; at < located->count; at++, number += dense.stride) {
        const int64_t offset = located->offsets[at];
        if (gathers) {
            *number = offset == ABSENT ? 0 : *(const float *)(table + offset);
        } else if (offset != ABSENT) {
            *(float *)(table + offset) += *number;
        }
    }
}

static void move_lines(const Lines *lines, Row dense, char *table, const Located *located) {
    if (lines->length == 1 && dense.dtype == DTYPE_F32 &&
        (lines->gathers || lines->reduction == REDUCE_SUM)) {
        move_numbers(lines->gathers, dense, table, located);
        return;
    }
    const int size = dtype_size(dense.dtype);
    const int64_t *offsets = located->offsets;
    const int64_t prefetched = lines->table_stride == 1 ? smaller(lines->length * size, PREFETCH_BYTES) : 1;
    for (int64_t at = -PREFETCH_AHEAD; at < located->count; at++) {
        const int64_t ahead = at + PREFETCH_AHEAD < located->count ? offsets[at + PREFETCH_AHEAD] : ABSENT;
        for (int64_t byte = 0; ahead != ABSENT && byte < prefetched; byte += LINE_BYTES) {
            __builtin_prefetch(table + ahead + byte);
        }
        if (at >= 0 && (lines->gathers || offsets[at] != ABSENT)) {
            (lines->gathers ? gather_line : scatter_line)(lines,
                                                          (char *)dense.data + at * dense.stride * size,
                                                          offsets[at] == ABSENT ? NULL : table + offsets[at]);
        }
    }
}

/* The dense tensor's innermost axis, if the indices do not vary along it, else -1. */
static int line_axis(const Lookup *lookup) {
    int innermost = -1;
    for (int axis = 0; axis < lookup->dense.shape.rank; axis++) {
        if (lookup->dense.shape.dims[axis] > 1 &&
            (innermost < 0 ||
             llabs(lookup->dense.strides[axis]) <= llabs(lookup->dense.strides[innermost]))) {
            innermost = axis;
        }
    }
    return innermost >= 0 && lookup->indices.strides[innermost] == 0 ? innermost : -1;
}

static bool run_alone(Lines lines, int64_t *bad_index) {
    const Lookup *lookup = lines.lookup;
    Tensor tensors[] = {lookup->dense, lookup->table, lookup->indices};
    const int axis = line_axis(lookup);
    lines.length = axis < 0 ? 1 : lookup->dense.shape.dims[axis];
    lines.dense_stride = axis < 0 ? 1 : lookup->dense.strides[axis];
    lines.table_stride = axis < 0 ? 1 : lookup->table.strides[axis];
    for (int index = 0; axis >= 0 && index < COUNT_OF(tensors); index++) {
        tensors[index].shape.dims[axis] = 1;
    }
    bool valid = true;
    Located located;
    located.indices = NULL;
    located.count = 0;
    Walk walk;
    for (walk_start(&walk, tensors, COUNT_OF(tensors)); walk.length; walk_next(&walk)) {
        for (int64_t done = 0; done < walk.length; done += BATCH) {
            const int64_t count = smaller(walk.length - done, BATCH);
            const Row table = row_after(walk.rows[1], done);
            const Row indices = row_after(walk.rows[2], done);
            int64_t later_bad_index = 0;
            if (located.indices != indices.data || located.count != count) {
                valid &= locate_lines(lookup, table, indices, count, &located,
                                      valid ? bad_index : &later_bad_index);
            }
            move_lines(&lines, row_after(walk.rows[0], done), table.data, &located);
        }
    }
    return valid;
}

/* A thread takes the same whole cache lines of every row, so that it gathers what it last updated itself. Of
 * shorter rows it takes a part of the dense tensor's outermost axis. Where two such parts could scatter to
 * one element, it takes some of the table's rows instead, so that each sum keeps its order. */
static Lookup share_of(const Lookup *lookup, bool gathers, int threads, int thread) {
    Lookup share = *lookup;
    int order[MAX_RANK];
    tensor_order(&lookup->dense, order);
    const int *axis = order;
    while (lookup->dense.shape.dims[*axis] == 1) {
        axis++;
    }
    const int along = line_axis(lookup);
    if (along >= 0 && lookup->dense.shape.dims[along] % (threads * LINE_FLOATS) == 0) {
        axis = &along;
    }
    const bool by_rows = !gathers && lookup->table.strides[*axis] == 0;
    const int64_t extent = by_rows ? lookup->rows.end - lookup->rows.start : lookup->dense.shape.dims[*axis];
    const int64_t start = block_start(extent, threads, thread);
    const int64_t count = block_start(extent, threads, thread + 1) - start;
    if (by_rows) {
        share.rows = (Interval){lookup->rows.start + start, lookup->rows.start + start + count};
        share.table.data =
            (char *)share.table.data + start * share.row_stride * dtype_size(share.table.dtype);
        return share;
    }
    share.dense = tensor_slice(&lookup->dense, *axis, start, count);
    share.table = tensor_slice(&lookup->table, *axis, start, count);
    share.indices = tensor_slice(&lookup->indices, *axis, start, count);
    return share;
}

static bool run(Lines lines, int64_t *bad_index) {
    const int threads = threads_for((double)shape_count(&lines.lookup->dense.shape), ELEMENTS_FOR_A_THREAD,
                                    lines.lookup->threads);
    if (threads <= 1) {
        return run_alone(lines, bad_index);
    }
    int first_failed = threads;
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (int thread = 0; thread < threads; thread++) {
        const Lookup share = share_of(lines.lookup, lines.gathers, threads, thread);
        Lines own = lines;
        own.lookup = &share;
        int64_t bad = 0;
        if (!run_alone(own, &bad)) {
#pragma omp critical
            if (thread < first_failed) {
                first_failed = thread;
                *bad_index = bad;
            }
        }
    }
    return first_failed == threads;
}

bool lookup_gather(const Lookup *lookup, int64_t *bad_index) {
    return run((Lines){.lookup = lookup, .gathers = true}, bad_index);
}

bool lookup_scatter(const Lookup *lookup, Reduction reduction, int64_t *bad_index) {
    return run((Lines){.lookup = lookup, .reduction = reduction}, bad_index);
}
