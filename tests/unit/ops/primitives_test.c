#include "ops/gradient.h"
#include "ops/primitives/random.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

#include <math.h>

static const double SLOPE_TOLERANCE = 1e-6;

static Value *numbers(Graph *graph, Shape shape, const double *elements) {
    return given_input(graph, tensor_of(DTYPE_F64, shape, elements));
}

static Value *integers(Graph *graph, Shape shape, const double *elements) {
    return given_input(graph, tensor_of(DTYPE_I64, shape, elements));
}

static bool has_value(Graph *graph, Value *value, Shape shape, const double *elements) {
    Tensor got = reference_value(graph, value);
    Tensor expected = tensor_of(DTYPE_F64, shape, elements);
    return tensor_distance(&got, &expected, 1) < 1e-12;
}

/* Keeps an operand inside the function's domain. */
static Value *in_domain(Graph *graph, Map map, Value *x) {
    if (map == MAP_ASIN || map == MAP_ACOS || map == MAP_ATANH || map == MAP_LOG_ONE_PLUS) {
        return build_scale(graph, x, 0.6);
    }
    bool positive = map == MAP_LOG || map == MAP_SQUARE_ROOT || map == MAP_POWER || map == MAP_ACOSH ||
                    map == MAP_OVER_ROOT;
    return positive ? build_with_scalar(graph, MAP_ADD, x, 3) : x;
}

TEST(primitives, every_elementwise_gradient_matches_finite_differences) {
    const Shape shapes[MAX_MAP_OPERANDS] = {SHAPE(3, 1, 4), SHAPE(2, 4), SHAPE(3, 2, 1)};
    Dice dice = {3};
    for (int map = 0; map < MAP_COUNT; map++) {
        const MapInfo *info = map_info((Map)map);
        if (info->traits & (TRUTH | INTEGRAL)) {
            continue;
        }
        Graph *graph = test_graph();
        Value *operands[MAX_MAP_OPERANDS];
        for (int index = 0; index < MAX_MAP_OPERANDS; index++) {
            DType dtype = index == 0 && info->traits & SELECTS ? DTYPE_BOOL : DTYPE_F64;
            operands[index] = in_domain(graph, (Map)map, random_input(graph, &dice, dtype, shapes[index]));
        }
        CHECK_THAT(gradient_error(graph, &dice, build_map(graph, (Map)map, operands)) < SLOPE_TOLERANCE, "%s",
                   info->name);
    }
}

static Value *example(Graph *graph, Dice *dice, int number) {
    Value *x = random_input(graph, dice, DTYPE_F64, SHAPE(2, 5, 3));
    Value *y = random_input(graph, dice, DTYPE_F64, SHAPE(1, 3, 4));
    Value *indices = given_input(graph, random_indices(dice, SHAPE(2, 4, 1), 5));
    Value *places = given_input(graph, random_indices(dice, SHAPE(2, 5, 3), 4));
    Normalized centred = build_normalize(graph, x, 5, 1e-2, true);
    Value *examples[] = {
        build_transpose(graph, x, (int[]){2, 0, 1}),
        build_broadcast(graph, y, SHAPE(2, 3, 3, 4)),
        build_reshape(graph, x, SHAPE(3, 10)),
        build_slice(graph, x, 1, 4, 2, -3),
        build_add(graph, build_slice(graph, x, 1, 0, 2, 2), build_slice(graph, x, 1, 1, 2, 2)),
        build_add(graph, build_slice(graph, x, 1, 0, 3, 1), build_slice(graph, x, 1, 2, 3, 1)),
        build_concat(graph, (Value *[]){x, x, x, x, x, x, x, x, x, x}, 10, 2),
        build_embed(graph, x, 2, 1, 9, 3),
        build_reduce(graph, REDUCE_SUM, x, 5, false),
        build_reduce(graph, REDUCE_MAX, x, 2, true),
        build_reduce(graph, REDUCE_MIN, x, 3, false),
        build_reduce(graph, REDUCE_PRODUCT, x, 4, false),
        build_matmul(graph, x, y),
        build_contract(graph, x, y, "abc,dce->eb"),
        build_cumulative_sum(graph, x, 1, false),
        build_take(graph, x, indices, 1),
        build_take_along(graph, x, indices, 1),
        build_scatter_along(graph, REDUCE_SUM, x, places, 1, 4),
        build_unary(graph, MAP_TANH, build_scatter_along(graph, REDUCE_MAX, x, places, 1, 4)),
        build_scatter_along(graph, REDUCE_PRODUCT, x, places, 1, 4),
        build_resample(graph, x, 1, (int64_t[]){1, 0, 1, 2, 3, 4, 3}, 7),
        build_softmax(graph, x, 2, true),
        build_log_softmax(graph, x, 6),
        build_add(graph, build_multiply(graph, centred.normalized, centred.mean), centred.variance),
        build_normalize(graph, x, 4, 1e-2, false).normalized,
        build_cross_entropy(graph, x, given_input(graph, random_indices(dice, SHAPE(2, 1, 3), 5)), 1),
        build_add_rows(graph, x, (SparseRows){integers(graph, SHAPE(2), (double[]){1, 1}), x}),
    };
    return number < COUNT_OF(examples) ? examples[number] : NULL;
}

TEST(primitives, first_and_second_gradients_match_finite_differences) {
    Dice dice = {4};
    for (int number = 0;; number++) {
        Graph *graph = test_graph();
        Value *output = example(graph, &dice, number);
        if (!output) {
            break;
        }
        CHECK_THAT(gradient_error(graph, &dice, output) < SLOPE_TOLERANCE, "example %d", number);
        Value *curved = build_unary(graph, MAP_SIN, output);
        Value *slope = NULL;
        build_gradients(
            graph,
            &(Differentiation){
                .output_count = 1, .outputs = &curved, .input_count = 1, .inputs = graph->variables.items},
            &slope);
        CHECK_THAT(gradient_error(graph, &dice, slope) < SLOPE_TOLERANCE, "second order of example %d",
                   number);
    }
}

TEST(primitives, a_product_with_zeros_has_a_finite_gradient) {
    Graph *graph = test_graph();
    Value *x = numbers(graph, SHAPE(2, 3), (double[]){2, 0, 3, 0, 0, 5});
    CHECK(gradient_error(graph, &(Dice){5}, build_reduce(graph, REDUCE_PRODUCT, x, 2, false)) <
          SLOPE_TOLERANCE);
}

TEST(primitives, values_are_as_worked_by_hand) {
    Graph *graph = test_graph();
    Value *x = numbers(graph, SHAPE(2, 3), (double[]){1, 5, 2, 4, 4, -3});
    Value *ids = integers(graph, SHAPE(2, 2), (double[]){2, 0, -1, 2});
    CHECK(
        has_value(graph, build_contract(graph, x, x, "ik,jk->ij"), SHAPE(2, 2), (double[]){30, 18, 18, 41}));
    CHECK(has_value(graph, build_reduce(graph, REDUCE_MAX, x, 1, false), SHAPE(3), (double[]){4, 5, 2}));
    CHECK(has_value(graph, build_mean(graph, x, 1, true), SHAPE(1, 3), (double[]){2.5, 4.5, -0.5}));
    CHECK(has_value(graph, build_arg_extreme(graph, REDUCE_MAX, x, 1, true), SHAPE(2, 1), (double[]){1, 1}));
    CHECK(has_value(graph, build_argsort(graph, x, 1, true), SHAPE(2, 3), (double[]){1, 2, 0, 0, 1, 2}));
    CHECK(has_value(graph, build_cumulative_sum(graph, x, 1, true), SHAPE(2, 3),
                    (double[]){8, 7, 2, 5, 1, -3}));
    CHECK(has_value(graph, build_slice(graph, x, 1, 2, 2, -2), SHAPE(2, 2), (double[]){2, 1, -3, 4}));
    CHECK(has_value(graph, build_embed(graph, ids, 1, 3, 4, -2), SHAPE(2, 4),
                    (double[]){0, 0, 0, 2, 0, 2, 0, -1}));
    CHECK(has_value(graph, build_take_along(graph, x, ids, 1), SHAPE(2, 2), (double[]){2, 1, -3, -3}));
    CHECK(has_value(graph, build_scatter_along(graph, REDUCE_SUM, ids, ids, 1, 3), SHAPE(2, 3),
                    (double[]){0, 0, 2, 0, 0, 1}));
    CHECK(has_value(graph, build_with_scalar(graph, MAP_MODULO, ids, -2), SHAPE(2, 2),
                    (double[]){0, 0, -1, 0}));
    Value *masked = numbers(graph, SHAPE(2, 2), (double[]){-INFINITY, -INFINITY, 0, log(3)});
    CHECK(has_value(graph, build_softmax(graph, masked, 2, true), SHAPE(2, 2), (double[]){0, 0, 0.25, 0.75}));
}

TEST(primitives, bad_operands_are_refused) {
    Graph *graph = test_graph();
    Value *x = random_input(graph, &(Dice){6}, DTYPE_F32, SHAPE(2, 3));
    build_matmul(graph, x, x);
    CHECK_REFUSED("cannot multiply matrices of shapes [2, 3] and [2, 3]");
    build_reshape(graph, x, SHAPE(5));
    CHECK_REFUSED("cannot reshape [2, 3] to [5]");
    build_slice(graph, x, 1, 1, 2, 2);
    CHECK_REFUSED("do not fit a dimension of 3");
    build_add(graph, x, build_cast(graph, x, DTYPE_I32));
    CHECK_REFUSED("of type f32 where it needs i32");
    build_take(graph, build_integers(graph, (int64_t[]){7, 8}, 2), build_integers(graph, (int64_t[]){2}, 1),
               0);
    CHECK_REFUSED("the index 2 is out of range for a dimension of 2");
}

TEST(primitives, random_numbers_have_their_moments_and_ignore_the_block) {
    enum { ROWS = 300, COLUMNS = 210 };
    const RandomSpec spec = {.distribution = RANDOM_NORMAL,
                             .seed = 1,
                             .stream = random_stream("w"),
                             .scale = 2,
                             .offset = 1,
                             .threads = 3};
    Tensor whole = zero_tensor(DTYPE_F32, SHAPE(ROWS, COLUMNS));
    Region region = region_whole(&whole.shape);
    random_fill(&whole, &region, &spec);
    double sum = 0;
    double squares = 0;
    for (int index = 0; index < ROWS * COLUMNS; index++) {
        sum += tensor_real(&whole, index);
        squares += pow(tensor_real(&whole, index) - 1, 2);
    }
    CHECK(fabs(sum / (ROWS * COLUMNS) - 1) < 0.03);
    CHECK(fabs(squares / (ROWS * COLUMNS) - 4) < 0.08);

    region.stripes[0].spans[0] = (Span){ROWS, 17, 240};
    region.stripes[1] = (Stripe){.span_count = 2, .spans = {{7, 2, 4}, {30, 11, 9}}};
    Tensor drawn = zero_tensor(DTYPE_F32, region_shape(&region));
    Tensor copied = zero_tensor(DTYPE_F32, drawn.shape);
    random_fill(&drawn, &region, &spec);
    region_read(&region, &copied, &whole);
    CHECK(tensor_distance(&drawn, &copied, 1) == 0);
}

/* Weighs each of the rows differently, in the order of a loop that starts at `first`. */
static Value *looped_rows(Graph *graph, Value *x, int64_t first, int64_t step) {
    Value *sum = build_scalar(graph, x->dtype, 0);
    for (int64_t row = first; row >= 0 && row < x->shape.dims[0]; row += step) {
        sum = build_add(graph, sum, build_scale(graph, build_slice(graph, x, 0, row, 1, 1), 1 + (double)row));
    }
    return sum;
}

TEST(primitives, a_loop_over_slices_has_a_gradient_of_linear_size) {
    Dice dice = {9};
    Graph *graph = test_graph();
    Value *x = random_input(graph, &dice, DTYPE_F64, SHAPE(23, 2));
    Value *both = build_multiply(graph, looped_rows(graph, x, 1, 2), looped_rows(graph, x, 22, -1));
    CHECK(gradient_error(graph, &dice, build_add(graph, both, x)) < SLOPE_TOLERANCE);

    enum { ROWS = 1000 };
    graph = test_graph();
    x = random_input(graph, &dice, DTYPE_F64, SHAPE(ROWS, 1));
    Value *output = looped_rows(graph, x, 0, 1);
    Value *gradient = NULL;
    Value *cotangent = random_input(graph, &dice, DTYPE_F64, output->shape);
    build_gradients(graph, &(Differentiation){1, &output, &cotangent, 1, &x}, &gradient);
    graph_add_output(graph, "gradient", gradient);
    const bool *live = graph_live_nodes(graph, test_arena);
    int64_t elements = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        elements += live[id] ? shape_count(&graph->nodes.items[id]->results[0]->shape) : 0;
    }
    CHECK_THAT(elements < 10 * ROWS, "%d elements", (int)elements);
}
