/* Taking a slice along one axis, and its transpose: placing slices among zeros. Their windows say where. */
#ifndef WEFT_OPS_PRIMITIVES_SLICE_H
#define WEFT_OPS_PRIMITIVES_SLICE_H

#include "ops/op.h"

extern const Op op_slice;
extern const Op op_assemble; /* Its operands never overlap. */

/* The axis along which a slice or assemble node works. */
int slice_axis(const Node *node);

/* The part of an assemble call's result that an operand fills, and the part of the operand that goes there.
 */
void assemble_places(const Call *call, int operand, Tensor *to, Tensor *from);

/* The sum of two assembled values as one node, or NULL if they are something else, overlap or are too many.
 */
Value *build_assembled_sum(Graph *graph, const Value *x, const Value *y);

/* A slice's gradient is an embedding: one piece among zeros. Those of a loop over an axis follow one another
 * along it, in either direction. The first says whether `next` continues such a series, which may be empty.
 * The second adds one up, without a pass over the whole for each term. */
bool embeddings_continue(Value *const *terms, int count, const Value *next);
Value *build_embeddings_sum(Graph *graph, Value *const *terms, int count);

#endif
