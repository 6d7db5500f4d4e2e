#include "ops/gradient.h"
#include "ops/kernels/convolution/fast.h"
#include "ops/kernels/convolution/method.h"
#include "tests/support/calls.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdlib.h>

/* The ranges that a random layer is drawn from. */
typedef struct {
    int64_t spatial[2];
    int64_t groups[2];
    int64_t channels[2];
    int64_t filters[2];
    int64_t height[2]; /* The depth is at most 3. */
    int64_t width[2];
    int64_t taps; /* Of height and width, with stride and dilation 1. With 0, all three are random. */
    int64_t most_samples;
    int64_t stride; /* If not 0, it replaces that 1. */
} Family;

typedef struct {
    Shape input;
    Shape weights;
    int64_t groups;
    Sliding sliding;
} Layer;

static const Family TINY = {{1, 3}, {1, 2}, {1, 2}, {1, 2}, {1, 4}, {1, 5}, 0, 2};

static int64_t draw(Dice *dice, const int64_t *range) {
    return dice_between(dice, range[0], range[1]);
}

static Layer random_layer(Dice *dice, const Family *family) {
    Layer layer = {.groups = draw(dice, family->groups)};
    int64_t channels = draw(dice, family->channels);
    int64_t filters = draw(dice, family->filters);
    if (family->channels[0] >= 8 && dice_chance(dice, 0.5)) {
        channels = round_up(channels, 8);
        filters = round_up(filters, 8);
    }
    layer.input = SHAPE(dice_between(dice, 1, family->most_samples), layer.groups * channels);
    layer.weights = SHAPE(layer.groups * filters, channels);
    int64_t spatial = draw(dice, family->spatial);
    for (int axis = 0; axis < spatial; axis++) {
        int64_t back = spatial - axis;
        int64_t extent = draw(dice, back == 1   ? family->width
                                    : back == 2 ? family->height
                                                : (int64_t[]){1, 3});
        bool regular = family->taps && back < 3;
        int64_t taps = regular ? family->taps : dice_between(dice, 1, back == 3 ? 2 : 4);
        int64_t stride = regular ? larger(family->stride, 1) : dice_between(dice, 1, 3);
        int64_t dilation = regular || dice_chance(dice, 0.6) ? 1 : dice_between(dice, 2, 4);
        layer.input.dims[layer.input.rank++] = extent;
        layer.weights.dims[layer.weights.rank++] = taps;
        layer.sliding.strides[axis] = stride;
        layer.sliding.dilations[axis] = dilation;
        layer.sliding.pads[axis] = dice_between(dice, extent > 2 ? -1 : 0, (taps - 1) * dilation);
        layer.sliding.extents[axis] = larger(extent / stride + dice_between(dice, -1, 1), 1);
        if (regular && taps <= stride && dice_chance(dice, 0.8)) {
            layer.sliding.pads[axis] = 0;
            layer.sliding.extents[axis] = larger(extent / stride, 1);
        }
    }
    return layer;
}

static Value *convolve(Graph *graph, Dice *dice, DType dtype, const Layer *layer) {
    Value *x = random_input(graph, dice, dtype, layer->input);
    Value *weights = random_input(graph, dice, dtype, layer->weights);
    return build_convolution(graph, x, weights, layer->groups, &layer->sliding);
}

/* The gradient of a random weighting of y, by one of the graph's variables. */
static Value *pull_back(Graph *graph, Dice *dice, Value *y, int variable) {
    Value *cotangent = random_input(graph, dice, y->dtype, y->shape);
    Value *input = graph->variables.items[variable];
    Value *gradient = NULL;
    build_gradients(
        graph,
        &(Differentiation){
            .output_count = 1, .outputs = &y, .cotangents = &cotangent, .input_count = 1, .inputs = &input},
        &gradient);
    return gradient;
}

static void check_elements(Graph *graph, Value *value, const double *elements) {
    Tensor got = reference_value(graph, value);
    Tensor expected = tensor_of(got.dtype, got.shape, elements);
    CHECK(tensor_distance(&got, &expected, 1) == 0);
}

TEST(windows, known_values) {
    Graph *graph = test_graph();
    Value *x = given_input(graph, tensor_of(DTYPE_F32, SHAPE(1, 2, 4), (double[]){1, 4, 4, 2, 5, NAN, 7, 8}));
    Value *row = build_slice(graph, x, 1, 0, 1, 1);
    Value *weights = given_input(graph, tensor_of(DTYPE_F32, SHAPE(1, 1, 2), (double[]){10, 1}));
    Sliding sliding = {.strides = {2}, .dilations = {1}, .pads = {1}, .extents = {3}};
    check_elements(graph, build_convolution(graph, row, weights, 1, &sliding), (double[]){1, 44, 20});
    check_elements(graph, build_sum_pool(graph, x, (int64_t[]){2}, &sliding), (double[]){1, 8, 2, 5, NAN, 8});
    Value *tap = NULL;
    check_elements(graph, build_max_pool(graph, x, (int64_t[]){2}, &sliding, &tap),
                   (double[]){1, 4, 2, 5, NAN, 8});
    check_elements(graph, tap, (double[]){1, 0, 0, 1, 0, 0});
    sliding.extents[0] = 6;
    check_elements(graph, build_transposed_convolution(graph, row, weights, 1, &sliding),
                   (double[]){1, 40, 4, 40, 4, 20});
}

TEST(windows, convolution_gradients_match_finite_differences) {
    Dice dice = {1};
    for (int trial = 0; trial < 24; trial++) {
        Graph *graph = test_graph();
        Layer layer = random_layer(&dice, &TINY);
        Value *y = convolve(graph, &dice, DTYPE_F64, &layer);
        Value *output = trial % 3 == 2 ? y : pull_back(graph, &dice, y, trial % 3);
        CHECK_THAT(gradient_error(graph, &dice, output) < 1e-6, "trial %d", trial);
    }
}

TEST(windows, pool_gradients_match_finite_differences) {
    Dice dice = {2};
    for (int trial = 0; trial < 24; trial++) {
        Graph *graph = test_graph();
        Layer layer = random_layer(&dice, &TINY);
        Value *x = random_input(graph, &dice, DTYPE_F64, layer.input);
        const int64_t *taps = &layer.weights.dims[2];
        Value *y = trial % 4 == 3 ? build_sum_pool(graph, x, taps, &layer.sliding)
                                  : build_max_pool(graph, x, taps, &layer.sliding, NULL);
        y = build_with_scalar(graph, MAP_MAXIMUM, y, -100); /* A window may lie wholly outside. */
        if (trial % 4 == 1 || trial % 4 == 2) {
            y = pull_back(graph, &dice, y, 0);
        }
        if (trial % 4 == 2) {
            y = pull_back(graph, &dice, y, 1);
        }
        CHECK_THAT(gradient_error(graph, &dice, y) < 1e-6, "trial %d", trial);
    }
}

/* Every method that applies, whether or not it is the cheapest. */
static void check_methods(const Call *call, const Call *whole, double tolerance) {
    Convolution problem = convolution_of_call(call);
    if (problem.wanted == PART_INPUT ||
        shape_count(&problem.input.shape) * shape_count(&problem.output.shape) == 0) {
        return;
    }
    for (int index = 0; index < METHOD_COUNT; index++) {
        const Method *method = methods_in_use().at[index];
        if (isfinite(method->cycles(&problem)) &&
            (method->across_groups || loop_extent(&problem, LOOP_GROUPS) == 1)) {
            Scratch measured = {0};
            method->run(&problem, &measured);
            Scratch scratch = {.memory = poisoned_scratch(measured.used)};
            tensor_fill(&call->results[0], NAN);
            method->run(&problem, &scratch);
            free(scratch.memory);
            double error = block_call_error(call, whole);
            CHECK_THAT(error <= tolerance, "method %d for %s: error %g", index, call->node->op->name, error);
        }
    }
}

/* Blocks with halos against the whole, by the reference kernel and by the fast one in every variant. */
static void check_kernels(Dice *dice, const Graph *graph, const Node *node, double tolerance) {
    Call whole = reference_call(graph, node);
    if (shape_count(&whole.operands[0].shape) < 500) {
        Call call = random_block_call(dice, &whole, ORDER_ANY);
        node->op->reference(&call);
        CHECK(block_call_error(&call, &whole) == 0);
    }
    const int widest = (int)instruction_set();
    for (int variant = 0; variant < 3 * (widest + 1); variant++) {
        instruction_set_limit((InstructionSet)(variant / 3));
        Call call = random_block_call(dice, &whole, (BlockOrder)(variant % 3));
        call.threads = dice_chance(dice, 0.5) ? 1 : (int)dice_between(dice, 2, 6);
        run_fast_kernel(&call);
        double error = block_call_error(&call, &whole);
        CHECK_THAT(error <= tolerance, "%s of %s and %s, variant %d, %d threads: error %g", node->op->name,
                   shape_text(&call.operands[0].shape).text, shape_text(&call.operands[1].shape).text,
                   variant, call.threads, error);
        if (node->op->fast == &fast_convolution) {
            check_methods(&call, &whole, tolerance);
        }
    }
}

static void check_windowed_nodes(Dice *dice, const Graph *graph, int expected, double tolerance) {
    int found = 0;
    for (int index = 0; index < graph->nodes.count; index++) {
        if (graph->nodes.items[index]->rule->window_count) {
            check_kernels(dice, graph, graph->nodes.items[index], tolerance);
            found++;
        }
    }
    CHECK(found >= expected);
}

static void check_convolutions(Family family, int trials) {
    Dice dice = {3};
    for (int trial = 0; trial < trials; trial++) {
        Graph *graph = test_graph();
        Layer layer = random_layer(&dice, &family);
        Value *y = convolve(graph, &dice, DTYPE_F32, &layer);
        pull_back(graph, &dice, y, 0);
        pull_back(graph, &dice, y, 1);
        check_windowed_nodes(&dice, graph, 3, 1e-5);
    }
}

TEST(windows, any_geometry) {
    check_convolutions((Family){{1, 3}, {1, 2}, {1, 5}, {1, 19}, {1, 7}, {1, 11}, 0, 2}, 60);
}

TEST(windows, many_channels) {
    check_convolutions((Family){{1, 2}, {1, 1}, {30, 70}, {9, 70}, {1, 5}, {3, 9}, 0, 2}, 6);
}

TEST(windows, more_weights_than_are_packed_at_once) {
    check_convolutions((Family){{1, 1}, {1, 1}, {1100, 1100}, {90, 90}, {1, 1}, {2, 2}, 3, 1}, 1);
}

TEST(windows, square_windows_in_tiles) {
    check_convolutions((Family){{2, 3}, {1, 1}, {9, 24}, {9, 24}, {2, 9}, {2, 9}, 3, 3}, 8);
    check_convolutions((Family){{2, 2}, {1, 1}, {16, 16}, {16, 16}, {26, 30}, {26, 30}, 3, 2}, 1);
    check_convolutions((Family){{2, 2}, {1, 1}, {9, 16}, {9, 16}, {6, 9}, {6, 9}, 5, 3}, 3);
}

TEST(windows, strided_windows_in_tiles) {
    check_convolutions((Family){{2, 3}, {1, 1}, {8, 12}, {8, 20}, {3, 19}, {3, 19}, 3, 2, 2}, 5);
    check_convolutions((Family){{2, 2}, {1, 1}, {8, 12}, {8, 20}, {3, 9}, {3, 9}, 2, 2}, 4);
}

TEST(windows, few_channels_in_long_rows) {
    check_convolutions((Family){{2, 3}, {1, 1}, {1, 3}, {1, 7}, {5, 11}, {30, 70}, 3, 1}, 5);
    check_convolutions((Family){{2, 2}, {1, 1}, {2, 3}, {3, 6}, {28, 31}, {190, 200}, 5, 1}, 1);
    check_convolutions((Family){{1, 2}, {1, 1}, {1, 3}, {1, 5}, {1, 5}, {40, 300}, 0, 2}, 12);
}

TEST(windows, windows_that_do_not_overlap) {
    check_convolutions((Family){{1, 2}, {1, 1}, {1, 40}, {1, 40}, {1, 9}, {1, 9}, 1, 3}, 16);
    check_convolutions((Family){{2, 2}, {2, 3}, {8, 20}, {8, 20}, {2, 9}, {2, 9}, 1, 2}, 4);
    check_convolutions((Family){{1, 2}, {1, 1}, {8, 20}, {8, 20}, {2, 9}, {2, 9}, 1, 2, 2}, 6);
    check_convolutions((Family){{2, 2}, {1, 1}, {1, 3}, {1, 20}, {9, 30}, {9, 30}, 9, 2, 9}, 6);
    check_convolutions((Family){{2, 2}, {1, 1}, {24, 24}, {3, 3}, {60, 70}, {60, 70}, 2, 2, 2}, 2);
}

TEST(windows, depthwise) {
    check_convolutions((Family){{1, 3}, {7, 40}, {1, 1}, {1, 2}, {1, 7}, {1, 9}, 0, 2}, 14);
    check_convolutions((Family){{2, 2}, {140, 150}, {1, 1}, {1, 1}, {14, 15}, {18, 20}, 3, 1}, 1);
}

TEST(windows, max_pool_kernels) {
    Dice dice = {4};
    const Family families[] = {{{1, 3}, {1, 1}, {1, 27}, {1, 1}, {1, 6}, {1, 7}, 0, 2},
                               {{1, 2}, {1, 1}, {1, 3}, {1, 1}, {1, 5}, {20, 90}, 0, 2}};
    for (int trial = 0; trial < 40; trial++) {
        Graph *graph = test_graph();
        Layer layer = random_layer(&dice, &families[trial % 2]);
        Tensor elements = zero_tensor(DTYPE_F32, layer.input);
        for (int64_t index = 0; index < shape_count(&layer.input); index++) {
            const double tying[] = {-INFINITY, -INFINITY, -1, 0, 0, 1, 1, 2, 3, NAN};
            tensor_set_real(&elements, index, tying[dice_between(&dice, 0, COUNT_OF(tying) - 1)]);
        }
        Value *y =
            build_max_pool(graph, given_input(graph, elements), &layer.weights.dims[2], &layer.sliding, NULL);
        pull_back(graph, &dice, pull_back(graph, &dice, y, 0), 1);
        check_windowed_nodes(&dice, graph, 3, 1e-6);
    }
}

TEST(windows, nonsense_is_refused) {
    Dice dice = {5};
    const struct {
        Layer layer;
        const char *message;
    } cases[] = {
        {{SHAPE(1, 4, 5), SHAPE(2, 3, 2), 1, {{1}, {1}, {0}, {4}}}, "do not match the weights [2, 3, 2]"},
        {{SHAPE(1, 4, 5), SHAPE(3, 2, 2), 2, {{1}, {1}, {0}, {4}}}, "2 groups do not divide"},
        {{SHAPE(1, 4, 5), SHAPE(2, 4), 1, {{1}, {1}, {0}, {4}}}, "need one rank"},
        {{SHAPE(1, 4, 5), SHAPE(2, 4, 2), 1, {{0}, {1}, {0}, {4}}}, "the stride is 0"},
        {{SHAPE(1, 4, 5), SHAPE(2, 4, 2), 1, {{1}, {INT64_MAX}, {0}, {4}}}, "the dilation is"},
        {{SHAPE(1, 4, 5), SHAPE(2, 4, 2), 1, {{1}, {1}, {0}, {-1}}}, "extent is -1"},
        {{SHAPE(1, 1, 1, 1, 1, 1), SHAPE(1, 1, 1, 1, 1, 1), 1}, "1 to 3 spatial axes"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        convolve(test_graph(), &dice, DTYPE_F32, &cases[index].layer);
        CHECK_REFUSED(cases[index].message);
    }
}
