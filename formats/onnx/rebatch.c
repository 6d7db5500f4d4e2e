#include "formats/onnx/importer.h"

Graph *graph_rebatch(Graph *graph, int64_t baked, int64_t batch) {
    if (baked != batch) {
        graph_refuse(graph, "its shapes are constants");
    }
    return graph;
}
