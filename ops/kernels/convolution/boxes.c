#include "ops/kernels/convolution/boxes.h"

enum {
    BOX_RANK = 1 + MAX_SPATIAL,
    MOST_FETCHED_BYTES = 256 << 10, /* More would push what is in use out of L2. */
    MOST_LINES_A_STEP = 16,         /* More would wait for one another. */
};

Boxes boxes_choose(const Convolution *problem, int64_t units, int64_t rows, int64_t columns) {
    Boxes boxes = {.box.rank = BOX_RANK, .grid.rank = BOX_RANK};
    const int64_t multiples[BOX_RANK] = {1, 1, rows, columns};
    for (int axis = BOX_RANK - 1; axis >= 0; axis--) {
        int64_t extent = ceil_divide(loop_extent(problem, LOOP_SAMPLES + axis), multiples[axis]);
        int64_t part = even_part(extent, units);
        boxes.box.dims[axis] = part * multiples[axis];
        boxes.grid.dims[axis] = ceil_divide(extent, part);
        units /= part;
    }
    return boxes;
}

static void locate_box(Convolution *block, const Convolution *problem, const Boxes *boxes,
                       const int64_t *place) {
    *block = *problem;
    for (int axis = 0; axis < BOX_RANK; axis++) {
        if (boxes->grid.dims[axis] > 1) {
            loop_narrow(block, LOOP_SAMPLES + axis, place[axis] * boxes->box.dims[axis],
                        boxes->box.dims[axis]);
        }
    }
}

void boxes_run(const Convolution *problem, const Boxes *boxes, BoxSteps steps, const void *plan) {
    if (steps.exchange_weights && problem->wanted == PART_OUTPUT) {
        steps.exchange_weights(problem, plan);
    }
    int64_t place[MAX_RANK] = {0};
    BoxWalk walk = {.first = true};
    locate_box(&walk.next, problem, boxes, place);
    for (bool more = true; more; walk.first = false) {
        walk.block = walk.next;
        more = shape_next(&boxes->grid, place);
        if (more) {
            locate_box(&walk.next, problem, boxes, place);
        }
        steps.run_box(&walk, plan);
    }
    if (steps.exchange_weights && problem->wanted == PART_WEIGHTS) {
        steps.exchange_weights(problem, plan);
    }
}

/* A run takes in the inner axes until one leaves a gap of a line. That one counts the runs, and any further
 * out are left to the processor. */
Fetch fetch_tensor(const Tensor *tensor, int64_t steps) {
    int order[MAX_RANK];
    tensor_order(tensor, order);
    int64_t floats = 1;
    int64_t runs = 1;
    int64_t stride = 0;
    for (int place = tensor->shape.rank - 1; place >= 0; place--) {
        int64_t extent = tensor->shape.dims[order[place]];
        int64_t step = tensor->strides[order[place]];
        if (extent == 0 || step < 0) {
            return (Fetch){0};
        }
        if (runs == 1 && step < floats + LINE_FLOATS) {
            floats += (extent - 1) * step;
        } else if (runs == 1 || step == runs * stride) {
            stride = runs == 1 ? step : stride;
            runs *= extent;
        }
    }
    int64_t bytes = smaller(floats * (int64_t)sizeof(float), MOST_FETCHED_BYTES);
    runs = smaller(runs, MOST_FETCHED_BYTES / larger(bytes, LINE_BYTES));
    int64_t lines = ceil_divide(ceil_divide(bytes, LINE_BYTES), larger(steps / runs, 1));
    return (Fetch){.address = (uintptr_t)tensor->data,
                   .left = bytes,
                   .runs = runs - 1,
                   .run_bytes = bytes,
                   .gap = stride * (int64_t)sizeof(float) - bytes,
                   .lines = smaller(lines, MOST_LINES_A_STEP)};
}

Lookahead look_ahead(const Convolution *inputs, const Convolution *outputs, int64_t steps) {
    Tensor read = inputs->input;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &inputs->geometry.slides[axis];
        int64_t start = clamp(slide_input(slide, 0, 0), 0, slide->inputs);
        int64_t end =
            clamp(slide_input(slide, slide->outputs - 1, slide->taps - 1) + 1, start, slide->inputs);
        int64_t step = slide->taps == 1 ? slide->stride : 1;
        read = tensor_slice(&read, SPACE_AXIS + axis, start, ceil_divide(end - start, step));
        read.strides[SPACE_AXIS + axis] *= step;
    }
    return (Lookahead){fetch_tensor(&read, steps), fetch_tensor(&outputs->output, steps)};
}
