/* Running one node's kernels on blocks, as a rank would. */
#ifndef WEFT_TESTS_SUPPORT_CALLS_H
#define WEFT_TESTS_SUPPORT_CALLS_H

#include "ops/op.h"
#include "tests/support/values.h"

typedef enum { ORDER_ROW_MAJOR, ORDER_CHANNELS_LAST, ORDER_ANY } BlockOrder;

/* The call on a random block of each free factor that no result is reduced over. Operands have the halos that
 * the rule asks for, and sometimes more. Every tensor is a fresh copy, and the results hold rubbish. */
Call random_block_call(Dice *dice, const Call *whole, BlockOrder order);

/* Full of NaN, and ending where the allocation does. The caller frees it. */
void *poisoned_scratch(int64_t bytes);

void run_fast_kernel(Call *call);

/* How far the call's results are from their places in the whole call's. */
double block_call_error(const Call *call, const Call *whole);

/* The node's call on whole tensors, with its results computed by the reference kernel. */
Call reference_call(const Graph *graph, const Node *node);

#endif
