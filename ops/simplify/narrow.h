/* Leaving out the work whose results a slice throws away. A classifier that reads one token of a
 * transformer's output needs only that token of most of the last layer. */
#ifndef WEFT_OPS_SIMPLIFY_NARROW_H
#define WEFT_OPS_SIMPLIFY_NARROW_H

#include "core/graph.h"

/* Gives the graph itself unless that saves `least_flops`. Annotated nodes keep their shapes. */
Graph *graph_narrow(Graph *graph, double least_flops);

#endif
