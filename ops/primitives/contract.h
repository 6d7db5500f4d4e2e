/* The contraction of two operands. It has no attributes, and each factor is in at least two of its three
 * tensors. */
#ifndef WEFT_OPS_PRIMITIVES_CONTRACT_H
#define WEFT_OPS_PRIMITIVES_CONTRACT_H

#include "ops/op.h"

extern const Op op_contract;

#endif
