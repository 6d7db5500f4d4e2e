/* Convolutions with one channel in each group, with vectors along the groups. */
#include "ops/kernels/convolution/stage.h"

#include <math.h>

enum {
    GROUPS_AT_ONCE = 256,
    STAGED_FLOATS = 1 << 14, /* An eighth of a small L2. */
    SUMS = 8,                /* Enough to hide their latency. */
};

typedef struct {
    Boxes boxes;
    Stage stage;
    int64_t groups; /* At once, in whole vectors. */
    int64_t tap_count;
    int64_t *taps;
    int64_t *positions;
    int64_t *outputs;
    float *weights; /* [taps, groups] */
    float *column;  /* One vector for each of a box's outputs, for the weights' pass. */
} Plan;

/* sums[i] += the sum over steps of data[offsets[i] + steps[step]] * factors[step] */
typedef struct {
    const float *data;
    const int64_t *offsets;
    const int64_t *steps;
    int64_t step_count;
    const float *factors;
    int64_t factor_stride;
} Sums;

ALWAYS_INLINE void add_up(Vector *sums, const Sums *work, int count) {
    UNROLLED for (int index = 0; index < count; index++) {
        sums[index] = vector_of(0);
    }
    for (int64_t step = 0; step < work->step_count; step++) {
        Vector factor = vector_load(work->factors + step * work->factor_stride);
        const float *data = work->data + work->steps[step];
        UNROLLED for (int index = 0; index < count; index++) {
            sums[index] += factor * vector_load(data + work->offsets[index]);
        }
    }
}

/* Repeats a list's last offset, so that it can be read in whole rounds of sums. */
static void fill_up(int64_t *offsets, int64_t count) {
    for (int index = 0; index < SUMS; index++) {
        offsets[count + index] = offsets[count - 1];
    }
}

ALWAYS_INLINE void store_sums(float *output, const int64_t *offsets, const Vector *sums, int64_t stride,
                              int64_t lanes) {
    UNROLLED for (int index = 0; index < SUMS; index++) {
        store_lanes(output + offsets[index], stride, lanes, sums[index]);
    }
}

static void box_outputs(const Convolution *block, const Plan *plan, int64_t positions, Lookahead *lookahead) {
    const int64_t groups = block->output.shape.dims[CHANNEL_AXIS];
    const int64_t stride = block->output.strides[CHANNEL_AXIS];
    Sums work = {.steps = plan->taps, .step_count = plan->tap_count, .factor_stride = plan->groups};
    fill_up(plan->positions, positions);
    fill_up(plan->outputs, positions);
    for (int64_t first = 0; first < positions; first += SUMS) {
        work.offsets = plan->positions + first;
        for (int64_t group = 0; group < groups; group += LANES) {
            work.data = plan->stage.data + group;
            work.factors = plan->weights + group;
            lookahead_step(lookahead);
            Vector sums[SUMS];
            add_up(sums, &work, SUMS);
            float *output = (float *)block->output.data + group * stride;
            if (stride == 1 && groups - group >= LANES) {
                store_sums(output, plan->outputs + first, sums, 1, LANES);
            } else {
                store_sums(output, plan->outputs + first, sums, stride, groups - group);
            }
        }
    }
}

/* With one more sum than the outputs' pass, which takes the commonest window in one go. */
static void box_weights(const Convolution *block, const Plan *plan, int64_t positions, Lookahead *lookahead) {
    const int64_t groups = block->output.shape.dims[CHANNEL_AXIS];
    const int64_t stride = block->output.strides[CHANNEL_AXIS];
    for (int64_t group = 0; group < groups; group += LANES) {
        const float *output = (const float *)block->output.data + group * stride;
        for (int64_t position = 0; position < positions; position++) {
            if (position % SUMS == 0) {
                lookahead_step(lookahead);
            }
            vector_store(plan->column + position * LANES,
                         load_lanes(output + plan->outputs[position], stride, groups - group));
        }
        Sums work = {.data = plan->stage.data + group,
                     .steps = plan->positions,
                     .step_count = positions,
                     .factors = plan->column,
                     .factor_stride = LANES};
        for (int64_t first = 0; first < plan->tap_count; first += SUMS + 1) {
            Vector sums[SUMS + 1];
            work.offsets = plan->taps + first;
            add_up(sums, &work, SUMS + 1);
            UNROLLED for (int index = 0; index <= SUMS; index++) {
                if (first + index < plan->tap_count) {
                    float *total = plan->weights + (first + index) * plan->groups + group;
                    vector_store(total, vector_load(total) + sums[index]);
                }
            }
        }
    }
}

static void exchange_weights(const Convolution *some, const void *context) {
    const Plan *plan = context;
    bool wanted = some->wanted == PART_WEIGHTS;
    for (int64_t tap = 0; tap < plan->tap_count; tap++) {
        Matrix own = {plan->weights + tap * plan->groups, 0, 1};
        Matrix given = {tap_weights(some, tap).data, 0, some->weights.strides[WEIGHT_GROUP_AXIS]};
        VARIANT(gemm_copy)
        (wanted ? given : own, wanted ? own : given, 1, some->weights.shape.dims[WEIGHT_GROUP_AXIS]);
    }
}

static void run_box(const BoxWalk *walk, const void *context) {
    const Plan *plan = context;
    const Convolution *block = &walk->block;
    VARIANT(stage_fill)(&plan->stage, block);
    list_output_offsets(plan->outputs, block);
    int64_t positions = VARIANT(stage_positions)(&plan->stage, block, plan->positions);
    Lookahead lookahead =
        look_ahead(&walk->next, &walk->next, ceil_divide(positions, SUMS) * plan->groups / LANES);
    (block->wanted == PART_OUTPUT ? box_outputs : box_weights)(block, plan, positions, &lookahead);
}

/* One filter of some groups, which take the place of the channels. */
static void run_groups(Convolution some, const Plan *plan) {
    some.input = with_axes_exchanged(&some.input, GROUP_AXIS, CHANNEL_AXIS);
    some.output = with_axes_exchanged(&some.output, GROUP_AXIS, CHANNEL_AXIS);
    memset(plan->weights, 0, plan->tap_count * plan->groups * sizeof(float));
    boxes_run(&some, &plan->boxes, (BoxSteps){exchange_weights, run_box}, plan);
}

static Plan make_plan(const Convolution *problem, Scratch *scratch) {
    int64_t groups = loop_extent(problem, LOOP_GROUPS);
    int64_t most = smaller(GROUPS_AT_ONCE, STAGED_FLOATS / tap_count(problem));
    Plan plan = {.groups = round_up(even_part(groups, most), groups > LANES ? LINE_FLOATS : LANES),
                 .tap_count = tap_count(problem)};
    /* Boxes at least as high as two windows keep the halo's share small. */
    int64_t rows = smaller(2 * problem->geometry.slides[HEIGHT].taps, loop_extent(problem, LOOP_HEIGHT));
    rows = even_part(loop_extent(problem, LOOP_HEIGHT), rows);
    plan.boxes =
        boxes_choose(problem, STAGED_FLOATS / (plan.groups * staged_per_output(problem) * rows), rows, 1);
    int64_t positions = shape_count(&plan.boxes.box);
    plan.stage = VARIANT(stage_take)(problem, &plan.boxes.box, plan.groups, STAGE_CHANNELS_LAST, scratch);
    plan.taps = SCRATCH_ARRAY(scratch, int64_t, plan.tap_count + SUMS);
    plan.positions = SCRATCH_ARRAY(scratch, int64_t, positions + SUMS);
    plan.outputs = SCRATCH_ARRAY(scratch, int64_t, positions + SUMS);
    plan.weights = SCRATCH_ARRAY(scratch, float, plan.tap_count *plan.groups);
    plan.column = SCRATCH_ARRAY(scratch, float, positions *LANES);
    return plan;
}

static void run(const Convolution *problem, Scratch *scratch) {
    const Plan plan = make_plan(problem, scratch);
    if (!scratch->memory) {
        return;
    }
    if (loop_extent(problem, LOOP_GROUPS) % LANES != 0) { /* The spare lanes are computed too. */
        memset(plan.stage.data, 0, plan.stage.floats * sizeof(float));
    }
    fill_up(plan.taps, VARIANT(stage_taps)(&plan.stage, problem, 1, plan.taps));
    for (int64_t group = 0; group < loop_extent(problem, LOOP_GROUPS); group += plan.groups) {
        for (int64_t filter = 0; filter < loop_extent(problem, LOOP_FILTERS); filter++) {
            Convolution some = *problem;
            loop_narrow(&some, LOOP_GROUPS, group, plan.groups);
            loop_narrow(&some, LOOP_FILTERS, filter, 1);
            run_groups(some, &plan);
        }
    }
}

static double cycles(const Convolution *problem) {
    if (loop_extent(problem, LOOP_CHANNELS) != 1) {
        return INFINITY;
    }
    int64_t groups = loop_extent(problem, LOOP_GROUPS);
    double copies = (double)staged_per_output(problem) * copy_cycles(groups >= LANES) +
                    copy_cycles(groups >= LANES && problem->output.strides[GROUP_AXIS] == 1);
    double sums = 0.65 * (double)tap_count(problem) + 2; /* Every product needs a load of its own. */
    return (double)position_count(problem) * (double)loop_extent(problem, LOOP_FILTERS) *
           ((double)ceil_divide(groups, LANES) * sums + (double)groups * copies);
}

const Method VARIANT(depthwise_method) = {.cycles = cycles, .run = run, .across_groups = true};
