/* Winograd's method over height and width, with vectors along the channels. A batch of tiles is transformed,
 * multiplied point by point, and transformed back while it is still cached. Taps in depth count as further
 * channels. */
#include "ops/kernels/convolution/winograd/plan.h"

#include <math.h>

enum {
    BATCH_FLOATS = 40 << 10, /* Transformed tiles, which share L2 with the weights. */
    FEWEST_TILES = 36,       /* In a batch: enough to repay fetching the weights, or their sums, from L3. */
    MOST_TILES = 96,
};

/* Rows of `right` and `result` are cut into panels, which start a panel stride apart. */
typedef struct {
    Matrix left;
    Matrix right;
    Matrix result;
    int64_t right_panel_stride;
    int64_t result_panel_stride;
    int64_t rows;
    int64_t vectors;
    int64_t depth;
    bool accumulate;
    Lookahead *lookahead;
} Product;

static int64_t tile_count(const Convolution *problem, int64_t side) {
    return loop_extent(problem, LOOP_SAMPLES) * loop_extent(problem, LOOP_DEPTH) *
           ceil_divide(loop_extent(problem, LOOP_HEIGHT), side) *
           ceil_divide(loop_extent(problem, LOOP_WIDTH), side);
}

static int64_t register_tiles(const Winograd *plan, int64_t rows) {
    return plan->points * plan->points * ceil_divide(rows, TILE_ROWS) *
           ceil_divide(plan->filter_vectors, TILE_VECTORS);
}

ALWAYS_INLINE void multiply_strips(const Product *product, int64_t row, int64_t end, int64_t panel,
                                   int vectors, int rows) {
    Tile tile = {0};
    for (; row < end; row += rows) {
        const Matrix result = matrix_from(product->result, row, panel * product->result_panel_stride);
        lookahead_step(product->lookahead);
        tile_multiply(&tile, rows, vectors,
                      (Gemm){.depth = product->depth,
                             .left = matrix_from(product->left, row, 0),
                             .right = matrix_from(product->right, 0, panel * product->right_panel_stride),
                             .result = result,
                             .addend = product->accumulate ? result : (Matrix){0}});
    }
    tile_finish(&tile, rows, vectors);
}

ALWAYS_INLINE void multiply_panel(const Product *product, int64_t panel, int vectors) {
    for (int64_t row = 0; row < product->rows;) {
        const Strips strips = strips_from(row, product->rows);
        WITH_CONSTANT_ROWS(strips.rows, multiply_strips, product, row, strips.end, panel, vectors);
        row = strips.end;
    }
}

ALWAYS_INLINE void multiply(const Product *product) {
    for (int64_t panel = 0; panel * TILE_VECTORS < product->vectors; panel++) {
        if (product->vectors - panel * TILE_VECTORS > TILE_VECTORS / 2) {
            multiply_panel(product, panel, TILE_VECTORS);
        } else {
            multiply_panel(product, panel, TILE_VECTORS / 2);
        }
    }
}

static __attribute__((noinline)) void multiply_for_outputs(const Winograd *plan, const BoxWalk *walk) {
    const int64_t tiles = tile_count(&walk->block, plan->side);
    Lookahead lookahead = look_ahead(&walk->next, &walk->block, register_tiles(plan, tiles));
    for (int point = 0; point < plan->points * plan->points; point++) {
        multiply(&(Product){.left = {at_point(&plan->inputs, point), plan->inputs.stride, 1},
                            .right = {at_point(&plan->weights, point), TILE_COLUMNS, 1},
                            .result = {at_point(&plan->outputs, point), plan->outputs.stride, 1},
                            .right_panel_stride = plan->weights.stride,
                            .result_panel_stride = TILE_COLUMNS,
                            .rows = tiles,
                            .vectors = plan->filter_vectors,
                            .depth = plan->depth,
                            .lookahead = &lookahead});
    }
}

static __attribute__((noinline)) void multiply_for_weights(const Winograd *plan, const BoxWalk *walk) {
    const int64_t tiles = tile_count(&walk->block, plan->side);
    Lookahead lookahead = look_ahead(&walk->next, &walk->next, register_tiles(plan, plan->depth));
    for (int point = 0; point < plan->points * plan->points; point++) {
        multiply(&(Product){.left = {at_point(&plan->inputs, point), 1, plan->inputs.stride},
                            .right = {at_point(&plan->outputs, point), plan->outputs.stride, 1},
                            .result = {at_point(&plan->weights, point), TILE_COLUMNS, 1},
                            .right_panel_stride = TILE_COLUMNS,
                            .result_panel_stride = plan->weights.stride,
                            .rows = plan->depth,
                            .vectors = plan->filter_vectors,
                            .depth = tiles,
                            .accumulate = !walk->first,
                            .lookahead = &lookahead});
    }
}

static double transform_cycles(const Tensor *tensor, int points) {
    const double for_a_vector = 4; /* At one point. */
    int64_t channels = tensor->shape.dims[CHANNEL_AXIS];
    double gathering = channels_adjoin(tensor) && channels % LANES == 0
                           ? 0
                           : 10 + (double)channels * copy_cycles(channels_adjoin(tensor) && channels > LANES);
    return points * points * (for_a_vector * (double)ceil_divide(channels, LANES) + gathering + 2);
}

static double cycles_with(const Convolution *problem, const Scheme *scheme) {
    const Slide *slides = problem->geometry.slides;
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        if (slides[axis].taps != scheme->taps || slides[axis].stride != scheme->stride ||
            slides[axis].dilation != 1) {
            return INFINITY;
        }
    }
    const double for_a_weight_vector = 8; /* At one point: it is gathered, transformed and stored far away. */
    const int points = scheme->points;
    double layers = (double)slides[DEPTH].taps;
    double vectors = points * points * layers * (double)loop_extent(problem, LOOP_CHANNELS) *
                     (double)ceil_divide(loop_extent(problem, LOOP_FILTERS), LANES);
    double for_a_tile = 0.53 * vectors + layers * transform_cycles(&problem->input, points) +
                        transform_cycles(&problem->output, points);
    return (double)tile_count(problem, scheme->outputs) * for_a_tile + for_a_weight_vector * vectors;
}

static int cheapest_scheme(const Convolution *problem) {
    int best = 0;
    for (int index = 1; index < COUNT_OF(SCHEMES); index++) {
        best = cycles_with(problem, &SCHEMES[index]) < cycles_with(problem, &SCHEMES[best]) ? index : best;
    }
    return best;
}

static double cycles(const Convolution *problem) {
    return cycles_with(problem, &SCHEMES[cheapest_scheme(problem)]);
}

static int64_t row_stride_for(int64_t floats) {
    return floats % (4 * LINE_FLOATS) == 0 ? unaliased(floats) : floats;
}

static Winograd make_plan(const Convolution *problem, Scratch *scratch) {
    int scheme = cheapest_scheme(problem);
    int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    int64_t filters = loop_extent(problem, LOOP_FILTERS);
    Winograd plan = {.problem = problem,
                     .scheme = scheme,
                     .points = SCHEMES[scheme].points,
                     .side = SCHEMES[scheme].outputs,
                     .layer_stride = round_up(channels, LANES),
                     .filter_vectors = ceil_divide(filters, LANES)};
    int64_t area = plan.points * plan.points;
    int64_t layers = problem->geometry.slides[DEPTH].taps;

    plan.depth = (layers - 1) * plan.layer_stride + channels;
    plan.inputs.stride = row_stride_for(layers * plan.layer_stride);
    plan.outputs.stride = row_stride_for(round_up(filters, TILE_COLUMNS));
    int64_t widest = larger(plan.inputs.stride, plan.outputs.stride);
    int64_t most = clamp(BATCH_FLOATS / (area * widest), FEWEST_TILES, MOST_TILES);
    plan.boxes = boxes_choose(problem, most, plan.side, plan.side);
    int64_t batch = shape_count(&plan.boxes.box) / plan.side / plan.side;
    plan.weights.stride = plan.depth * TILE_COLUMNS;
    plan.weights.point_stride = unaliased(plan.weights.stride * ceil_divide(filters, TILE_COLUMNS));
    plan.weights.data = SCRATCH_ARRAY(scratch, float, area *plan.weights.point_stride);
    /* Each point's products overwrite the inputs of the point before, which are still in L1. */
    bool overlaid = problem->wanted == PART_OUTPUT;
    plan.outputs.point_stride = unaliased(batch * (overlaid ? widest : plan.outputs.stride));
    plan.inputs.point_stride = unaliased(batch * (overlaid ? widest : plan.inputs.stride));
    plan.outputs.data = SCRATCH_ARRAY(scratch, float, (overlaid ? 1 : area) * plan.outputs.point_stride);
    plan.inputs.data = SCRATCH_ARRAY(scratch, float, area *plan.inputs.point_stride);
    plan.pixel_stride = round_up(larger(channels, filters), LANES);
    plan.zeros = SCRATCH_ARRAY(scratch, float, plan.pixel_stride);
    plan.pixels = SCRATCH_ARRAY(scratch, float, area *plan.pixel_stride);
    return plan;
}

static void run_box(const BoxWalk *walk, const void *plan) {
    VARIANT(winograd_tiles)(plan, &walk->block, PART_INPUT);
    if (walk->block.wanted == PART_OUTPUT) {
        multiply_for_outputs(plan, walk);
    }
    VARIANT(winograd_tiles)(plan, &walk->block, PART_OUTPUT);
    if (walk->block.wanted == PART_WEIGHTS) {
        multiply_for_weights(plan, walk);
    }
}

static void run(const Convolution *problem, Scratch *scratch) {
    const Winograd plan = make_plan(problem, scratch);
    if (!scratch->memory) {
        return;
    }
    int64_t area = plan.points * plan.points;
    memset(plan.zeros, 0, plan.pixel_stride * sizeof(float));
    if (plan.filter_vectors % TILE_VECTORS != 0) { /* The products may read lanes that nothing writes. */
        const Transformed *right = problem->wanted == PART_OUTPUT ? &plan.weights : &plan.outputs;
        memset(right->data, 0, area * right->point_stride * sizeof(float));
    }
    boxes_run(problem, &plan.boxes, (BoxSteps){VARIANT(winograd_weights), run_box}, &plan);
}

const Method VARIANT(winograd_method) = {.cycles = cycles, .run = run};
