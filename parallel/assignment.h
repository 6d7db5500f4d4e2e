/* A whole strategy as the partitioner takes it: cuts for every node of a graph, and a few choices beside
 * them. */
#ifndef WEFT_PARALLEL_ASSIGNMENT_H
#define WEFT_PARALLEL_ASSIGNMENT_H

#include "parallel/node_cuts.h"

/* A composite's decomposition, which stands at the graph's end, led by the composite. */
typedef struct {
    int first;
    int end;
    Value *results[MAX_RESULTS];
} Expansion;

typedef struct {
    NodeCuts cuts; /* For a variable that lasts, they say where it is kept. */
    bool forced;   /* Runs with just these cuts, where the partitioner would otherwise know better. */
    bool repeated; /* The backward pass computes it, or gathers it, again instead of keeping it. */
    int chunk;     /* Its part of a pipeline. */
    const Expansion *expansion;
} NodeChoice;

typedef struct {
    Graph *graph;
    LayoutPool *pool;
    int ranks;
    int node_size; /* Ranks that share memory. */
    int microbatches;
    int step_node_count;   /* The nodes before the decompositions. */
    NodeChoice *nodes;     /* By node id. */
    const Layout **pinned; /* By value id: NULL, or a layout that the value takes as soon as it is made. */
} Assignment;

/* Appends every composite's decomposition to the graph, and starts with nothing cut. */
Assignment *assignment_create(Graph *graph, LayoutPool *pool, int ranks, int node_size);

/* Back to nothing cut. */
void assignment_clear(Assignment *assignment);

/* Whether the value is a variable that lasts from run to run. */
bool value_lasts(const Value *value);

/* Whether the node is made anew in each layout that a user wants, so that its own cuts cost nothing: an
 * input, a view without windows, random numbers, or anything that depends on no variable. */
bool node_is_free(const Node *node);

/* The layout in which the assignment has the value made, were it not partial. */
const Layout *assignment_layout(const Assignment *assignment, const Value *value);

#endif
