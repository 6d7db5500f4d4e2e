/* Gathering by index, and scattering, which is its transpose. */
#ifndef WEFT_OPS_PRIMITIVES_LOOKUP_H
#define WEFT_OPS_PRIMITIVES_LOOKUP_H

#include "ops/op.h"

extern const Op op_gather;       /* table, indices */
extern const Op op_scatter;      /* updates, indices */
extern const Op op_scatter_into; /* table, updates, indices */

/* Like build_take_along, but a negative label is an error too, and errors speak of labels. */
Value *build_take_label(Graph *graph, Value *scores, Value *labels, int axis);

/* build_take along the first axis, where a negative index is an error. */
Value *build_take_strictly(Graph *graph, Value *table, Value *indices);

#endif
