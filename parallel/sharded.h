/* The sharded graph: what the partitioner makes of a step, the same for all ranks.
 *
 * Values keep their whole shapes and gain a layout. A rank runs a node by giving its kernel its own blocks,
 * which hold all that the kernel needs, and a reshape is a reshape of the block. Only move nodes communicate.
 * Ranks may reorder the other nodes as they like, but must all start the moves in one order.
 *
 * Composites are left only where their fast kernel runs them. An input, or a constant, is there once for each
 * layout that needs it, and any other variable is there once. An update has its variable's layout. No output
 * is partial. */
#ifndef WEFT_PARALLEL_SHARDED_H
#define WEFT_PARALLEL_SHARDED_H

#include "ops/op.h"
#include "parallel/layouts/layout.h"

typedef struct {
    Graph *graph;
    int ranks;
    int node_size;    /* Ranks that share memory. */
    int microbatches; /* With more than 1, the ranks are the virtual ones of pipeline/microbatch.h. */
    LayoutPool *pool;
    LIST(const Layout *) layouts; /* By value id. */
} Sharded;

/* Gives its operand another layout. It has no kernel: see runtime/exchange.h. */
extern const Op op_move;

/* The same where each rank's new block is a box within its old one, and so a view. */
extern const Op op_narrow;

/* Reduces a partial value over the micro-batches. Only a graph that is yet to be split into a pipeline has
 * it. */
extern const Op op_accumulate;

static inline const Layout *sharded_layout(const Sharded *sharded, const Value *value) {
    return sharded->layouts.items[value->id];
}

#endif
