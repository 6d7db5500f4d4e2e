/* Taking tiles and weights to Winograd's points and back. */

#include "ops/kernels/convolution/winograd/plan.h"

#include <stdlib.h>

enum { MOST_PIXELS = STRIDED_POINTS * STRIDED_POINTS };

typedef enum { STEP_INPUTS, STEP_EVALUATE, STEP_COLLECT } Step;

/* A square of pixels, each with its own address, and the places of its transform. */
typedef struct {
    float *pixels[MOST_PIXELS];
    float *points;
    int64_t point_stride;
    int64_t channels;
    const float *scales; /* Of each point, for the weights. NULL for the other parts. */
} Square;

ALWAYS_INLINE void step_along(Vector *to, const Vector *from, Step step, Scheme scheme, bool weights) {
    if (step == STEP_INPUTS) {
        scheme_inputs(to, from, scheme);
    } else if (step == STEP_EVALUATE) {
        scheme_evaluate(to, from, scheme, weights);
    } else {
        scheme_collect(to, from, scheme, weights);
    }
}

// NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): callers set every pixel that is read.
ALWAYS_INLINE void transform_square(const Square *square, Step step, Scheme scheme, bool weights) {
    const int points = scheme.points;
    const int side = step == STEP_INPUTS ? points : weights ? scheme.taps : scheme.outputs;
    const bool back = step == STEP_COLLECT;
    const int before = back ? points : side;
    const int after = back ? side : points;
    const int64_t stride = square->point_stride;
    for (int64_t channel = 0; channel < square->channels; channel += LANES) {
        Vector half[STRIDED_POINTS][STRIDED_POINTS];
        Vector from[STRIDED_POINTS];
        Vector to[STRIDED_POINTS];
        float *point = square->points + channel;
        for (int row = 0; row < before; row++) {
            UNROLLED for (int column = 0; column < before; column++) {
                from[column] = vector_load(back ? point + (row * points + column) * stride
                                                : square->pixels[row * side + column] + channel);
                from[column] *= weights && back ? square->scales[row * points + column] : 1;
            }
            step_along(to, from, step, scheme, weights);
            UNROLLED for (int column = 0; column < after; column++) {
                half[column][row] = to[column];
            }
        }
        for (int column = 0; column < after; column++) {
            step_along(to, half[column], step, scheme, weights);
            UNROLLED for (int row = 0; row < after; row++) {
                to[row] *= weights && !back ? square->scales[row * points + column] : 1;
                vector_store(back ? square->pixels[row * side + column] + channel
                                  : point + (row * points + column) * stride,
                             to[row]);
            }
        }
    }
}
// NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult)

ALWAYS_INLINE void transform_by(const Square *square, Step step, Scheme scheme) {
    if (step == STEP_INPUTS) {
        transform_square(square, STEP_INPUTS, scheme, false);
    } else if (step == STEP_EVALUATE) {
        square->scales ? transform_square(square, STEP_EVALUATE, scheme, true)
                       : transform_square(square, STEP_EVALUATE, scheme, false);
    } else {
        square->scales ? transform_square(square, STEP_COLLECT, scheme, true)
                       : transform_square(square, STEP_COLLECT, scheme, false);
    }
}

/* Each scheme gets code of its own, in which all sizes are constants. */
static void transform(const Square *square, Step step, int scheme) {
    _Static_assert(COUNT_OF(SCHEMES) == 5, "one case for each scheme");
    scheme == 0   ? transform_by(square, step, SCHEMES[0])
    : scheme == 1 ? transform_by(square, step, SCHEMES[1])
    : scheme == 2 ? transform_by(square, step, SCHEMES[2])
    : scheme == 3 ? transform_by(square, step, SCHEMES[3])
                  : transform_by(square, step, SCHEMES[4]);
}

/* Where a square lies in a tensor: rows and columns from `corner`, of which some may be outside. */
typedef struct {
    const Tensor *tensor;
    int64_t sample;
    int64_t corner[MAX_SPATIAL];
    int64_t ends[MAX_SPATIAL]; /* Nothing from here on is used. */
    int side;
} Site;

/* Gives the pixels that lie outside the address `outside`. */
static void locate_pixels(const Site *site, float *outside, float **pixels) {
    const int64_t *strides = &site->tensor->strides[SPACE_AXIS];
    const int64_t *corner = site->corner;
    const int side = site->side;
    float *data = site->tensor->data;
    int64_t offset = site->sample * site->tensor->strides[SAMPLE_AXIS] + corner[DEPTH] * strides[DEPTH] +
                     corner[HEIGHT] * strides[HEIGHT] + corner[WIDTH] * strides[WIDTH];
    bool has_layer = corner[DEPTH] >= 0 && corner[DEPTH] < site->ends[DEPTH];
    const int64_t first = -corner[WIDTH];
    const int64_t step = strides[WIDTH];
    for (int row = 0; row < side; row++, offset += strides[HEIGHT], pixels += side) {
        bool has_row = has_layer && corner[HEIGHT] + row >= 0 && corner[HEIGHT] + row < site->ends[HEIGHT];
        const int64_t end = has_row ? site->ends[WIDTH] + first : 0;
        for (int column = 0; column < side; column++) {
            pixels[column] = column >= first && column < end ? data + offset + column * step : outside;
        }
    }
}

static void transform_site(const Winograd *plan, const Site *site, Step step, float *points, int64_t stride) {
    Square square;
    square.scales = NULL;
    square.points = points;
    square.point_stride = stride;
    square.channels = site->tensor->shape.dims[CHANNEL_AXIS];
    if (channels_adjoin(site->tensor) && square.channels % LANES == 0) {
        locate_pixels(site, step == STEP_COLLECT ? plan->pixels : plan->zeros, square.pixels);
        transform(&square, step, plan->scheme);
        return;
    }
    float *pixels[MOST_PIXELS] = {0};
    const int count = site->side * site->side;
    const int64_t channel_stride = site->tensor->strides[CHANNEL_AXIS];
    locate_pixels(site, NULL, pixels);
    for (int pixel = 0; pixel < count; pixel++) {
        square.pixels[pixel] = plan->pixels + pixel * plan->pixel_stride;
        for (int64_t done = 0; step != STEP_COLLECT && done < square.channels; done += LANES) {
            vector_store(square.pixels[pixel] + done, pixels[pixel]
                                                          ? load_lanes(pixels[pixel] + done * channel_stride,
                                                                       channel_stride, square.channels - done)
                                                          : vector_of(0));
        }
    }
    transform(&square, step, plan->scheme);
    for (int pixel = 0; step == STEP_COLLECT && pixel < count; pixel++) {
        for (int64_t done = 0; pixels[pixel] && done < square.channels; done += LANES) {
            store_lanes(pixels[pixel] + done * channel_stride, channel_stride, square.channels - done,
                        vector_load(square.pixels[pixel] + done));
        }
    }
}

/* `outputs` is the tile's site in the output. */
static void transform_input_tile(const Winograd *plan, const Convolution *block, const Site *outputs,
                                 float *points) {
    const Slide *slides = block->geometry.slides;
    Site site = {.tensor = &block->input, .sample = outputs->sample, .side = plan->points};
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &slides[axis];
        site.corner[axis] = slide_input(slide, outputs->corner[axis], 0);
        site.ends[axis] = smaller(slide->inputs, slide_input(slide, slide->outputs - 1, slide->taps - 1) + 1);
    }
    for (int64_t layer = 0; layer < slides[DEPTH].taps; layer++) {
        transform_site(plan, &site, STEP_INPUTS, points + layer * plan->layer_stride,
                       plan->inputs.point_stride);
        site.corner[DEPTH] += slides[DEPTH].dilation;
    }
}

void VARIANT(winograd_tiles)(const Winograd *plan, const Convolution *block, ConvolutionPart part) {
    const Tensor *output = &block->output;
    const int64_t *ends = &output->shape.dims[SPACE_AXIS];
    const Shape grid = SHAPE(output->shape.dims[SAMPLE_AXIS], ends[DEPTH],
                             ceil_divide(ends[HEIGHT], plan->side), ceil_divide(ends[WIDTH], plan->side));
    int64_t place[MAX_RANK] = {0};
    const int64_t count = shape_count(&grid);
    for (int64_t tile = 0; tile < count; tile++, shape_next(&grid, place)) {
        const Site site = {.tensor = output,
                           .sample = place[0],
                           .corner = {place[1], place[2] * plan->side, place[3] * plan->side},
                           .ends = {ends[DEPTH], ends[HEIGHT], ends[WIDTH]},
                           .side = plan->side};
        if (part == PART_INPUT) {
            transform_input_tile(plan, block, &site, plan->inputs.data + tile * plan->inputs.stride);
        } else {
            transform_site(plan, &site, plan->problem->wanted == PART_OUTPUT ? STEP_COLLECT : STEP_EVALUATE,
                           plan->outputs.data + tile * plan->outputs.stride, plan->outputs.point_stride);
        }
    }
}

/* The taps of a few channels and one panel of filters, as a square of pixels with all those as channels. */
enum { CHANNELS_AT_ONCE = 8 };

typedef struct {
    float taps[MOST_TAPS * MOST_TAPS][CHANNELS_AT_ONCE * TILE_COLUMNS];
} WeightBlock;

/* Into the block, or out of it if the weights are wanted. Where a window's taps adjoin, forwards or
 * backwards, that is a transposition. */
static void exchange_taps(const Winograd *plan, WeightBlock *block, Matrix first, int64_t channels,
                          int64_t filters) {
    const int64_t *strides = &plan->problem->weights.strides[SPACE_AXIS];
    const int side = SCHEMES[plan->scheme].taps;
    const int last = side * side - 1;
    const bool wanted = plan->problem->wanted == PART_WEIGHTS;
    const bool adjoin = llabs(strides[WIDTH]) == 1 && strides[HEIGHT] == side * strides[WIDTH];
    const int start = strides[WIDTH] < 0 ? last : 0;
    for (int64_t index = 0; index < (adjoin ? channels : last + 1); index++) {
        Matrix own = {block->taps[adjoin ? start : index], TILE_COLUMNS, 1};
        Matrix given = first;
        if (adjoin) {
            own = (Matrix){own.data + index * TILE_COLUMNS, strides[WIDTH] * COUNT_OF(block->taps[0]), 1};
            given = (Matrix){first.data + index * first.row_stride - start, 1, first.column_stride};
        } else {
            given.data += index / side * strides[HEIGHT] + index % side * strides[WIDTH];
        }
        VARIANT(gemm_copy)(wanted ? given : own, wanted ? own : given, adjoin ? last + 1 : channels, filters);
    }
}

static void transform_weight_block(const Winograd *plan, const float *scales, int64_t layer, int64_t channel,
                                   int64_t filter) {
    const Convolution *problem = plan->problem;
    const int side = SCHEMES[plan->scheme].taps;
    int64_t rows = smaller(plan->layer_stride - channel, CHANNELS_AT_ONCE);
    rows = smaller(rows, plan->depth - layer * plan->layer_stride - channel);
    int64_t channels = smaller(loop_extent(problem, LOOP_CHANNELS) - channel, rows);
    int64_t filters = smaller(loop_extent(problem, LOOP_FILTERS) - filter, TILE_COLUMNS);
    WeightBlock block;
    Square square = {.points = plan->weights.data + filter / TILE_COLUMNS * plan->weights.stride +
                               (layer * plan->layer_stride + channel) * TILE_COLUMNS,
                     .point_stride = plan->weights.point_stride,
                     .channels = rows * TILE_COLUMNS,
                     .scales = scales};
    for (int tap = 0; tap < COUNT_OF(block.taps); tap++) {
        square.pixels[tap] = block.taps[tap];
    }
    if (problem->wanted == PART_WEIGHTS) {

        transform(&square, STEP_COLLECT, plan->scheme);
    } else if (channels < rows || filters < TILE_COLUMNS) {
        memset(&block, 0, sizeof block);
    }
    if (channels > 0) {
        exchange_taps(plan, &block, matrix_from(tap_weights(problem, layer * side * side), channel, filter),
                      channels, filters);
    }
    if (problem->wanted == PART_OUTPUT) {
        transform(&square, STEP_EVALUATE, plan->scheme);
    }
}

void VARIANT(winograd_weights)(const Convolution *problem, const void *context) {
    const Winograd *plan = context;
    const Slide *slides = problem->geometry.slides;
    float scales[MOST_PIXELS];
    for (int point = 0; point < plan->points * plan->points; point++) {
        scales[point] = scheme_scale(&SCHEMES[plan->scheme], point / plan->points) *
                        scheme_scale(&SCHEMES[plan->scheme], point % plan->points);
    }
    for (int64_t layer = 0; layer < slides[DEPTH].taps; layer++) {
        int64_t rows = smaller(plan->layer_stride, plan->depth - layer * plan->layer_stride);
        for (int64_t filter = 0; filter < plan->filter_vectors * LANES; filter += TILE_COLUMNS) {
            for (int64_t channel = 0; channel < rows; channel += CHANNELS_AT_ONCE) {
                transform_weight_block(plan, scales, layer, channel, filter);
            }
        }
    }
}
