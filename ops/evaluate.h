/* Runs a graph on whole tensors with the reference kernels alone. It folds constants, and is the tests'
 * truth. */
#ifndef WEFT_OPS_EVALUATE_H
#define WEFT_OPS_EVALUATE_H

#include "core/graph.h"

/* `tensors` is indexed by value id. A value whose tensor has data is given, and the rest that `wanted` depend
 * on are computed into the arena, dense and row-major. It is an error to depend on a variable that is not
 * given. */
bool evaluate_values(const Graph *graph, Value *const *wanted, int count, Tensor *tensors, Arena *arena,
                     Error *error);

/* Whether the value depends on no variable, so that evaluate_constant can compute it. */
bool value_is_static(const Value *value);

/* A static value's elements, in the graph's arena. NULL, with the graph's error set, for any other value. */
const Tensor *evaluate_constant(Graph *graph, Value *value);

#endif
