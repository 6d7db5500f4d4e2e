#ifndef WEFT_OPS_COMPOSITES_NORMALIZE_H
#define WEFT_OPS_COMPOSITES_NORMALIZE_H

#include "core/graph.h"

/* A graph in which each norm over the first axis, as BatchNorm is, takes each of `groups` equal parts of that
 * axis by itself. Its statistics are the mean of the parts'. */
Graph *graph_normalize_by_group(const Graph *graph, int groups);

#endif
