#include "ops/simplify.h"

#include "ops/rewrite.h"

Graph *graph_simplify(const Graph *graph) {
    return graph_rewrite(graph, NULL, NULL).target;
}
