#include "ops/gradient.h"
#include "ops/simplify.h"
#include "ops/simplify/narrow.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

#include <float.h>
#include <math.h>
#include <string.h>

static Graph *graph;
static Dice dice;

static void start(void) {
    graph = test_graph();
    dice = (Dice){7};
}

static Value *input(Shape shape) {
    return random_input(graph, &dice, DTYPE_F64, shape);
}

static Value *with(Map map, Value *x, double y) {
    return build_with_scalar(graph, map, x, y);
}

static Value *number(double x) {
    return build_scalar(graph, DTYPE_F64, x);
}

static Value *times(Value *x, Value *y) {
    return build_multiply(graph, x, y);
}

static Value *last_softmax(Value *x) {
    return build_softmax(graph, x, axis_bit(x->shape.rank - 1), false);
}

/* Of an op or of an elementwise function. */
static int count_nodes(const Graph *counted, const char *name) {
    int count = 0;
    for (int id = 0; id < counted->nodes.count; id++) {
        const Node *node = counted->nodes.items[id];
        count += !strcmp(node_map(node) == MAP_COUNT ? node->op->name : map_info(node_map(node))->name, name);
    }
    return count;
}

/* The first output, or its gradient for a variable under a fixed cotangent. */
static Tensor outcome(Graph *of, int variable) {
    Value *value = of->outputs.items[0].value;
    if (variable >= 0) {
        Tensor weights = random_tensor(&(Dice){3}, value->dtype, value->shape);
        Value *output = value;
        Value *cotangent = build_constant(of, &weights);
        Value *by = of->variables.items[variable];
        build_gradients(of, &(Differentiation){1, &output, &cotangent, 1, &by}, &value);
    }
    return reference_value(of, value);
}

/* Checks that the first output and its gradients are as in the graph that it was made from. */
static void check_unchanged(Graph *simple) {
    REQUIRE(!graph_failed(simple));
    const double tolerance = graph->outputs.items[0].value->dtype == DTYPE_F64 ? 1e-12 : 1e-5;
    for (int variable = -1; variable < graph->variables.count; variable++) {
        if (variable < 0 || dtype_is_float(graph->variables.items[variable]->dtype)) {
            Tensor expected = outcome(graph, variable);
            Tensor got = outcome(simple, variable);
            double distance = tensor_distance(&got, &expected, 1);
            CHECK_THAT(distance < tolerance, "variable %d is off by %g", variable, distance);
        }
    }
}

/* Simplifies, checks the outcome, and counts the nodes of this name. */
static int after_simplifying(Value *output, const char *name) {
    graph_add_output(graph, "y", output);
    Graph *simple = graph_simplify(graph);
    const int count = count_nodes(simple, name);
    check_unchanged(simple);
    start();
    return count;
}

TEST(simplify, gelu_is_found_however_it_is_grouped) {
    start();
    Value *x = times(input(SHAPE(3, 5)), input(SHAPE(5)));
    Value *gate = with(MAP_ADD, build_unary(graph, MAP_ERF, with(MAP_DIVIDE, x, M_SQRT2)), 1);
    CHECK(after_simplifying(with(MAP_MULTIPLY, times(x, gate), 0.5), "gelu") == 1);
    for (int form = 0; form < 4; form++) {
        x = random_input(graph, &dice, DTYPE_F32, SHAPE(7));
        Value *cube = form % 2 ? with(MAP_POWER, x, 3) : times(x, times(build_identity(graph, x), x));
        Value *sum = build_add(graph, x, with(MAP_MULTIPLY, cube, form < 3 ? 0.044715 : 0.0447));
        gate = with(MAP_ADD, build_unary(graph, MAP_TANH, with(MAP_MULTIPLY, sum, sqrt(2 / M_PI))), 1);
        Value *y = form < 2 ? times(with(MAP_MULTIPLY, x, 0.5), gate) : times(x, with(MAP_DIVIDE, gate, 2));
        CHECK(after_simplifying(y, "gelu_tanh") == (form < 3));
    }
}

TEST(simplify, silu_is_found_unless_its_gate_is_another_value) {
    start();
    Value *x = input(SHAPE(3, 5));
    Value *gated = times(times(x, build_unary(graph, MAP_SIGMOID, x)), input(SHAPE(3, 5)));
    CHECK(after_simplifying(gated, "silu") == 1);
    x = input(SHAPE(3, 5));
    CHECK(after_simplifying(times(x, build_unary(graph, MAP_SIGMOID, with(MAP_MULTIPLY, x, 2))), "silu") ==
          0);
    CHECK(after_simplifying(times(x, build_unary(graph, MAP_SIGMOID, input(SHAPE(3, 5)))), "silu") == 0);
}

static Value *centred(Value *x, Axes axes) {
    return build_subtract(graph, x, build_mean(graph, x, axes, true));
}

static Value *padded_variance(Value *x, Axes axes) {
    return with(MAP_ADD, build_mean(graph, with(MAP_POWER, x, 2), axes, true), 1e-3);
}

TEST(simplify, norms_are_found) {
    start();
    Value *x = input(SHAPE(2, 3, 5));
    Value *root = build_unary(graph, MAP_SQUARE_ROOT, padded_variance(x, 4));
    CHECK(after_simplifying(times(x, build_unary(graph, MAP_RECIPROCAL, root)), "normalize") == 1);
    x = centred(input(SHAPE(2, 3, 5)), 6);
    CHECK(after_simplifying(times(with(MAP_POWER, padded_variance(x, 6), -0.5), x), "reduce") == 0);
    x = input(SHAPE(2, 3, 5));
    root = build_unary(graph, MAP_SQUARE_ROOT, padded_variance(centred(x, 2), 2));
    CHECK(after_simplifying(build_divide(graph, centred(x, 2), root), "reduce") == 0);
}

TEST(simplify, what_only_resembles_a_norm_is_kept) {
    start();
    Value *x = input(SHAPE(4, 4));
    Value *root = build_unary(graph, MAP_SQUARE_ROOT, padded_variance(centred(x, 2), 2));
    CHECK(after_simplifying(build_divide(graph, x, root), "normalize") == 0);
    x = centred(input(SHAPE(4, 4)), 1);
    root = build_unary(graph, MAP_SQUARE_ROOT, padded_variance(x, 2));
    CHECK(after_simplifying(build_divide(graph, x, root), "reduce") == 1);
}

TEST(simplify, softmax_is_found) {
    start();
    Value *x = input(SHAPE(3, 4));
    Value *powers =
        build_unary(graph, MAP_EXP, build_subtract(graph, x, build_reduce(graph, REDUCE_MAX, x, 1, true)));
    CHECK(after_simplifying(build_divide(graph, powers, build_reduce(graph, REDUCE_SUM, powers, 1, true)),
                            "softmax") == 1);
}

TEST(simplify, small_powers_and_idle_arithmetic_go) {
    static const double EXPONENTS[] = {-2, -1, -0.5, 0.5, 1, 2, 3, 4, 2.5};
    start();
    for (int index = 0; index < COUNT_OF(EXPONENTS); index++) {
        Value *x = build_unary(graph, MAP_ABSOLUTE, input(SHAPE(5)));
        CHECK(after_simplifying(with(MAP_POWER, x, EXPONENTS[index]), "power") == (EXPONENTS[index] == 2.5));
    }
    CHECK(after_simplifying(times(build_fill(graph, DTYPE_F64, SHAPE(2, 5), 1), input(SHAPE(5))), "Mul") ==
          0);
    CHECK(after_simplifying(with(MAP_ADD, input(SHAPE(5)), 0), "Add") == 0);
    CHECK(after_simplifying(build_subtract(graph, number(0), input(SHAPE(5))), "Sub") == 1);
}

/* Its first row is all false, if `gap` is set. */
static Value *keeping(int64_t queries, int64_t keys, bool gap) {
    Tensor kept = zero_tensor(DTYPE_BOOL, SHAPE(queries, keys));
    for (int64_t index = 0; index < queries * keys; index++) {
        tensor_set_real(&kept, index, index % keys + gap <= index / keys);
    }
    return given_input(graph, kept);
}

static Value *plain_scores(void) {
    Value *query = input(SHAPE(2, 3, 4, 5));
    return build_contract(graph, query, input(SHAPE(2, 3, 6, 5)), "bhqd,bhkd->bhqk");
}

static Value *mixed_by(Value *weights) {
    return build_matmul(graph, weights, input(SHAPE(2, 3, 6, 7)));
}

TEST(simplify, attention_is_found_as_pytorch_exports_it) {
    static const char *const GONE[] = {"contract", "softmax", "Mul", "reshape", "IsNaN"};
    start();
    for (int index = 0; index < COUNT_OF(GONE); index++) {
        Value *query = with(MAP_MULTIPLY, input(SHAPE(2, 3, 4, 5)), 0.6);
        Value *key = build_reshape(graph, input(SHAPE(2, 3, 6, 5)), SHAPE(6, 6, 5));
        key = build_reshape(graph, build_transpose(graph, key, (int[]){0, 2, 1}), SHAPE(2, 3, 5, 6));
        Value *bias = build_where(graph, keeping(4, 6, false), number(0), number(-INFINITY));
        Value *weights =
            last_softmax(build_add(graph, build_matmul(graph, query, with(MAP_MULTIPLY, key, 0.6)), bias));
        weights = build_where(graph, build_unary(graph, MAP_IS_NAN, weights), number(0), weights);
        CHECK(after_simplifying(mixed_by(build_identity(graph, weights)), GONE[index]) == 0);
    }
}

TEST(simplify, attention_is_found_under_any_mask) {
    start();
    Value *scores = with(MAP_DIVIDE, build_add(graph, input(SHAPE(3, 1, 6)), plain_scores()), 3);
    scores = build_where(graph, keeping(4, 6, false), scores, number(-INFINITY));
    scores = build_subtract(graph, scores, input(SHAPE(2, 1, 4, 6)));
    CHECK(after_simplifying(mixed_by(last_softmax(scores)), "attention") == 1);
    scores = build_where(graph, keeping(4, 6, true), plain_scores(), number(-FLT_MAX));
    CHECK(after_simplifying(mixed_by(last_softmax(scores)), "attention") == 1);
    Value *masked = build_unary(graph, MAP_NOT, keeping(4, 6, true));
    scores = build_where(graph, masked, number(-1e9), plain_scores());
    CHECK(after_simplifying(mixed_by(last_softmax(scores)), "attention") == 1);
    scores = build_where(graph, keeping(4, 6, false), plain_scores(), number(-2));
    CHECK(after_simplifying(mixed_by(last_softmax(scores)), "attention") == 0);
}

static Value *dropped(Value *x, double rest) {
    return times(
        build_where(graph, random_input(graph, &dice, DTYPE_BOOL, x->shape), number(1.25), number(rest)), x);
}

TEST(simplify, attention_is_found_through_dropout) {
    start();
    CHECK(after_simplifying(mixed_by(dropped(last_softmax(plain_scores()), 0)), "attention") == 1);
    Value *weights = last_softmax(build_add(graph, plain_scores(), input(SHAPE(3, 4, 6))));
    weights = build_transpose(graph, build_reshape(graph, weights, SHAPE(6, 4, 6)), (int[]){0, 2, 1});
    Value *output = build_contract(graph, dropped(weights, 0), input(SHAPE(6, 6, 7)), "bkq,bkw->bqw");
    CHECK(after_simplifying(output, "softmax") == 0);
    CHECK(after_simplifying(mixed_by(dropped(last_softmax(plain_scores()), 0.5)), "attention") == 0);
}

TEST(simplify, attention_is_found_through_views_and_casts) {
    start();
    Value *query = build_reshape(graph, with(MAP_MULTIPLY, input(SHAPE(2, 3, 4, 5)), 0.3), SHAPE(6, 4, 5));
    Value *scores =
        build_reshape(graph, build_matmul(graph, query, input(SHAPE(6, 5, 7))), SHAPE(2, 3, 4, 7));
    scores = build_reshape(graph, build_add(graph, scores, input(SHAPE(2, 1, 4, 7))), SHAPE(6, 4, 7));
    CHECK(after_simplifying(build_matmul(graph, last_softmax(scores), input(SHAPE(6, 7, 2))), "attention") ==
          1);

    query = input(SHAPE(2, 4, 3, 2, 5));
    scores = build_contract(graph, input(SHAPE(2, 6, 3, 5)), query, "bkhd,bqhgd->bkhgq");
    scores =
        build_transpose(graph, build_add(graph, scores, input(SHAPE(6, 1, 1, 4))), (int[]){0, 2, 3, 4, 1});
    Value *output =
        build_contract(graph, input(SHAPE(2, 6, 3, 7)), last_softmax(scores), "bkhw,bhgqk->bqhgw");
    CHECK(after_simplifying(output, "attention") == 1);

    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(4, 4));
    Value *weights = last_softmax(build_cast(graph, build_matmul(graph, x, x), DTYPE_F64));
    CHECK(after_simplifying(build_matmul(graph, build_cast(graph, weights, DTYPE_F32), x), "attention") == 1);
}

TEST(simplify, attention_is_kept_apart_where_its_parts_matter) {
    start();
    Value *weights = last_softmax(plain_scores());
    Value *output = mixed_by(weights);
    Value *total = build_reduce(graph, REDUCE_MAX, build_identity(graph, weights), 8, true);
    CHECK(after_simplifying(times(output, total), "attention") == 0);

    CHECK(after_simplifying(mixed_by(build_softmax(graph, plain_scores(), 4, false)), "attention") == 0);

    graph->stamp.origin = &(Origin){.name = "scores", .annotated = true};
    Value *scores = plain_scores();
    graph->stamp.origin = NULL;
    CHECK(after_simplifying(mixed_by(last_softmax(scores)), "attention") == 0);
}

static int64_t computed_elements(const Graph *counted, const char *name) {
    int64_t elements = 0;
    for (int id = 0; id < counted->nodes.count; id++) {
        const Node *node = counted->nodes.items[id];
        elements += strcmp(node->op->name, name) ? 0 : shape_count(&node->results[0]->shape);
    }
    return elements;
}

TEST(simplify, only_the_token_that_is_read_is_computed) {
    start();
    Value *x = input(SHAPE(2, 7, 6));
    Value *heads[3];
    for (int index = 0; index < 3; index++) {
        Value *projected =
            build_reshape(graph, build_matmul(graph, x, input(SHAPE(6, 6))), SHAPE(2, 7, 2, 3));
        heads[index] = build_transpose(graph, projected, (int[]){0, 2, 1, 3});
    }
    Value *mixed =
        build_attention(graph, &(Attention){heads[0], heads[1], heads[2], input(SHAPE(7, 7)), 0.5});
    mixed = build_reshape(graph, build_transpose(graph, mixed, (int[]){0, 2, 1, 3}), x->shape);
    Value *y = build_normalize(graph, build_add(graph, x, mixed), axis_bit(2), 1e-3, true).normalized;
    graph_add_output(graph, "y", build_slice(graph, build_matmul(graph, y, input(SHAPE(6, 5))), 1, 4, 1, 1));
    CHECK(graph_narrow(graph, 1e6) == graph);
    Graph *narrow = graph_narrow(graph, 1);
    CHECK(computed_elements(narrow, "contract") == 2 * (2 * 7 * 6) + 2 * 6 + 2 * 5);
    CHECK(computed_elements(narrow, "attention") == 2 * 6);
    check_unchanged(narrow);
}

TEST(simplify, narrowing_changes_no_part_of_a_random_graph) {
    start();
    int narrowed = 0;
    for (int trial = 0; trial < 300; trial++) {
        graph = random_forward_graph(&dice, DTYPE_F64);
        Value *y = graph->outputs.items[0].value;
        for (int axis = 0; axis < y->shape.rank; axis++) {
            const int64_t extent = y->shape.dims[axis];
            const int64_t count = dice_between(&dice, extent > 0, (extent + 1) / 2);
            const int64_t first = dice_between(&dice, 0, extent - count);
            y = dice_chance(&dice, 0.5) ? build_slice(graph, y, axis, first, count, 1)
                                        : build_slice(graph, y, axis, first + count - 1, count, -1);
        }
        graph->outputs.count = 0;
        graph_add_output(graph, "y", y);
        Graph *narrow = graph_narrow(graph, 1);
        narrowed += narrow != graph;
        check_unchanged(narrow);
    }
    CHECK_THAT(narrowed > 100, "only %d", narrowed);
}
