/* The primitives without operands. */
#ifndef WEFT_OPS_PRIMITIVES_SOURCE_H
#define WEFT_OPS_PRIMITIVES_SOURCE_H

#include "ops/op.h"

extern const Op op_variable; /* Has no kernel. */
extern const Op op_constant; /* Its kernel copies the block out of Value.constant. */
extern const Op op_iota;

/* Whether every element is one known number: a constant, seen through views. */
bool value_is_uniform(const Value *value, double *number);

#endif
