#include "ops/kernels/convolution/stage.h"

static int64_t span_of(const Slide *slide, int64_t outputs) {
    return (outputs - 1) * slide->stride + (slide->taps - 1) * slide->dilation + 1;
}

Stage VARIANT(stage_take)(const Convolution *problem, const Shape *box, int64_t channels, StageOrder order,
                          Scratch *scratch) {
    Stage stage = {.channel_stride = 1};
    int64_t stride = order == STAGE_CHANNELS_LAST ? channels : 1;
    stride = stride % (4 * LINE_FLOATS) == 0 ? unaliased(stride) : stride;
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        const Slide *slide = &problem->geometry.slides[axis];
        int64_t outputs = box->dims[1 + axis];
        bool by_taps = span_of(slide, outputs) > outputs * slide->taps ||
                       (order == STAGE_ROWS && axis == WIDTH && slide->stride > 1);
        stage.axes[axis] = by_taps ? (StagedAxis){slide->taps, outputs, slide->stride, stride}
                                   : (StagedAxis){1, span_of(slide, outputs), 1, stride};
        stage.position_strides[1 + axis] = stride * (by_taps ? 1 : slide->stride);
        stage.tap_strides[axis] = stride * (by_taps ? outputs : slide->dilation);
        stride *= stage.axes[axis].runs * stage.axes[axis].length;
    }
    if (order != STAGE_CHANNELS_LAST) {
        stage.channel_stride = unaliased(stride);
        stride = stage.channel_stride * channels;
    }
    stage.position_strides[0] = stride;
    stage.floats = stride * box->dims[0];
    stage.data = SCRATCH_ARRAY(scratch, float, stage.floats);
    return stage;
}

/* The places of a run that have an input which the block reads. */
static Interval places_inside(const StagedAxis *axis, const Slide *slide, int64_t run) {
    Slide places = *slide;
    places.stride = axis->step;
    places.outputs = axis->step == slide->stride && axis->runs == slide->taps
                         ? slide->outputs
                         : span_of(slide, slide->outputs);
    return slide_outputs_inside(&places, run);
}

/* The input at a staged index, or -1. */
static int64_t input_at(const StagedAxis *axis, const Slide *slide, int64_t index) {
    int64_t run = axis->runs == 1 ? 0 : index / axis->length;
    int64_t place = index - run * axis->length;
    Interval inside = places_inside(axis, slide, run);
    return place >= inside.start && place < inside.end ? slide_input(slide, 0, run) + place * axis->step : -1;
}

/* A planar stage, whose padding comes in tiny pieces, has been cleared as a whole. */
static void clear_places(Matrix row, int64_t start, int64_t end) {
    if (start < end && row.column_stride == 1) {
        memset(row.data + start * row.row_stride, 0, (end - start) * row.row_stride * sizeof(float));
    }
}

/* `from` is the row of the input, or NULL if it lies outside. */
static void fill_row(const Stage *stage, const Convolution *block, float *to, float *from) {
    const StagedAxis *axis = &stage->axes[WIDTH];
    const Slide *slide = &block->geometry.slides[WIDTH];
    const int64_t *strides = block->input.strides;
    int64_t channels = block->input.shape.dims[CHANNEL_AXIS];
    for (int64_t run = 0; run < axis->runs; run++) {
        Matrix row = {to + run * axis->length * axis->stride, axis->stride, stage->channel_stride};
        Interval inside = from ? places_inside(axis, slide, run) : (Interval){0, 0};
        clear_places(row, 0, inside.start);
        clear_places(row, inside.end, axis->length);
        if (from && inside.start < inside.end) {
            int64_t first = slide_input(slide, 0, run) + inside.start * axis->step;
            Matrix source = {from + first * strides[SPACE_AXIS + WIDTH],
                             axis->step * strides[SPACE_AXIS + WIDTH], strides[CHANNEL_AXIS]};
            VARIANT(gemm_copy)
            (matrix_from(row, inside.start, 0), source, inside.end - inside.start, channels);
        }
    }
}

void VARIANT(stage_fill)(const Stage *stage, const Convolution *block) {
    const StagedAxis *axes = stage->axes;
    const int64_t *strides = block->input.strides;
    if (stage->channel_stride != 1) {
        memset(stage->data, 0, stage->floats * sizeof(float));
    }
    for (int64_t sample = 0; sample < block->input.shape.dims[SAMPLE_AXIS]; sample++) {
        for (int64_t layer = 0; layer < axes[DEPTH].runs * axes[DEPTH].length; layer++) {
            int64_t depth = input_at(&axes[DEPTH], &block->geometry.slides[DEPTH], layer);
            float *to = stage->data + sample * stage->position_strides[0] + layer * axes[DEPTH].stride;
            for (int64_t row = 0; row < axes[HEIGHT].runs * axes[HEIGHT].length; row++) {
                int64_t height = input_at(&axes[HEIGHT], &block->geometry.slides[HEIGHT], row);
                int64_t offset = sample * strides[SAMPLE_AXIS] + depth * strides[SPACE_AXIS + DEPTH] +
                                 height * strides[SPACE_AXIS + HEIGHT];
                fill_row(stage, block, to + row * axes[HEIGHT].stride,
                         depth < 0 || height < 0 ? NULL : (float *)block->input.data + offset);
            }
        }
    }
}

int64_t VARIANT(stage_positions)(const Stage *stage, const Convolution *block, int64_t *offsets) {
    const int64_t *dims = block->output.shape.dims;
    Shape shape = SHAPE(dims[SAMPLE_AXIS], dims[SPACE_AXIS + DEPTH], dims[SPACE_AXIS + HEIGHT],
                        dims[SPACE_AXIS + WIDTH]);
    return list_offsets(offsets, &shape, stage->position_strides);
}

int64_t VARIANT(stage_taps)(const Stage *stage, const Convolution *block, int64_t channels,
                            int64_t *offsets) {
    Shape shape = geometry_taps(&block->geometry);
    shape.dims[shape.rank++] = channels;
    const int64_t *taps = stage->tap_strides;
    return list_offsets(offsets, &shape,
                        (int64_t[]){taps[DEPTH], taps[HEIGHT], taps[WIDTH], stage->channel_stride});
}
