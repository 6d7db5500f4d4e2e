/* Building small graphs in tests, and checking them against independent truths. */
#ifndef WEFT_TESTS_SUPPORT_GRAPHS_H
#define WEFT_TESTS_SUPPORT_GRAPHS_H

#include "ops/build.h"
#include "tests/support/values.h"

/* On the test's arena and error. */
Graph *test_graph(void);

/* An input whose Variable stores these elements as its initial value, where the helpers below find them. */
Value *given_input(Graph *graph, Tensor elements);
Value *random_input(Graph *graph, Dice *dice, DType dtype, Shape shape);

/* The value by the reference kernels, from the variables' stored elements. */
Tensor reference_value(const Graph *graph, Value *value);

/* How far the gradient of a random weighting of `output`, for every f64 variable, is from finite differences,
 * as tensor_distance measures it. */
double gradient_error(Graph *graph, Dice *dice, Value *output);

#endif
