/* Max pooling with vectors along the channels or along the rows, whichever adjoin in the input. */
#include "ops/kernels/convolution/lanes.h"
#include "ops/kernels/gemm.h"
#include "ops/kernels/pool.h"

#include <math.h>

#if LANES == 16
#define EVERY_OTHER 0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31
#elif LANES == 8
#define EVERY_OTHER 0, 2, 4, 6, 9, 11, 13, 15
#else
#define EVERY_OTHER 0, 2, 5, 7
#endif

enum { POOL_CHANNEL_AXIS = 1, POOL_SPACE_AXIS = 2 };

/* Outputs of one row that have the same taps inside, as matrices whose columns are the lanes. The input's
 * starts at the first of those taps, and the taps' holds i32. */
typedef struct {
    Matrix input;
    Matrix output;
    Matrix taps;
    int64_t rows;
    int64_t lanes;
    int64_t counts[MAX_SPATIAL];  /* Of the taps inside. */
    int64_t steps[MAX_SPATIAL];   /* Between their inputs. */
    int64_t numbers[MAX_SPATIAL]; /* Between their numbers. */
    int64_t first_tap;
} Run;

typedef struct {
    Vector values;
    VectorMask taps;
} Chosen;

ALWAYS_INLINE Vector load_input(const float *from, int64_t stride, int64_t count) {
    if (stride == 2 && count >= LANES) {
        return __builtin_shufflevector(vector_load(from), vector_load(from + LANES - 1), EVERY_OTHER);
    }
    return load_lanes(from, stride, count);
}

ALWAYS_INLINE void visit_tap(PoolPass pass, Chosen *chosen, float *input, int64_t stride, int64_t count,
                             int32_t tap) {
    Vector x = load_input(input, stride, count);
    VectorMask number = tap + (VectorMask){0};
    if (pass == POOL_MAXIMUM) {
        // NOLINTNEXTLINE(misc-redundant-expression): the first NaN stays.
        VectorMask better = ~(x <= chosen->values) & (chosen->values == chosen->values);
        chosen->values = vector_select(better, x, chosen->values);
        chosen->taps = (better & number) | (~better & chosen->taps);
    } else if (pass == POOL_PICK) {
        chosen->values = vector_select(chosen->taps == number, x, chosen->values);
    } else {
        store_lanes(input, stride, count,
                    x + (Vector)((chosen->taps == number) & (VectorMask)chosen->values));
    }
}

/* With `adjoining`, the vector is whole and every stride along it is 1. */
ALWAYS_INLINE void pool_vector(PoolPass pass, const Run *run, int64_t row, int64_t lane, bool adjoining) {
    const int64_t count = adjoining ? LANES : run->lanes - lane;
    const int64_t output_stride = adjoining ? 1 : run->output.column_stride;
    const int64_t taps_stride = adjoining ? 1 : run->taps.column_stride;
    float *output = matrix_from(run->output, row, lane).data;
    float *taps = matrix_from(run->taps, row, lane).data;
    Chosen chosen = {vector_of(-INFINITY), (int32_t)run->first_tap + (VectorMask){0}};
    if (pass != POOL_MAXIMUM) {
        chosen.values = pass == POOL_PLACE ? load_lanes(output, output_stride, count) : vector_of(0);
        chosen.taps = (VectorMask)load_lanes(taps, taps_stride, count);
    }
    for (int64_t depth = 0; depth < run->counts[DEPTH]; depth++) {
        for (int64_t height = 0; height < run->counts[HEIGHT]; height++) {
            float *input = matrix_from(run->input, row, lane).data + depth * run->steps[DEPTH] +
                           height * run->steps[HEIGHT];
            int64_t tap = run->first_tap + depth * run->numbers[DEPTH] + height * run->numbers[HEIGHT];
            for (int64_t width = 0; width < run->counts[WIDTH]; width++) {
                visit_tap(pass, &chosen, input + width * run->steps[WIDTH],
                          adjoining ? 1 : run->input.column_stride, count, (int32_t)(tap + width));
            }
        }
    }
    if (pass != POOL_PLACE) {
        store_lanes(output, output_stride, count, chosen.values);
    }
    if (pass == POOL_MAXIMUM) {
        store_lanes(taps, taps_stride, count, (Vector)chosen.taps);
    }
}

ALWAYS_INLINE void pool_run(PoolPass pass, Run run) {
    bool adjoining =
        run.input.column_stride == 1 && run.output.column_stride == 1 && run.taps.column_stride == 1;
    int64_t whole = adjoining ? run.lanes / LANES * LANES : 0;
    for (int64_t row = 0; row < run.rows; row++) {
        for (int64_t lane = 0; lane < whole; lane += LANES) {
            pool_vector(pass, &run, row, lane, true);
        }
        for (int64_t lane = whole; lane < run.lanes; lane += LANES) {
            pool_vector(pass, &run, row, lane, false);
        }
    }
}

/* [columns, channels] from a position. */
static Matrix matrix_at(const Tensor *tensor, const int64_t *position, int64_t step, bool transposed) {
    Matrix matrix = {tensor_at(tensor, position), step * tensor->strides[POOL_SPACE_AXIS + WIDTH],
                     tensor->strides[POOL_CHANNEL_AXIS]};
    return transposed ? matrix_transposed(matrix) : matrix;
}

static Run run_at(const Pool *pool, const int64_t *position, int64_t columns) {
    Run run = {0};
    int64_t input[MAX_RANK] = {0};
    int64_t number = 1;
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        const Slide *slide = &pool->geometry.slides[axis];
        Interval inside = slide_taps_inside(slide, position[POOL_SPACE_AXIS + axis]);
        input[POOL_SPACE_AXIS + axis] = slide_input(slide, position[POOL_SPACE_AXIS + axis], inside.start);
        run.counts[axis] = inside.end - inside.start;
        run.steps[axis] = slide->dilation * pool->input.strides[POOL_SPACE_AXIS + axis];
        run.numbers[axis] = number;
        run.first_tap += inside.start * number;
        number *= slide->taps;
    }
    if (run.counts[DEPTH] * run.counts[HEIGHT] * run.counts[WIDTH] == 0) {
        run.counts[DEPTH] = 0;
        run.first_tap = 0;
    }
    int64_t channels = pool->input.shape.dims[POOL_CHANNEL_AXIS];
    bool along_row =
        pool->input.strides[POOL_CHANNEL_AXIS] == 1 ? channels < smaller(columns, LANES) : columns > 1;
    run.input = matrix_at(&pool->input, input, pool->geometry.slides[WIDTH].stride, along_row);
    run.output = matrix_at(&pool->output, position, 1, along_row);
    run.taps = matrix_at(&pool->taps, position, 1, along_row);
    run.rows = along_row ? channels : columns;
    run.lanes = along_row ? columns : channels;
    return run;
}

static void run_sample(const Pool *pool) {
    const Slide *width = &pool->geometry.slides[WIDTH];
    const Interval inner = {slide_outputs_inside(width, 0).start,
                            slide_outputs_inside(width, width->taps - 1).end};
    Shape rows = pool->output.shape;
    rows.dims[POOL_CHANNEL_AXIS] = 1;
    rows.rank--;
    int64_t position[MAX_RANK] = {0};
    do {
        for (int64_t column = 0; column < width->outputs;) {
            int64_t columns = column >= inner.start && column < inner.end ? inner.end - column : 1;
            position[POOL_SPACE_AXIS + WIDTH] = column;
            Run run = run_at(pool, position, columns);
            if (pool->pass == POOL_MAXIMUM) {
                pool_run(POOL_MAXIMUM, run);
            } else if (pool->pass == POOL_PLACE) {
                pool_run(POOL_PLACE, run);
            } else {
                pool_run(POOL_PICK, run);
            }
            column += columns;
        }
    } while (shape_next(&rows, position));
}

const PoolKernels VARIANT(pool_kernels) = {.run = run_sample};
