/* Sparse tensors as values of a graph, and their products, built on lookups. */
#ifndef WEFT_OPS_SPARSE_H
#define WEFT_OPS_SPARSE_H

#include "core/graph.h"

/* By rows: indices [count] and values [count, shape's others...].
 * By coordinates: indices [batch..., count, D] and values [batch..., count], for the shape [batch..., D
 * more]. */
typedef struct {
    bool by_rows;
    Value *indices;
    Value *values;
    Shape shape;
} Sparse;

/* In each of these, an index that is negative or too large is an error when the graph runs. */
Value *build_dense_of_sparse(Graph *graph, const Sparse *sparse);

/* The matrix product of a sparse [batch..., m, k] and a dense [batch..., k, n] or [k], or else of a dense
 * [batch..., n, m] or [m] and the sparse one. Batches broadcast. */
Value *build_sparse_product(Graph *graph, const Sparse *sparse, Value *dense, bool sparse_first);

#endif
