/* The nodes of a step that the partitioner takes, in order. */
#ifndef WEFT_PARALLEL_SEQUENCE_H
#define WEFT_PARALLEL_SEQUENCE_H

#include "parallel/assignment.h"

typedef struct {
    LIST(const Node *)
    nodes;             /* The live ones, with decompositions in place of the composites that need them. */
    Value **stand_ins; /* By value id: the decomposition's value for a composite's, else the value itself. */
    int *uses;         /* By value id. */
} Sequence;

Sequence sequence_create(const Assignment *assignment, Arena *arena);

#endif
