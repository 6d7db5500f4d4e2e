#include "report/report.h"
#include "report/table.h"

void report_print_inspection(const json_t *inspection, FILE *out) {
    static const Column TENSORS[] = {{"name", "name"},
                                     {"type", "dtype"},
                                     {"shape", "shape"},
                                     {"size", "bytes", AS_BYTES},
                                     {"trainable", "trainable"},
                                     {"blocks", "blocks"},
                                     {0}};
    static const Column INPUTS[] = {{"name", "name"}, {"type", "dtype"}, {"shape", "shape"}, {0}};
    static const Column DIMENSIONS[] = {{"name", "name"}, {"extent", "extent"}, {0}};
    static const Column ALIASES[] = {{"name", "name"}, {"is", "tensor"}, {0}};
    static const Column NODES[] = {
        {"node", "name"}, {"op", "op"}, {"module", "module"}, {"shapes of its inputs", "shapes"}, {0}};
    static const struct {
        const char *title;
        const char *key;
        const Column *columns;
    } TABLES[] = {{"Inputs", "inputs", INPUTS},
                  {"The shapes below assume", "dims", DIMENSIONS},
                  {"Outputs", "outputs", TENSORS},
                  {"Parameters", "parameters", TENSORS},
                  {"Tied names", "aliases", ALIASES},
                  {"Buffers", "buffers", TENSORS},
                  {"Nodes, which annotations match by name or module", "nodes", NODES},
                  {"Tensors", "tensors", TENSORS}};
    if (json_object_get(inspection, "step")) {
        fprintf(out, "A checkpoint after step %s, with batches of %s.\n",
                field(inspection, "step", AS_TEXT).text, field(inspection, "batch", AS_TEXT).text);
    } else if (json_object_get(inspection, "nodes")) {
        fprintf(out, "A model with %s trainable and %s frozen parameters.\n",
                field(inspection, "trainable_elements", AS_TEXT).text,
                field(inspection, "frozen_elements", AS_TEXT).text);
    } else {
        fprintf(out, "A safetensors file of %zu tensor(s).\n",
                json_array_size(json_object_get(inspection, "tensors")));
    }
    if (json_object_get(inspection, "warning")) {
        fprintf(out, "%s\n", field(inspection, "warning", AS_TEXT).text);
    }
    for (size_t index = 0; index < sizeof TABLES / sizeof *TABLES; index++) {
        const json_t *rows = json_object_get(inspection, TABLES[index].key);
        if (json_array_size(rows)) {
            print_table(TABLES[index].title, rows, TABLES[index].columns, out);
        }
    }
}
