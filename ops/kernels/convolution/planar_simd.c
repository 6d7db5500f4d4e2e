/* Planning the planar method, and preparing its inputs and weights. */
#include "ops/kernels/convolution/planar.h"

#include <math.h>

enum {
    MOST_TERMS = 1024,       /* Beyond this, a band's rows outgrow L2. */
    STAGED_FLOATS = 1 << 13, /* The outputs, which may be several times as many, share L2 with them. */
    WIDEST_BOX = 256,
};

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

/* The rows that a box reads, in the stage or in the input itself. */
typedef struct {
    const float *data;
    int64_t strides[3]; /* Between the samples, layers and rows of outputs. */
    int64_t tap_stride; /* In depth. */
    int64_t channel_stride;
    int64_t length;
} Rows;

/* Transforming copies the rows anyway, so they are staged only for padding or to make them adjoin. */
static Rows box_rows(const Convolution *block, const Plan *plan) {
    const Slide *slides = block->geometry.slides;
    const int64_t *strides = block->input.strides;
    int64_t corner[MAX_RANK] = {0};
    bool in_place = plan->points > 1 && columns_adjoin(&block->input) && slides[WIDTH].stride == 1 &&
                    slides[WIDTH].dilation == 1 && slides[WIDTH].outputs >= LANES &&
                    slides[HEIGHT].outputs % plan->rows == 0;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &slides[axis];
        corner[SPACE_AXIS + axis] = -slide->pad;
        in_place = in_place && slide->pad <= 0 &&
                   slide_input(slide, slide->outputs - 1, slide->taps - 1) < slide->inputs;
    }
    if (in_place) {
        return (Rows){.data = tensor_at(&block->input, corner),
                      .strides = {strides[SAMPLE_AXIS], slides[DEPTH].stride * strides[SPACE_AXIS + DEPTH],
                                  strides[SPACE_AXIS + HEIGHT]},
                      .tap_stride = slides[DEPTH].dilation * strides[SPACE_AXIS + DEPTH],
                      .channel_stride = strides[CHANNEL_AXIS],
                      .length = slides[WIDTH].outputs + slides[WIDTH].taps - 1};
    }
    const Stage *stage = &plan->stage;
    VARIANT(stage_fill)(stage, block);
    return (Rows){
        .data = stage->data,
        .strides = {stage->position_strides[0], stage->position_strides[1], stage->position_strides[2]},
        .tap_stride = stage->tap_strides[DEPTH],
        .channel_stride = stage->channel_stride,
        .length = stage->axes[HEIGHT].stride};
}

static void transform_band(const Plan *plan, const Rows *rows, const float *top, int64_t channels) {
    const int64_t length = rows->length;
    const int64_t stride = rows->strides[2];
    const int64_t point_stride = plan->input_rows * plan->row_stride;
    for (int64_t row = 0; row < plan->input_rows; row++) {
        const float *from = top + row / channels * rows->tap_stride + row % channels * rows->channel_stride;
        float *to = plan->inputs + row * plan->row_stride;
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t column = smaller(next, length - LANES);
            Vector inputs[MOST_POINTS];
            Vector at_points[MOST_POINTS];
            UNROLLED for (int point = 0; point < MOST_POINTS; point++) {
                inputs[point] = vector_load(from + point * stride + column);
            }
            transform_inputs(at_points, inputs, MOST_POINTS);
            UNROLLED for (int point = 0; point < MOST_POINTS; point++) {
                vector_store(to + point * point_stride + column, at_points[point]);
            }
        }
    }
}

static void run_box(const BoxWalk *walk, const void *context) {
    const Plan *plan = context;
    const Convolution *block = &walk->block;
    const Rows rows = box_rows(block, plan);
    const Tensor *output = &block->output;
    const int64_t height = output->shape.dims[SPACE_AXIS + HEIGHT];
    const int64_t *strides = rows.strides;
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
                     .inputs = rows.data + place[0] * strides[0] + place[1] * strides[1] + row * strides[2]};
        if (plan->points > 1) {
            transform_band(plan, &rows, band.inputs, loop_extent(block, LOOP_CHANNELS));
            band.inputs = plan->inputs;
            band.point_stride = plan->input_rows * plan->row_stride;
        }
        (block->wanted == PART_OUTPUT ? VARIANT(band_outputs) : VARIANT(band_weights))(plan, &band,
                                                                                       &lookahead);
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

static void exchange_weights(const Convolution *problem, const void *context) {
    const Plan *plan = context;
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
        /* The spare lanes of a row's last vector are multiplied too. */
        memset(plan.inputs, 0, plan.points * plan.input_rows * plan.row_stride * sizeof(float));
        list_offsets(plan.offsets, &SHAPE(slides[DEPTH].taps, slides[WIDTH].taps, channels),
                     (int64_t[]){channels * plan.row_stride, plan.stage.tap_strides[WIDTH], plan.row_stride});
    } else {
        VARIANT(stage_taps)(&plan.stage, problem, channels, plan.offsets);
    }
    boxes_run(problem, &plan.boxes, (BoxSteps){exchange_weights, run_box}, &plan);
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
