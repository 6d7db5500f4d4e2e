/* Batching and Jacobians of random graphs, against one item or one row at a time. */
#include "core/integer.h"
#include "ops/jacobian.h"
#include "ops/vmap.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

enum { CASES = 60, ITEMS = 3, LARGEST_JACOBIAN = 20000 };

static Value *random_floating_variable(const Graph *graph, Dice *dice) {
    for (;;) {
        Value *variable = graph->variables.items[dice_between(dice, 0, graph->variables.count - 1)];
        if (dtype_is_float(variable->dtype)) {
            return variable;
        }
    }
}

TEST(vmap, batching_equals_a_loop) {
    for (int seed = 0; seed < CASES; seed++) {
        Dice dice = {seed};
        Graph *graph = random_forward_graph(&dice, DTYPE_F64);
        Value *variable = random_floating_variable(graph, &dice);
        add_training(graph);
        Batcher batcher = batcher_start(graph, ITEMS);
        batcher.first_node = 0;
        const int end = graph->nodes.count;
        Shape shape = SHAPE(ITEMS);
        for (int axis = 0; axis < variable->shape.rank; axis++) {
            shape.dims[shape.rank++] = variable->shape.dims[axis];
        }
        const Tensor items = random_tensor(&dice, DTYPE_F64, shape);
        batcher_set(&batcher, variable, given_input(graph, items));
        batcher_run(&batcher, end);
        const int item = (int)dice_between(&dice, 0, ITEMS - 1);
        variable->variable->initial.stored = tensor_select(&items, 0, item);
        for (int index = 0; index < graph->outputs.count; index++) {
            Value *output = graph->outputs.items[index].value;
            const Tensor all = reference_value(graph, batcher_result(&batcher, output));
            const Tensor got = tensor_select(&all, 0, item);
            const Tensor expected = reference_value(graph, output);
            CHECK_THAT(tensor_distance(&got, &expected, 1) < 1e-10, "seed %d, output %d", seed, index);
        }
    }
}

/* A random weighting of the rows is the gradient under those weights. */
TEST(vmap, a_jacobian_equals_backward_passes) {
    for (int seed = 0; seed < 2 * CASES; seed++) {
        Dice dice = {seed};
        Graph *graph = random_forward_graph(&dice, DTYPE_F64);
        Value *input = random_floating_variable(graph, &dice);
        Value *output = graph->outputs.items[graph->outputs.count - 1].value;
        const int64_t rows = shape_count(&output->shape);
        if (!dtype_is_float(output->dtype) ||
            rows * larger(rows, shape_count(&input->shape)) > LARGEST_JACOBIAN ||
            output->shape.rank + input->shape.rank > MAX_RANK) {
            continue;
        }
        Value *weights = random_input(graph, &dice, DTYPE_F64, output->shape);
        Value *gradient = NULL;
        build_gradients(graph, &(Differentiation){1, &output, &weights, 1, &input}, &gradient);
        Value *jacobian = build_jacobian(graph, output, input, seed % 2 ? 0 : 1 + rows / 3);
        Value *weighted =
            build_matmul(graph, build_reshape(graph, weights, SHAPE(rows)),
                         build_reshape(graph, jacobian, SHAPE(rows, shape_count(&input->shape))));
        const Tensor got = reference_value(graph, build_reshape(graph, weighted, input->shape));
        const Tensor expected = reference_value(graph, gradient);
        CHECK_THAT(tensor_distance(&got, &expected, 1) < 1e-10, "seed %d", seed);
    }
}

TEST(vmap, independent_samples_cost_no_more_than_the_result) {
    Graph *graph = test_graph();
    Value *x = build_placeholder(graph, DTYPE_F32, SHAPE(1000, 2));
    Value *first = build_placeholder(graph, DTYPE_F32, SHAPE(2, 8));
    Value *hidden = build_unary(graph, MAP_TANH, build_matmul(graph, x, first));
    Value *y = build_matmul(graph, hidden, build_placeholder(graph, DTYPE_F32, SHAPE(8, 3)));
    Value *rows = build_jacobian_rows(graph, &(JacobianRows){.output = y, .input = first});
    CHECK(shape_equal(&rows->shape, &SHAPE(3000, 2, 8)));
    for (int id = 0; id < graph->values.count; id++) {
        CHECK(value_bytes(graph->values.items[id]) <= value_bytes(rows));
    }
}
