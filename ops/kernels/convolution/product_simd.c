/* Where windows neither overlap nor reach outside, a convolution is one matrix product: of positions by the
 * elements of a window, and of those by filters. The first matrix is the input as it lies if strides can say
 * so, as with a single tap. Otherwise it is copied, box by box. */
#include "ops/kernels/convolution/boxes.h"
#include "ops/kernels/gemm/tile.h"

#include <math.h>

enum {
    POSITION_RANK = 1 + MAX_SPATIAL, /* Samples, then outputs. As many axes follow: channels, then taps. */
    COPIED_FLOATS = 1 << 15,         /* A quarter of a small L2. */
    FEWEST_POSITIONS = 400,          /* In a box: enough to repay packing the weights. */
};

/* The tensor's first `row_axes` axes as rows, and the others as columns. False if strides cannot say that. */
static bool as_matrix(const Tensor *tensor, int row_axes, Matrix *matrix) {
    const Shape rows = shape_keep(&tensor->shape, axes_between(0, row_axes));
    Tensor flat;
    if (!tensor_reshape(tensor, &SHAPE(shape_count(&rows), shape_count(&tensor->shape) / shape_count(&rows)),
                        &flat)) {
        return false;
    }
    *matrix = (Matrix){flat.data, flat.strides[0], flat.strides[1]};
    return true;
}

/* Of the first group: [samples, outputs..., channels]. */
static Tensor by_position(const Tensor *part) {
    Tensor view = {.data = part->data, .dtype = DTYPE_F32, .shape.rank = POSITION_RANK + 1};
    static const int AXES[] = {SAMPLE_AXIS, SPACE_AXIS + DEPTH, SPACE_AXIS + HEIGHT, SPACE_AXIS + WIDTH,
                               CHANNEL_AXIS};
    for (int axis = 0; axis < COUNT_OF(AXES); axis++) {
        view.shape.dims[axis] = part->shape.dims[AXES[axis]];
        view.strides[axis] = part->strides[AXES[axis]];
    }
    return view;
}

/* The input as [samples, outputs..., channels, taps...]. */
static Tensor windows_of(const Convolution *problem) {
    Tensor view = by_position(&problem->input);
    view.shape.rank = 2 * POSITION_RANK;
    for (int axis = 1; axis < POSITION_RANK; axis++) {
        const Slide *slide = &problem->geometry.slides[axis - 1];
        view.data = (float *)view.data - slide->pad * view.strides[axis];
        view.shape.dims[axis] = slide->outputs;
        view.shape.dims[POSITION_RANK + axis] = slide->taps;
        view.strides[POSITION_RANK + axis] = view.strides[axis] * slide->dilation;
        view.strides[axis] *= slide->stride;
    }
    return view;
}

typedef struct {
    bool copies; /* The windows are no matrix as they lie. */
    Matrix windows;
    Matrix weights; /* [filters, window] */
    Matrix output;
} Matrices;

static bool find_matrices(const Convolution *problem, Matrices *matrices) {
    for (const Slide *slide = problem->geometry.slides; slide < problem->geometry.slides + MAX_SPATIAL;
         slide++) {
        if (slide->taps > slide->stride || slide->pad > 0 ||
            slide_input(slide, slide->outputs - 1, slide->taps - 1) >= slide->inputs) {
            return false;
        }
    }
    const Tensor windows = windows_of(problem);
    const Tensor weights = tensor_select(&problem->weights, WEIGHT_GROUP_AXIS, 0);
    const Tensor output = by_position(&problem->output);
    matrices->copies = !as_matrix(&windows, POSITION_RANK, &matrices->windows);
    return as_matrix(&weights, 1, &matrices->weights) && as_matrix(&output, POSITION_RANK, &matrices->output);
}

/* The last axis of a window that has more than one element. */
static int inner_axis(const Tensor *windows) {
    int axis = windows->shape.rank - 1;
    while (axis > POSITION_RANK && windows->shape.dims[axis] == 1) {
        axis--;
    }
    return axis;
}

/* To a row-major matrix, a row of outputs by a row of each window at a time. */
static void copy_windows(float *copy, const Tensor *windows) {
    const int along = POSITION_RANK - 1;
    const int inner = inner_axis(windows);
    const Tensor dense = tensor_dense(copy, DTYPE_F32, windows->shape);
    Shape corners = windows->shape;
    corners.dims[along] = corners.dims[inner] = 1;
    int64_t corner[MAX_RANK] = {0};
    do {
        VARIANT(gemm_copy)
        ((Matrix){tensor_at(&dense, corner), dense.strides[along], 1},
         (Matrix){tensor_at(windows, corner), windows->strides[along], windows->strides[inner]},
         windows->shape.dims[along], windows->shape.dims[inner]);
    } while (shape_next(&corners, corner));
}

static int64_t window_size(const Convolution *problem) {
    return loop_extent(problem, LOOP_CHANNELS) * tap_count(problem);
}

typedef struct {
    float *copy;
    void *scratch;
} Plan;

static void run_box(const BoxWalk *walk, const void *context) {
    const Plan *plan = context;
    const Convolution *block = &walk->block;
    const int64_t positions = position_count(block);
    const int64_t filters = loop_extent(block, LOOP_FILTERS);
    const int64_t size = window_size(block);
    Matrices found = {0};
    find_matrices(block, &found);
    if (found.copies) {
        const Tensor windows = windows_of(block);
        copy_windows(plan->copy, &windows);
        found.windows = (Matrix){plan->copy, size, 1};
    }
    const Gemm for_output = {positions,   filters, size, found.windows, matrix_transposed(found.weights),
                             found.output};
    const Gemm for_weights = {filters,
                              size,
                              positions,
                              matrix_transposed(found.output),
                              found.windows,
                              found.weights,
                              walk->first ? (Matrix){0} : found.weights};
    gemm_run(block->wanted == PART_OUTPUT ? &for_output : &for_weights, plan->scratch);
}

static void run(const Convolution *problem, Scratch *scratch) {
    Matrices found = {0};
    find_matrices(problem, &found);
    const int64_t size = window_size(problem);
    const int64_t most =
        found.copies ? larger(COPIED_FLOATS / size, FEWEST_POSITIONS) : position_count(problem);
    const Boxes boxes = boxes_choose(problem, most, 1, 1);
    const Plan plan = {.copy =
                           SCRATCH_ARRAY(scratch, float, found.copies ? shape_count(&boxes.box) * size : 0),
                       .scratch = scratch_take(scratch, GEMM_SCRATCH_BYTES)};
    if (scratch->memory) {
        boxes_run(problem, &boxes, (BoxSteps){.run_box = run_box}, &plan);
    }
}

static double cycles(const Convolution *problem) {
    Matrices found = {0};
    if (!find_matrices(problem, &found)) {
        return INFINITY;
    }
    const Tensor windows = windows_of(problem);
    const int inner = inner_axis(&windows);
    const double copying =
        found.copies ? copy_cycles(windows.strides[inner] == 1 && windows.shape.dims[inner] >= LANES) : 0;
    const int64_t filters = loop_extent(problem, LOOP_FILTERS);
    const double to_start = 1000;
    const double for_an_element = 0.53 * (double)ceil_divide(filters, LANES) + copying;
    return to_start + (double)window_size(problem) * ((double)position_count(problem) * for_an_element +
                                                      (double)filters * copy_cycles(true));
}

const Method VARIANT(product_method) = {.cycles = cycles, .run = run};
