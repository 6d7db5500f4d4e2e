#include "ops/composites/attention.h"
#include "ops/gradient.h"
#include "tests/support/fast_kernels.h"
#include "tests/support/test.h"

#include <float.h>
#include <math.h>

typedef enum { MASK_NONE, MASK_DENSE, MASK_CAUSAL, MASK_WINDOW, MASK_PADDING, MASK_HOLES, MASK_COUNT } Mask;

typedef struct {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
} Sizes;

static bool is_masked(Mask mask, int64_t sample, int64_t query, int64_t key, int64_t keys) {
    switch (mask) {
    case MASK_CAUSAL:
        return key + sample > query; /* The second sample's first row is wholly masked. */
    case MASK_WINDOW:
        return key > query + 90 || key < query + 70;
    case MASK_PADDING:
        return key >= keys * sample / 2;
    case MASK_HOLES:
        return (query / 16 + key / 20) % 2 || query % 37 == 5;
    default:
        return false;
    }
}

static Value *bias_for(Graph *graph, Dice *dice, DType dtype, Mask mask, Sizes sizes) {
    const int64_t rows = mask == MASK_PADDING ? 1 : sizes.queries;
    const double lowest = dtype == DTYPE_F64 || dice_chance(dice, 0.5) ? -INFINITY : -FLT_MAX;
    Tensor bias = random_tensor(dice, dtype, SHAPE(2, 1, rows, sizes.keys));
    for (int64_t index = 0; mask != MASK_DENSE && index < shape_count(&bias.shape); index++) {
        const int64_t row = index / sizes.keys;
        tensor_set_real(&bias, index,
                        is_masked(mask, row / rows, row % rows, index % sizes.keys, sizes.keys) ? lowest : 0);
    }
    return mask == MASK_NONE ? NULL : given_input(graph, bias);
}

/* Two samples of two heads, of which each operand may share either. */
static Attention random_attention(Graph *graph, Dice *dice, DType dtype, Mask mask, Sizes sizes) {
    const Shape shapes[] = {SHAPE(2, 2, sizes.queries, sizes.depth), SHAPE(2, 2, sizes.keys, sizes.depth),
                            SHAPE(2, 2, sizes.keys, sizes.width)};
    Value *operands[3];
    for (int index = 0; index < 3; index++) {
        Shape shape =
            shape_keep(&shapes[index], dice_chance(dice, 0.7) ? 15 : 12 + (Axes)dice_between(dice, 0, 2));
        operands[index] = random_input(graph, dice, dtype, shape);
    }
    Value *kept = dice_chance(dice, 0.5)
                      ? random_input(graph, dice, DTYPE_BOOL, SHAPE(sizes.queries, sizes.keys))
                      : NULL;
    return (Attention){operands[0], operands[1], operands[2], bias_for(graph, dice, dtype, mask, sizes),
                       0.4,         kept};
}

static void differentiate(Graph *graph, Dice *dice, const Attention *attention, Value *output,
                          Value **gradients) {
    Tensor weights = random_tensor(dice, output->dtype, output->shape);
    Value *cotangent = build_constant(graph, &weights);
    Value *inputs[] = {attention->query, attention->key, attention->value};
    build_gradients(graph, &(Differentiation){1, &output, &cotangent, 3, inputs}, gradients);
}

TEST(attention, equals_its_formula) {
    Dice dice = {1};
    for (Mask mask = MASK_DENSE; mask < MASK_COUNT; mask++) {
        Graph *graph = test_graph();
        Attention parts = random_attention(graph, &dice, DTYPE_F64, mask, (Sizes){7, 5, 3, 4});
        Value *scores =
            build_scale(graph, build_contract(graph, parts.query, parts.key, "bhqd,bhkd->bhqk"), parts.scale);
        Value *weights = build_softmax(graph, build_add(graph, scores, parts.bias), axis_bit(3), true);
        weights =
            parts.kept ? build_multiply(graph, weights, build_cast(graph, parts.kept, DTYPE_F64)) : weights;
        Tensor expected = reference_value(graph, build_matmul(graph, weights, parts.value));
        Tensor got = reference_value(graph, build_attention(graph, &parts));
        CHECK(tensor_distance(&got, &expected, 1) < 1e-13);
    }
}

TEST(attention, gradients_match_finite_differences_to_the_second_order) {
    Dice dice = {2};
    for (Mask mask = MASK_NONE; mask <= MASK_CAUSAL; mask++) {
        Graph *graph = test_graph();
        Attention parts = random_attention(graph, &dice, DTYPE_F64, mask, (Sizes){2, 3, 2, 1});
        Value *output = build_attention(graph, &parts);
        Value *gradients[3];
        differentiate(graph, &dice, &parts, output, gradients);
        CHECK(gradient_error(graph, &dice, output) < 1e-7);
        CHECK(gradient_error(graph, &dice, gradients[mask]) < 1e-7);
    }
}

static void check_kernels(Dice *dice, Mask mask, Sizes sizes) {
    Graph *graph = test_graph();
    Attention parts = random_attention(graph, dice, DTYPE_F32, mask, sizes);
    Value *gradients[3];
    differentiate(graph, dice, &parts, build_attention(graph, &parts), gradients);
    int checked = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node->op == &op_attention || node->op == &op_attention_backward) {
            double error = fast_kernel_error(graph, node, dice);
            CHECK_THAT(error < 1e-5, "%s with mask %d, %s and %s is off by %g", node->op->name, mask,
                       shape_text(&parts.query->shape).text, shape_text(&parts.value->shape).text, error);
            checked++;
        }
    }
    CHECK(checked == 2);
}

TEST(attention, kernels_match_the_decomposition_on_small_sizes) {
    Dice dice = {3};
    for (int trial = 0; trial < 36; trial++) {
        int64_t extents[4];
        for (int index = 0; index < 4; index++) {
            extents[index] = dice_chance(&dice, 0.3) ? dice_between(&dice, 0, 1) : dice_between(&dice, 2, 19);
        }
        check_kernels(&dice, trial % MASK_COUNT, (Sizes){extents[0], extents[1], extents[2], extents[3]});
    }
}

TEST(attention, kernels_match_the_decomposition_across_blocks) {
    Dice dice = {4};
    for (Mask mask = MASK_NONE; mask < MASK_COUNT; mask++) {
        check_kernels(&dice, mask, mask % 2 ? (Sizes){67, 197, 5, 9} : (Sizes){131, 101, 9, 4});
    }
    check_kernels(&dice, MASK_CAUSAL, (Sizes){33, 32, 64, 35});
}

TEST(attention, operands_that_do_not_fit_are_refused) {
    Dice dice = {5};
    Graph *graph = test_graph();
    Attention parts = random_attention(graph, &dice, DTYPE_F32, MASK_NONE, (Sizes){1, 5, 3, 4});
    parts.bias = random_input(graph, &dice, DTYPE_F32, SHAPE(2, 5));
    build_attention(graph, &parts);
    CHECK_REFUSED("bias [2, 5]");
}
