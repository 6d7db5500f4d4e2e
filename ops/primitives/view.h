/* The primitives that only look at their operand in another way. None has attributes: the rule says all. */
#ifndef WEFT_OPS_PRIMITIVES_VIEW_H
#define WEFT_OPS_PRIMITIVES_VIEW_H

#include "ops/op.h"

extern const Op op_arrange; /* Transposes, broadcasts, and adds or drops axes of 1. */
extern const Op op_reshape; /* With the operand's own shape it is the identity. */
extern const Op op_stop_gradient;

/* Its factors are the smallest groups of dimensions that have the same product on both sides. */
Rule reshape_rule(const Shape *from, const Shape *to);

/* The transpose of arranging a tensor of `shape` that maps as `narrow` into x, which maps as `wide`. */
Value *build_sum_along(Graph *graph, Value *x, const Mapping *wide, const Mapping *narrow, Shape shape);

/* Arranges x, which maps as `narrow`, into a tensor of `shape` that maps as `wide`. */
Value *build_spread_along(Graph *graph, Value *x, const Mapping *narrow, const Mapping *wide, Shape shape);

#endif
