/* Any convolution as a matrix product with vectors along the filters. The matrix of positions by taps and
 * channels is never built: its elements are read from a stage, through a list of offsets for each side. */
#include "ops/kernels/convolution/stage.h"

enum {
    CHUNK_DEPTH = 320,       /* Taps times channels in one product, so that a panel of weights fits L1. */
    STAGED_FLOATS = 1 << 15, /* A quarter of a small L2. */
    FEWEST_POSITIONS = 48,   /* In a box: enough to repay fetching the weights. */
    MOST_POSITIONS = 288,
    TILE_OVERHEAD = 8, /* Starting and storing a tile costs as much as so many steps of the depth. */
};

/* Element (row, step) of the left matrix is left[left_rows[row] + left_steps[step]]. */
typedef struct {
    const float *left;
    const int64_t *left_rows;
    const int64_t *left_steps;
    const float *panels;
    int64_t panel_stride;
    int64_t step_stride; /* Between the rows of a panel. */
    float *result;
    const int64_t *result_rows;
    int64_t result_stride; /* Between columns. */
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool accumulate;
} Product;

typedef struct {
    Boxes boxes;
    Stage stage;
    int64_t chunk;   /* Channels that are staged at once. */
    int64_t filters; /* Rounded up to whole panels. */
    int64_t *positions;
    int64_t *taps;
    int64_t *result_rows;
    float *weights; /* For each chunk, a matrix of its taps and channels by filters. */
    float *outputs; /* A box of them, in panels, for the weights' pass. */
} Plan;

static __attribute__((noinline)) void store_partly(const Product *product, const Tile *tile, int64_t row,
                                                   int64_t column) {
    for (int64_t index = 0; index < smaller(product->rows - row, TILE_ROWS); index++) {
        for (int64_t done = 0; done < smaller(product->columns - column, TILE_COLUMNS); done += LANES) {
            int64_t stride = product->result_stride;
            int64_t count = product->columns - column - done;
            float *to = product->result + product->result_rows[row + index] + (column + done) * stride;
            Vector sum = tile->sums[index][done / LANES];
            store_lanes(to, stride, count, product->accumulate ? sum + load_lanes(to, stride, count) : sum);
        }
    }
}

ALWAYS_INLINE void multiply_tile(const Product *product, int64_t row, int64_t column, int vectors) {
    const float *lefts[TILE_ROWS];
    UNROLLED for (int index = 0; index < TILE_ROWS; index++) {
        lefts[index] = product->left + product->left_rows[smaller(row + index, product->rows - 1)];
    }
    const float *right = product->panels + column / TILE_COLUMNS * product->panel_stride;
    const int64_t *end = product->left_steps + product->depth;
    Tile tile = {0};
    for (const int64_t *step = product->left_steps; step < end; step++, right += product->step_stride) {
        UNROLLED for (int index = 0; index < TILE_ROWS; index++) {
            Vector factor = vector_of(lefts[index][*step]);
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile.sums[index][vector] += factor * vector_load(right + vector * LANES);
            }
        }
    }
    if (product->result_stride != 1 || row + TILE_ROWS > product->rows ||
        column + vectors * LANES > product->columns) {
        Tile spilled;
        tile_store(&tile, TILE_ROWS, vectors, (Matrix){(float *)spilled.sums, TILE_COLUMNS, 1});
        store_partly(product, &spilled, row, column);
        return;
    }
    UNROLLED for (int index = 0; index < TILE_ROWS; index++) {
        float *to = product->result + product->result_rows[row + index] + column;
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            Vector sum = tile.sums[index][vector];
            vector_store(to + vector * LANES,
                         product->accumulate ? sum + vector_load(to + vector * LANES) : sum);
        }
    }
}

static __attribute__((noinline)) void multiply(Product product, Lookahead *lookahead) {
    for (int64_t column = 0; column < product.columns; column += TILE_COLUMNS) {
        int64_t vectors = ceil_divide(product.columns - column, LANES);
        for (int64_t row = 0; row < product.rows; row += TILE_ROWS) {
            lookahead_step(lookahead);
            if (vectors > TILE_VECTORS / 2) {
                multiply_tile(&product, row, column, TILE_VECTORS);
            } else if (vectors > 1) {
                multiply_tile(&product, row, column, TILE_VECTORS / 2);
            } else {
                multiply_tile(&product, row, column, 1);
            }
        }
    }
}

static Plan make_plan(const Convolution *problem, Scratch *scratch) {
    int64_t taps = tap_count(problem);
    int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    int64_t lines = even_part(ceil_divide(channels, LINE_FLOATS), CHUNK_DEPTH / LINE_FLOATS / taps);
    Plan plan = {.chunk = smaller(channels, lines * LINE_FLOATS),
                 .filters = round_up(loop_extent(problem, LOOP_FILTERS), TILE_COLUMNS)};
    int64_t wanted = STAGED_FLOATS / (plan.chunk * staged_per_output(problem));
    plan.boxes = boxes_choose(problem, clamp(wanted, FEWEST_POSITIONS, MOST_POSITIONS), 1, 1);
    int64_t positions = shape_count(&plan.boxes.box);
    StageOrder order =
        columns_adjoin(&problem->input) && (channels < LANES || !channels_adjoin(&problem->input))
            ? STAGE_PLANAR
            : STAGE_CHANNELS_LAST;
    plan.stage = VARIANT(stage_take)(problem, &plan.boxes.box, plan.chunk, order, scratch);
    plan.positions = SCRATCH_ARRAY(scratch, int64_t, positions);
    plan.taps = SCRATCH_ARRAY(scratch, int64_t, taps * plan.chunk);
    plan.result_rows = SCRATCH_ARRAY(scratch, int64_t, larger(positions, taps * plan.chunk));
    plan.weights = SCRATCH_ARRAY(scratch, float, taps *channels *plan.filters);
    plan.outputs =
        SCRATCH_ARRAY(scratch, float, problem->wanted == PART_WEIGHTS ? positions * plan.filters : 0);
    return plan;
}

/* Into the plan for the output's pass, and out of it for the weights'. */
static void exchange_weights(const Convolution *problem, const void *context) {
    const Plan *plan = context;
    int64_t taps = tap_count(problem);
    int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    int64_t filters = loop_extent(problem, LOOP_FILTERS);
    for (int64_t first = 0; first < channels; first += plan->chunk) {
        int64_t count = smaller(plan->chunk, channels - first);
        float *packed = plan->weights + first * taps * plan->filters;
        for (int64_t tap = 0; tap < taps; tap++) {
            Matrix weights = matrix_from(tap_weights(problem, tap), first, 0);
            if (problem->wanted == PART_OUTPUT) {
                VARIANT(gemm_pack)
                (packed + tap * count * TILE_COLUMNS, taps * count * TILE_COLUMNS, weights, count, filters);
            } else {
                Matrix sums = {packed + tap * count * plan->filters, plan->filters, 1};
                VARIANT(gemm_copy)(weights, sums, count, filters);
            }
        }
    }
}

/* Whether the box's outputs are, as they lie, a matrix of whole panels that is narrow enough for L1. */
static bool outputs_are_panels(const Convolution *block, const Plan *plan, int64_t positions) {
    int64_t stride = block->output.strides[SPACE_AXIS + WIDTH];
    bool panels = channels_adjoin(&block->output) && loop_extent(block, LOOP_FILTERS) == plan->filters &&
                  stride <= 4 * LINE_FLOATS;
    for (int64_t position = 0; panels && position < positions; position += loop_extent(block, LOOP_WIDTH)) {
        panels = plan->result_rows[position] == position * stride;
    }
    return panels;
}

static void pack_outputs(const Convolution *block, const Plan *plan, int64_t positions) {
    const Tensor *output = &block->output;
    int64_t width = loop_extent(block, LOOP_WIDTH);
    for (int64_t position = 0; position < positions; position += width) {
        Matrix row = {(float *)output->data + plan->result_rows[position],
                      output->strides[SPACE_AXIS + WIDTH], output->strides[CHANNEL_AXIS]};
        VARIANT(gemm_pack)
        (plan->outputs + position * TILE_COLUMNS, positions * TILE_COLUMNS, row, width,
         output->shape.dims[CHANNEL_AXIS]);
    }
}

/* All of a box's products but what depends on the chunk: the taps, and the weights. */
static Product box_product(const Convolution *block, const Plan *plan) {
    int64_t positions = VARIANT(stage_positions)(&plan->stage, block, plan->positions);
    list_output_offsets(plan->result_rows, block);
    Product product = {.left = plan->stage.data,
                       .step_stride = TILE_COLUMNS,
                       .result_rows = plan->result_rows,
                       .columns = loop_extent(block, LOOP_FILTERS)};
    if (block->wanted == PART_OUTPUT) {
        product.left_rows = plan->positions;
        product.left_steps = plan->taps;
        product.result = block->output.data;
        product.result_stride = block->output.strides[CHANNEL_AXIS];
        product.rows = positions;
        return product;
    }
    if (outputs_are_panels(block, plan, positions)) {
        product.panels = block->output.data;
        product.panel_stride = TILE_COLUMNS;
        product.step_stride = block->output.strides[SPACE_AXIS + WIDTH];
    } else {
        pack_outputs(block, plan, positions);
        product.panels = plan->outputs;
        product.panel_stride = positions * TILE_COLUMNS;
    }
    product.left_rows = plan->taps;
    product.left_steps = plan->positions;
    product.result_stride = 1;
    product.rows = list_offsets(plan->result_rows, &SHAPE(tap_count(block) * plan->chunk), &plan->filters);
    product.columns = round_up(product.columns, LANES);
    product.depth = positions;
    return product;
}

static void run_box(const BoxWalk *walk, const void *context) {
    const Plan *plan = context;
    const Convolution *block = &walk->block;
    const int64_t channels = loop_extent(block, LOOP_CHANNELS);
    Product product = box_product(block, plan);
    int64_t tiles = ceil_divide(product.rows, TILE_ROWS) * plan->filters / TILE_COLUMNS;
    Lookahead lookahead = look_ahead(&walk->next, &walk->next, ceil_divide(channels, plan->chunk) * tiles);
    for (int64_t first = 0; first < channels; first += plan->chunk) {
        Convolution chunk = *block;
        loop_narrow(&chunk, LOOP_CHANNELS, first, plan->chunk);
        VARIANT(stage_fill)(&plan->stage, &chunk);
        int64_t taps =
            VARIANT(stage_taps)(&plan->stage, &chunk, loop_extent(&chunk, LOOP_CHANNELS), plan->taps);
        float *weights = plan->weights + first * tap_count(block) * plan->filters;
        if (block->wanted == PART_OUTPUT) {
            product.panels = weights;
            product.panel_stride = taps * TILE_COLUMNS;
            product.depth = taps;
            product.accumulate = first > 0;
        } else {
            product.result = weights;
            product.rows = taps;
            product.accumulate = !walk->first;
        }
        multiply(product, &lookahead);
    }
}

static void run(const Convolution *problem, Scratch *scratch) {
    const Plan plan = make_plan(problem, scratch);
    if (!scratch->memory) {
        return;
    }
    boxes_run(problem, &plan.boxes, (BoxSteps){exchange_weights, run_box}, &plan);
}

static double cycles(const Convolution *problem) {
    int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    int64_t filters = loop_extent(problem, LOOP_FILTERS);
    double depth = (double)(channels * tap_count(problem));
    /* One vector of filters has too few sums to hide their latency. */
    double vectors = filters <= LANES ? 1.5 : (double)ceil_divide(filters, LANES);
    double copies = (double)(channels * staged_per_output(problem)) * copy_cycles(true) +
                    (double)filters * copy_cycles(channels_adjoin(&problem->output) && filters >= LANES);
    return (double)position_count(problem) * ((depth + TILE_OVERHEAD) * vectors * 0.53 + copies) +
           depth * (double)filters * copy_cycles(false);
}

const Method VARIANT(direct_method) = {.cycles = cycles, .run = run};
