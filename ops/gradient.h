/* Reverse-mode differentiation, as a transform that adds nodes to the graph. */
#ifndef WEFT_OPS_GRADIENT_H
#define WEFT_OPS_GRADIENT_H

#include "core/graph.h"

typedef struct {
    int output_count;
    Value *const *outputs;
    Value *const *cotangents; /* One for each output. NULL, for one or for all, stands for ones. */
    int input_count;
    Value *const *inputs; /* Any floating values, not only variables. */
} Differentiation;

/* Fills `gradients` with that of sum(output * cotangent) for each input: zeros where nothing depends on it.
 * New nodes take the graph's phase, and the origin of the node that they differentiate, which leads them.
 * They are ordinary nodes, so they can be differentiated in turn. */
void build_gradients(Graph *graph, const Differentiation *request, Value **gradients);

/* A lookup's gradient before it is made dense: for each element of `indices`, one row of the table's first
 * axis. */
typedef struct {
    Value *indices;
    Value *rows; /* [indices' dimensions..., the table's other dimensions...] */
} SparseRows;

/* Whether the gradient is nothing but such rows, in which the same index may come several times. */
bool gradient_sparse_rows(const Value *gradient, SparseRows *sparse);

/* The table with the rows added. Run in place, it touches only those rows. */
Value *build_add_rows(Graph *graph, Value *table, SparseRows sparse);

#endif
