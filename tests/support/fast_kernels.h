/* Running one node's fast kernel, and checking it against the reference kernels. */
#ifndef WEFT_TESTS_SUPPORT_FAST_KERNELS_H
#define WEFT_TESTS_SUPPORT_FAST_KERNELS_H

#include "ops/op.h"
#include "tests/support/graphs.h"

/* The node's call on these operands, with scratch, and with results in the order that its kernel prefers. */
Call fast_call(const Node *node, const Tensor *operands, int threads);

/* The largest tensor_distance of the fast kernel's results from the reference kernels', over every
 * instruction set, one thread and several, and random strides. */
double fast_kernel_error(const Graph *graph, const Node *node, Dice *dice);

#endif
