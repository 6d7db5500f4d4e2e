/* Adding nodes to a sharded graph, and those that bring a value from one layout to another. */
#ifndef WEFT_PARALLEL_CONVEY_H
#define WEFT_PARALLEL_CONVEY_H

#include "parallel/sharded.h"

/* Appends a copy of a node, on sharded operands, whose results have these layouts. */
Node *sharded_append(Sharded *sharded, const Node *node, Value *const *operands,
                     const Layout *const *layouts);

/* The value in a layout of any shape with as many elements: by views where each rank has what it needs, and
 * else by moves, which carry the name. `reduced`, unless NULL, gets the first value on the way that is not
 * partial. */
Value *sharded_convey(Sharded *sharded, Value *value, const Layout *layout, const char *name,
                      Value **reduced);

/* The most elements that a rank would receive. */
int64_t sharded_convey_cost(const Sharded *sharded, const Value *value, const Layout *layout);

#endif
