/* Batching, as a transform that adds nodes to the graph. What was built on placeholders is built again with
 * one more axis in front, which each node's rule gains as a free factor. */
#ifndef WEFT_OPS_VMAP_H
#define WEFT_OPS_VMAP_H

#include "ops/op.h"

/* A value that nothing computes. No output may depend on it once the graph is planned. */
Value *build_placeholder(Graph *graph, DType dtype, Shape shape);

Value *build_moved_axis(Graph *graph, Value *x, int from, int to);

typedef struct Batcher Batcher;

/* Sees each node first, and returns true if it has dealt with it. */
typedef bool Interceptor(Batcher *batcher, const Node *node);

/* Starts with batcher_start. */
struct Batcher {
    Graph *graph;
    int64_t size;
    int first_node;
    int first_user_node;
    Table batched;
    int64_t largest_bytes;  /* Of the batched values that are no views. */
    Interceptor *intercept; /* May be NULL. */
};

/* Call it before making the placeholders. */
Batcher batcher_start(Graph *graph, int64_t size);

/* Says that `batched` has `size` of the value along its first axis. */
void batcher_set(Batcher *batcher, const Value *value, Value *batched);
Value *batcher_find(const Batcher *batcher, const Value *value); /* NULL for a value that all share. */

/* Batches what has been built since the start, up to the node `end`. */
void batcher_run(Batcher *batcher, int end);

/* The batched value, or the shared one repeated. */
Value *batcher_result(const Batcher *batcher, Value *value);

/* Builds one node on the batching's operands, and records its results. */
void batcher_apply(Batcher *batcher, Batching *batching);

/* For Op.batch. The first merges the batch into the front of an axis of its items, and the second undoes it.
 */
Value *build_folded_batch(Graph *graph, Value *x, int axis);
Value *build_unfolded_batch(Graph *graph, Value *x, int axis, int64_t size, Shape item);

/* Gives an operand the batch, if it lacks it. */
void batching_repeat(Graph *graph, Batching *batching, int operand);

#endif
