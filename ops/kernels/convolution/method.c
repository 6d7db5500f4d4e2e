#include "ops/kernels/convolution/method.h"

enum { ABSENT = -1 };

/* Each loop's axis in the input, the weights and the output. */
static const int LOOP_AXES[LOOP_COUNT][PART_COUNT] = {
    [LOOP_GROUPS] = {GROUP_AXIS, WEIGHT_GROUP_AXIS, GROUP_AXIS},
    [LOOP_SAMPLES] = {SAMPLE_AXIS, ABSENT, SAMPLE_AXIS},
    [LOOP_DEPTH] = {ABSENT, ABSENT, SPACE_AXIS + DEPTH},
    [LOOP_HEIGHT] = {ABSENT, ABSENT, SPACE_AXIS + HEIGHT},
    [LOOP_WIDTH] = {ABSENT, ABSENT, SPACE_AXIS + WIDTH},
    [LOOP_FILTERS] = {ABSENT, FILTER_AXIS, CHANNEL_AXIS},
    [LOOP_CHANNELS] = {CHANNEL_AXIS, WEIGHT_CHANNEL_AXIS, ABSENT},
};

Methods methods_in_use(void) {
    return (Methods){{CHOOSE_VARIANT(direct_method), CHOOSE_VARIANT(winograd_method),
                      CHOOSE_VARIANT(planar_method), CHOOSE_VARIANT(depthwise_method),
                      CHOOSE_VARIANT(product_method)}};
}

int64_t loop_extent(const Convolution *problem, ConvolutionLoop loop) {
    ConvolutionPart part = loop == LOOP_CHANNELS ? PART_INPUT : PART_OUTPUT;
    return problem->parts[part].shape.dims[LOOP_AXES[loop][part]];
}

void loop_narrow(Convolution *problem, ConvolutionLoop loop, int64_t start, int64_t count) {
    count = smaller(count, loop_extent(problem, loop) - start);
    for (int part = 0; part < PART_COUNT; part++) {
        if (LOOP_AXES[loop][part] != ABSENT) {
            problem->parts[part] = tensor_slice(&problem->parts[part], LOOP_AXES[loop][part], start, count);
        }
    }
    if (loop >= LOOP_DEPTH && loop <= LOOP_WIDTH) {
        Slide *slide = &problem->geometry.slides[loop - LOOP_DEPTH];
        slide->outputs = count;
        slide->pad -= start * slide->stride;
    }
}

int64_t tap_count(const Convolution *problem) {
    Shape taps = geometry_taps(&problem->geometry);
    return shape_count(&taps);
}

int64_t position_count(const Convolution *problem) {
    Shape outputs = geometry_outputs(&problem->geometry);
    return loop_extent(problem, LOOP_SAMPLES) * shape_count(&outputs);
}

Matrix tap_weights(const Convolution *problem, int64_t tap) {
    const int64_t *strides = problem->weights.strides;
    Matrix matrix = {problem->weights.data, strides[WEIGHT_CHANNEL_AXIS], strides[FILTER_AXIS]};
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        matrix.data += tap % problem->geometry.slides[axis].taps * strides[SPACE_AXIS + axis];
        tap /= problem->geometry.slides[axis].taps;
    }
    return matrix;
}

int64_t list_offsets(int64_t *offsets, const Shape *shape, const int64_t *strides) {
    int64_t count = 1;
    offsets[0] = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t total = count * shape->dims[axis];
        int64_t stride = strides[axis];
        for (int64_t index = count; index < total; index++) {
            offsets[index] = offsets[index - count] + stride;
        }
        count = total;
    }
    return count;
}

int64_t list_output_offsets(int64_t *offsets, const Convolution *problem) {
    Tensor group = tensor_select(&problem->output, GROUP_AXIS, 0);
    Tensor positions = tensor_select(&group, GROUP_AXIS, 0);
    return list_offsets(offsets, &positions.shape, positions.strides);
}
