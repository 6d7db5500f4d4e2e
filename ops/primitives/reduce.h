/* The reduction primitive. Its rule names the reduction, and its result keeps the operand's order of axes. */
#ifndef WEFT_OPS_PRIMITIVES_REDUCE_H
#define WEFT_OPS_PRIMITIVES_REDUCE_H

#include "ops/op.h"

extern const Op op_reduce;

/* The axes of a node's first operand whose factors this result lacks. */
Axes node_reduced_axes(const Node *node, int result);

/* How a node gathers the elements of its first operand into groups: the sum of each group, and its transpose.
 */
typedef struct {
    Value *(*sum)(Graph *graph, const Node *node, Value *elements);
    Value *(*spread)(Graph *graph, const Node *node, Value *groups);
} Grouping;

/* The gradient of a node that reduces such groups by its rule's reduction. */
Value *build_reduction_gradient(Graph *graph, const Pullback *pullback, const Grouping *grouping);

#endif
