/* Rows of a Jacobian, as one batched backward pass.
 *
 * The output is seen as a matrix of samples by columns, where the samples are its first axis longer than 1.
 * As long as the backward pass keeps the samples apart, which its rules tell, one pass serves them all. */
#ifndef WEFT_OPS_JACOBIAN_H
#define WEFT_OPS_JACOBIAN_H

#include "ops/gradient.h"

/* [samples, columns] */
Shape jacobian_grid(const Shape *output);

/* The rows for some samples and columns, each an i64 vector or NULL for all. */
typedef struct {
    Value *output;
    Value *input;
    Value *samples;
    Value *columns;
    int64_t largest_bytes; /* Set by building: of the tensors that grow with the rows. */
} JacobianRows;

/* [samples * columns, the input's dimensions...] */
Value *build_jacobian_rows(Graph *graph, JacobianRows *rows);

/* A part of the grid that has at most so many rows, which follow one another. */
Shape jacobian_chunk(const Shape *grid, int64_t rows);

/* The output's dimensions, then the input's. False, with the graph's error set, if that is too large. */
bool jacobian_shape(Graph *graph, const Value *output, const Value *input, Shape *shape);

/* The whole Jacobian, put together from chunks of at most `rows` rows, or of a size of its own choice for 0.
 */
Value *build_jacobian(Graph *graph, Value *output, Value *input, int64_t rows);

/* Like build_gradients, but the new nodes are a forward pass of their own, which follows no leader. */
void build_free_gradients(Graph *graph, const Differentiation *request, Value **gradients);

#endif
