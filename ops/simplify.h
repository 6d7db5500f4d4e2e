/* Tidies a forward graph before it is differentiated. */
#ifndef WEFT_OPS_SIMPLIFY_H
#define WEFT_OPS_SIMPLIFY_H

#include "core/graph.h"

/* Returns a graph with the same variables, outputs and updates, in which composites that an exporter spelled
 * out are composites again and dead nodes are gone. It never merges away a node whose origin is annotated, or
 * whose result has another use. Results keep their values up to rounding, with two exceptions about NaN:
 * attention gives zeros for a wholly masked row even where its softmax gave NaN, and a softmax whose NaNs
 * were replaced to that end now passes on those that come from its input. */
Graph *graph_simplify(const Graph *graph);

#endif
