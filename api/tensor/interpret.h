/* Running nodes at once in this process, on the kernels that programs use. */
#ifndef WEFT_API_TENSOR_INTERPRET_H
#define WEFT_API_TENSOR_INTERPRET_H

#include "api/tensor/trace.h"
#include "ops/primitives/elementwise/elementwise.h"

/* Gives each wanted value as a new tensor that shares no memory. A failure lands in the graph's error. */
bool graph_interpret(Graph *graph, const Captures *captures, Value *const *wanted, int count,
                     WeftTensor **results);

/* The operands broadcast to the result. */
void interpret_map(Map map, const Tensor *operands, const Tensor *result);

#endif
