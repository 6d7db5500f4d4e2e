#include "tests/support/graphs.h"

#include "ops/evaluate.h"
#include "ops/gradient.h"
#include "tests/support/test.h"

#include <math.h>

Graph *test_graph(void) {
    return graph_create(test_arena, test_error);
}

Value *given_input(Graph *graph, Tensor elements) {
    Variable variable = {.name = arena_format(test_arena, "input%d", graph->variables.count),
                         .initial = {.kind = INITIAL_STORED, .stored = elements}};
    return build_variable(graph, &variable, elements.dtype, elements.shape);
}

Value *random_input(Graph *graph, Dice *dice, DType dtype, Shape shape) {
    return given_input(graph, random_tensor(dice, dtype, shape));
}

static Tensor evaluate_in(Arena *arena, const Graph *graph, Value *value) {
    REQUIRE(!graph_failed(graph));
    Tensor *tensors = ARENA_ARRAY(arena, Tensor, graph->values.count);
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *variable = graph->variables.items[index];
        tensors[variable->id] = variable->variable->initial.stored;
    }
    REQUIRE(evaluate_values(graph, &value, 1, tensors, arena, test_error));
    return tensors[value->id];
}

Tensor reference_value(const Graph *graph, Value *value) {
    return evaluate_in(test_arena, graph, value);
}

static double scalar_with(const Graph *graph, Value *scalar, const Tensor *input, int64_t index,
                          double element) {
    Arena arena = {0};
    tensor_set_real(input, index, element);
    Tensor result = evaluate_in(&arena, graph, scalar);
    double value = tensor_real(&result, 0);
    arena_release(&arena);
    return value;
}

static Tensor finite_differences(const Graph *graph, Value *scalar, const Tensor *input) {
    const double step = 1e-6;
    Tensor slopes = zero_tensor(DTYPE_F64, input->shape);
    for (int64_t index = 0; index < shape_count(&input->shape); index++) {
        double element = tensor_real(input, index);
        double above = scalar_with(graph, scalar, input, index, element + step);
        double below = scalar_with(graph, scalar, input, index, element - step);
        tensor_set_real(input, index, element);
        tensor_set_real(&slopes, index, (above - below) / (2 * step));
    }
    return slopes;
}

double gradient_error(Graph *graph, Dice *dice, Value *output) {
    Tensor weights = random_tensor(dice, output->dtype, output->shape);
    Value *weighted = build_multiply(graph, output, build_constant(graph, &weights));
    Value *scalar = build_reduce(graph, REDUCE_SUM, weighted, axes_between(0, weighted->shape.rank), false);
    double worst = 0;
    int checked = 0;
    for (int index = 0; index < graph->variables.count; index++) {
        Value *input = graph->variables.items[index];
        if (input->dtype == DTYPE_F64) {
            Value *gradient = NULL;
            build_gradients(
                graph,
                &(Differentiation){.output_count = 1, .outputs = &scalar, .input_count = 1, .inputs = &input},
                &gradient);
            Tensor derived = reference_value(graph, gradient);
            Tensor measured = finite_differences(graph, scalar, &input->variable->initial.stored);
            worst = fmax(worst, tensor_distance(&derived, &measured, 1));
            checked++;
        }
    }
    REQUIRE(checked > 0);
    return worst;
}
