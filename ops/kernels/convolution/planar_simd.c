/* Convolutions with few channels and filters, with vectors along the rows.
 *
 * Rows are whole vectors, so Winograd's method is cheap along the height, and where it applies, a band of
 * rows is computed at eight points. Elsewhere a band is one row, at one point that transforms nothing. Either
 * way an output is a sum of "terms": the channels by the taps that are left. */
#include "ops/kernels/convolution/stage.h"
#include "ops/kernels/convolution/transforms.h"

#include <math.h>

enum {
    FILTERS = 4, /* A register tile is so many filters by three vectors of a row, or by three terms. */
    ACROSS = 3,
    MOST_TERMS = 1024,       /* Beyond this, a band's rows outgrow L2. */
    STAGED_FLOATS = 1 << 13, /* The outputs, which may be several times as many, share L2 with them. */
    WIDEST_BOX = 256,
};

typedef struct {
    Vector sums[FILTERS][ACROSS];
} RowTile;

typedef struct {
    int points;
    int rows;      /* Of a band's outputs. */
    int64_t terms; /* Rounded up to whole tiles, like the filters, in `term_room`. */
    int64_t term_room;
    int64_t filters;
    Boxes boxes;
    Stage stage;
    int64_t *offsets;   /* Of each term, in the inputs at a point. */
    int64_t row_stride; /* In `inputs` and `outputs`. */
    int64_t input_rows; /* At a point: the taps in depth by the channels. */
    float *inputs;      /* A band's, at each point. */
    float *outputs;     /* [points, filters, row], for the weights' pass. */
    float *weights; /* [points, terms, filters]. In the weights' pass, each is a vector of partial sums. */
} Plan;

/* A band of the output. */
typedef struct {
    const Tensor *tensor;
    float *data;
    int64_t rows;
    const float *inputs;
    int64_t point_stride; /* In `inputs`. */
} Band;

static bool transforms(const Convolution *problem) {
    const Slide *height = &problem->geometry.slides[HEIGHT];
    return (height->taps == 3 || height->taps == 5) && height->stride == 1 && height->dilation == 1 &&
           height->outputs >= MOST_POINTS - height->taps &&
           loop_extent(problem, LOOP_CHANNELS) * loop_extent(problem, LOOP_FILTERS) >= FILTERS;
}

static int64_t term_count(const Convolution *problem) {
    int64_t all = loop_extent(problem, LOOP_CHANNELS) * tap_count(problem);
    return transforms(problem) ? all / problem->geometry.slides[HEIGHT].taps : all;
}

ALWAYS_INLINE void multiply_strip(RowTile *to, const Plan *plan, const float *inputs, const float *weights,
                                  int vectors) {
    RowTile tile = {0};
    for (int64_t term = 0; term < plan->terms; term++, weights += plan->filters) {
        const float *row = inputs + plan->offsets[term];
        Vector loaded[ACROSS];
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            loaded[vector] = vector_load(row + vector * LANES);
        }
        UNROLLED for (int filter = 0; filter < FILTERS; filter++) {
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile.sums[filter][vector] += weights[filter] * loaded[vector];
            }
        }
    }
    UNROLLED for (int index = 0; index < FILTERS * vectors; index++) {
        to->sums[index / vectors][index % vectors] = tile.sums[index / vectors][index % vectors];
    }
}

/* With `whole`, every row of the band exists, and the strip's vectors are complete and adjoin. */
ALWAYS_INLINE void store_strip(const Band *band, const RowTile *tiles, int64_t filter, Interval columns,
                               int rows, bool whole) {
    const int64_t *strides = band->tensor->strides;
    const int64_t step = whole ? 1 : strides[SPACE_AXIS + WIDTH];
    const int64_t row_stride = strides[SPACE_AXIS + HEIGHT];
    const int64_t width = columns.end - columns.start;
    const int64_t filters = smaller(band->tensor->shape.dims[CHANNEL_AXIS] - filter, FILTERS);
    const int64_t present = whole ? rows : smaller(band->rows, rows);
    const int points = rows > 1 ? MOST_POINTS : 1;
    for (int64_t index = 0; index < filters; index++) {
        float *to = band->data + (filter + index) * strides[CHANNEL_AXIS] + columns.start * step;
        for (int64_t vector = 0; vector * LANES < width; vector++) {
            Vector at_points[MOST_POINTS];
            Vector outputs[MOST_POINTS];
            UNROLLED for (int point = 0; point < points; point++) {
                at_points[point] = tiles[point].sums[index][vector];
            }
            outputs[0] = at_points[0];
            if (rows > 1) {
                collect(outputs, at_points, MOST_POINTS, rows);
            }
            UNROLLED for (int row = 0; row < rows; row++) {
                if (row < present) {
                    store_lanes(to + row * row_stride + vector * LANES * step, step,
                                whole ? LANES : width - vector * LANES, outputs[row]);
                }
            }
        }
    }
}

ALWAYS_INLINE void finish_strip(const Band *band, const RowTile *tiles, int64_t filter, Interval columns,
                                int rows) {
    if (columns_adjoin(band->tensor) && band->rows >= rows && (columns.end - columns.start) % LANES == 0) {
        store_strip(band, tiles, filter, columns, rows, true);
    } else {
        store_strip(band, tiles, filter, columns, rows, false);
    }
}

/* The strip after one that ends here. The last ones share their vectors evenly, since a single one cannot
 * hide the latency of its sums, and they step back rather than end in part of a vector. */
static Interval next_strip(int64_t end, int64_t width) {
    int64_t left = ceil_divide(width - end, LANES);
    if (left > ACROSS) {
        return (Interval){end, end + (left == ACROSS + 1 ? left / 2 : ACROSS) * LANES};
    }
    return (Interval){larger(width - left * LANES, 0), width};
}

static void band_outputs(const Plan *plan, const Band *band, Lookahead *lookahead) {
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    for (int64_t filter = 0; filter < plan->filters; filter += FILTERS) {
        for (Interval strip = {0, 0}; strip.end < width;) {
            strip = next_strip(strip.end, width);
            RowTile tiles[MOST_POINTS];
            for (int point = 0; point < plan->points; point++) {
                const float *inputs = band->inputs + point * band->point_stride + strip.start;
                const float *weights = plan->weights + point * plan->term_room * plan->filters + filter;
                lookahead_step(lookahead);
                if (strip.end - strip.start > 2 * LANES) {
                    multiply_strip(&tiles[point], plan, inputs, weights, 3);
                } else if (strip.end - strip.start > LANES) {
                    multiply_strip(&tiles[point], plan, inputs, weights, 2);
                } else {
                    multiply_strip(&tiles[point], plan, inputs, weights, 1);
                }
            }
            plan->rows == 1   ? finish_strip(band, tiles, filter, strip, 1)
            : plan->rows == 4 ? finish_strip(band, tiles, filter, strip, 4)
                              : finish_strip(band, tiles, filter, strip, 6);
        }
    }
}

/* A column of `present` vectors of outputs, of `count` lanes each, goes to the points. */
ALWAYS_INLINE void evaluate_column(float *to, int64_t point_stride, Matrix from, int64_t present,
                                   int64_t count, int rows) {
    Vector outputs[MOST_POINTS];
    Vector at_points[MOST_POINTS];
    const int points = rows > 1 ? MOST_POINTS : 1;
    UNROLLED for (int row = 0; row < rows; row++) {
        outputs[row] = row < present ? load_lanes(matrix_from(from, row, 0).data, from.column_stride, count)
                                     : vector_of(0);
    }
    at_points[0] = outputs[0];
    if (rows > 1) {
        evaluate(at_points, outputs, MOST_POINTS, rows);
    }
    UNROLLED for (int point = 0; point < points; point++) {
        vector_store(to + point * point_stride, at_points[point]);
    }
}

/* Takes one tile's filters of the band to the points. */
ALWAYS_INLINE void load_outputs(const Plan *plan, const Band *band, int64_t first, int rows) {
    const int64_t *strides = band->tensor->strides;
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    const int64_t point_stride = FILTERS * plan->row_stride;
    for (int64_t filter = first; filter < first + FILTERS; filter++) {
        const int64_t present = filter < band->tensor->shape.dims[CHANNEL_AXIS] ? band->rows : 0;
        const Matrix from = {band->data + (present ? filter * strides[CHANNEL_AXIS] : 0),
                             strides[SPACE_AXIS + HEIGHT], strides[SPACE_AXIS + WIDTH]};
        float *to = plan->outputs + (filter - first) * plan->row_stride;
        const int64_t whole = present >= rows && from.column_stride == 1 ? width / LANES * LANES : 0;
        for (int64_t column = 0; column < whole; column += LANES) {
            evaluate_column(to + column, point_stride, (Matrix){from.data + column, from.row_stride, 1}, rows,
                            LANES, rows);
        }
        for (int64_t column = whole; column < width; column += LANES) {
            evaluate_column(to + column, point_stride, matrix_from(from, 0, column), present, width - column,
                            rows);
        }
    }
}

ALWAYS_INLINE void add_dots(const Plan *plan, const float *inputs, const int64_t *offsets,
                            const float *outputs, int64_t width, float *sums) {
    RowTile tile = {0};
    for (int64_t column = 0; column < width; column += LANES) {
        Vector loaded[ACROSS];
        UNROLLED for (int term = 0; term < ACROSS; term++) {
            loaded[term] = vector_load(inputs + offsets[term] + column);
        }
        UNROLLED for (int filter = 0; filter < FILTERS; filter++) {
            Vector output = load_once(outputs + filter * plan->row_stride + column);
            UNROLLED for (int term = 0; term < ACROSS; term++) {
                tile.sums[filter][term] += output * loaded[term];
            }
        }
    }
    const int64_t term_stride = plan->filters * LANES;
    UNROLLED for (int index = 0; index < FILTERS * ACROSS; index++) {
        float *sum = sums + index / FILTERS * term_stride + index % FILTERS * LANES;
        vector_store(sum, vector_load(sum) + tile.sums[index % FILTERS][index / FILTERS]);
    }
}

static void band_weights(const Plan *plan, const Band *band, Lookahead *lookahead) {
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    for (int64_t filter = 0; filter < plan->filters; filter += FILTERS) {
        plan->rows == 1   ? load_outputs(plan, band, filter, 1)
        : plan->rows == 4 ? load_outputs(plan, band, filter, 4)
                          : load_outputs(plan, band, filter, 6);
        for (int point = 0; point < plan->points; point++) {
            for (int64_t term = 0; term < plan->terms; term += ACROSS) {
                lookahead_step(lookahead);
                add_dots(plan, band->inputs + point * band->point_stride, plan->offsets + term,
                         plan->outputs + point * FILTERS * plan->row_stride, width,
                         plan->weights + ((point * plan->term_room + term) * plan->filters + filter) * LANES);
            }
        }
    }
}

static void transform_band(const Plan *plan, const Convolution *block, const float *staged) {
    const int64_t channels = block->input.shape.dims[CHANNEL_AXIS];
    const int64_t length = plan->stage.axes[HEIGHT].stride;
    const int64_t point_stride = plan->input_rows * plan->row_stride;
    for (int64_t row = 0; row < plan->input_rows; row++) {
        const float *from = staged + row / channels * plan->stage.tap_strides[DEPTH] +
                            row % channels * plan->stage.channel_stride;
        float *to = plan->inputs + row * plan->row_stride;
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t column = smaller(next, length - LANES);
            Vector inputs[MOST_POINTS];
            Vector at_points[MOST_POINTS];
            UNROLLED for (int point = 0; point < MOST_POINTS; point++) {
                inputs[point] = vector_load(from + point * length + column);
            }
            transform_inputs(at_points, inputs, MOST_POINTS);
            UNROLLED for (int point = 0; point < MOST_POINTS; point++) {
                vector_store(to + point * point_stride + column, at_points[point]);
            }
        }
    }
}

static void run_box(const BoxWalk *walk, const Plan *plan) {
    const Convolution *block = &walk->block;
    VARIANT(stage_fill)(&plan->stage, block);
    const Tensor *output = &block->output;
    const int64_t height = output->shape.dims[SPACE_AXIS + HEIGHT];
    const int64_t *strides = plan->stage.position_strides;
    const Shape bands = SHAPE(output->shape.dims[SAMPLE_AXIS], output->shape.dims[SPACE_AXIS + DEPTH],
                              ceil_divide(height, plan->rows));
    int64_t across =
        block->wanted == PART_OUTPUT ? ceil_divide(loop_extent(block, LOOP_WIDTH), LANES) : plan->terms;
    Lookahead lookahead = look_ahead(&walk->next, &walk->next,
                                     shape_count(&bands) * plan->filters / FILTERS * plan->points *
                                         ceil_divide(across, ACROSS));
    int64_t place[MAX_RANK] = {0};
    do {
        int64_t row = place[2] * plan->rows;
        Band band = {.tensor = output,
                     .data = tensor_at(output, (int64_t[]){place[0], 0, 0, place[1], row, 0}),
                     .rows = height - row,
                     .inputs =
                         plan->stage.data + place[0] * strides[0] + place[1] * strides[1] + row * strides[2]};
        if (plan->points > 1) {
            transform_band(plan, block, band.inputs);
            band.inputs = plan->inputs;
            band.point_stride = plan->input_rows * plan->row_stride;
        }
        (block->wanted == PART_OUTPUT ? band_outputs : band_weights)(plan, &band, &lookahead);
    } while (shape_next(&bands, place));
}

/* The weights of a term, for up to a vector of filters. With points, there is a column of taps for each. */
static void exchange_term(const Convolution *problem, const Plan *plan, int64_t term, int64_t filter) {
    const Slide *slides = problem->geometry.slides;
    const int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    const int taps = plan->points + 1 - plan->rows;
    const int64_t count = smaller(loop_extent(problem, LOOP_FILTERS) - filter, LANES);
    const int64_t tap = term / channels;
    const Matrix top = matrix_from(
        tap_weights(problem, tap / slides[WIDTH].taps * taps * slides[WIDTH].taps + tap % slides[WIDTH].taps),
        term % channels, filter);
    const int64_t tap_stride = problem->weights.strides[SPACE_AXIS + HEIGHT];
    Vector column[MOST_POINTS] = {0};
    Vector at_points[MOST_POINTS] = {0};
    if (problem->wanted == PART_OUTPUT) {
        for (int row = 0; row < taps; row++) {
            column[row] = load_lanes(top.data + row * tap_stride, top.column_stride, count);
        }
        at_points[0] = column[0];
        if (plan->points > 1) {
            evaluate(at_points, column, MOST_POINTS, taps);
        }
    }
    for (int point = 0; point < plan->points; point++) {
        int64_t index = (point * plan->term_room + term) * plan->filters + filter;
        float scale = point_scale(plan->points, point);
        for (int64_t lane = 0; lane < count; lane++) {
            if (problem->wanted == PART_OUTPUT) {
                plan->weights[index + lane] = scale * at_points[point][lane];
            } else {
                at_points[point][lane] =
                    scale * vector_sum(vector_load(plan->weights + (index + lane) * LANES));
            }
        }
    }
    if (problem->wanted == PART_WEIGHTS) {
        column[0] = at_points[0];
        if (plan->points > 1) {
            collect(column, at_points, MOST_POINTS, taps);
        }
        for (int row = 0; row < taps; row++) {
            store_lanes(top.data + row * tap_stride, top.column_stride, count, column[row]);
        }
    }
}

static void exchange_weights(const Convolution *problem, const Plan *plan) {
    for (int64_t term = 0; term < plan->terms; term++) {
        for (int64_t filter = 0; filter < loop_extent(problem, LOOP_FILTERS); filter += LANES) {
            exchange_term(problem, plan, term, filter);
        }
    }
}

static int64_t weight_floats(const Convolution *problem, const Plan *plan) {
    return plan->points * plan->term_room * plan->filters * (problem->wanted == PART_WEIGHTS ? LANES : 1);
}

static Plan make_plan(const Convolution *problem, Scratch *scratch) {
    const Slide *slides = problem->geometry.slides;
    const int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    Plan plan = {.points = transforms(problem) ? MOST_POINTS : 1,
                 .rows = transforms(problem) ? MOST_POINTS + 1 - (int)slides[HEIGHT].taps : 1,
                 .terms = term_count(problem),
                 .term_room = round_up(term_count(problem), ACROSS),
                 .filters = round_up(loop_extent(problem, LOOP_FILTERS), FILTERS),
                 .input_rows = slides[DEPTH].taps * channels};
    int64_t positions = STAGED_FLOATS / (channels * staged_per_output(problem));
    plan.boxes = boxes_choose(problem, larger(positions / plan.rows, WIDEST_BOX), plan.rows, 1);
    Shape room = plan.boxes.box;
    room.dims[1 + WIDTH] = round_up(room.dims[1 + WIDTH], LANES);
    plan.stage = VARIANT(stage_take)(problem, &room, channels, STAGE_ROWS, scratch);
    plan.row_stride = unaliased(plan.stage.axes[HEIGHT].stride);
    plan.offsets = SCRATCH_ARRAY(scratch, int64_t, plan.term_room);
    plan.inputs = SCRATCH_ARRAY(scratch, float, plan.points *plan.input_rows *plan.row_stride);
    plan.outputs = SCRATCH_ARRAY(scratch, float, plan.points *FILTERS *plan.row_stride);
    plan.weights = SCRATCH_ARRAY(scratch, float, weight_floats(problem, &plan));
    return plan;
}

static void run(const Convolution *problem, Scratch *scratch) {
    const Plan plan = make_plan(problem, scratch);
    if (!scratch->memory) {
        return;
    }
    const Slide *slides = problem->geometry.slides;
    const int64_t channels = loop_extent(problem, LOOP_CHANNELS);
    memset(plan.offsets, 0, plan.term_room * sizeof(int64_t));
    memset(plan.weights, 0, weight_floats(problem, &plan) * sizeof(float));
    if (plan.points > 1) {
        list_offsets(plan.offsets, &SHAPE(slides[DEPTH].taps, slides[WIDTH].taps, channels),
                     (int64_t[]){channels * plan.row_stride, plan.stage.tap_strides[WIDTH], plan.row_stride});
    } else {
        VARIANT(stage_taps)(&plan.stage, problem, channels, plan.offsets);
    }
    if (problem->wanted == PART_OUTPUT) {
        exchange_weights(problem, &plan);
    }
    BoxWalk walk;
    for (box_start(&walk, problem, &plan.boxes); walk.more; box_next(&walk)) {
        run_box(&walk, &plan);
    }
    if (problem->wanted == PART_WEIGHTS) {
        exchange_weights(problem, &plan);
    }
}

static double cycles(const Convolution *problem) {
    if (term_count(problem) > MOST_TERMS) {
        return INFINITY;
    }
    const Slide *slides = problem->geometry.slides;
    const double points = transforms(problem) ? MOST_POINTS : 1;
    const double rows = transforms(problem) ? points + 1 - (double)slides[HEIGHT].taps : 1;
    const double channels = (double)loop_extent(problem, LOOP_CHANNELS);
    const double filters = (double)round_up(loop_extent(problem, LOOP_FILTERS), FILTERS);
    const double weights = points * (double)term_count(problem) * filters;
    const double positions = (double)position_count(problem);
    /* Each row pays about one more vector for its ends. */
    const double vectors = positions / rows / (double)slides[WIDTH].outputs *
                           (double)(ceil_divide(slides[WIDTH].outputs, LANES) + 1);
    const double copies =
        channels * (double)staged_per_output(problem) *
            copy_cycles(columns_adjoin(&problem->input) && slides[WIDTH].stride == 1) +
        (double)loop_extent(problem, LOOP_FILTERS) * copy_cycles(columns_adjoin(&problem->output));
    return vectors * (0.55 * weights + 2 * points * (filters + channels)) + positions * copies + 10 * weights;
}

const Method VARIANT(planar_method) = {.cycles = cycles, .run = run};
