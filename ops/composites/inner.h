/* What composites share that work along some axes of their first operand. */
#ifndef WEFT_OPS_COMPOSITES_INNER_H
#define WEFT_OPS_COMPOSITES_INNER_H

#include "ops/op.h"

/* Gives a rule the factors of x, its first operand, with `axes` inner. `statistic` gets the mapping of a
 * tensor that has those axes as 1. False, with the graph's error set, if x is not floating or lacks an axis.
 */
bool inner_rule(Graph *graph, Rule *rule, const Value *x, Axes axes, Mapping *statistic);

/* The axes of a composite's first operand that have inner factors. */
Axes inner_axes(const Node *node);

#endif
