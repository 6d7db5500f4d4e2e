/* The partitioner: from a graph and its cuts to the sharded graph. It knows rules, and no operator. */
#ifndef WEFT_PARALLEL_PARTITION_H
#define WEFT_PARALLEL_PARTITION_H

#include "parallel/assignment.h"
#include "parallel/sharded.h"

/* Any cuts are valid. The sharded graph lives in the arena, and the assignment's graph and pool must outlive
 * it. */
Sharded *partition(const Assignment *assignment, Arena *arena);

#endif
