#include "report.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { CELL_SIZE = 256, WIDEST_COLUMN = 48, MOST_COLUMNS = 12 };

typedef enum { AS_TEXT, AS_BYTES, AS_SECONDS, AS_FLOPS, AS_NUMBER } Format;

typedef struct {
    const char *title;
    const char *key;
    Format format;
} Column;

typedef struct {
    char text[CELL_SIZE];
} Cell;

static Cell scaled(double amount, double step, const char *const *units) {
    for (; amount >= step && units[1]; units++) {
        amount /= step;
    }
    Cell cell;
    snprintf(cell.text, sizeof cell.text, "%.*f %s",
             amount >= 100 || amount == (double)(long)amount ? 0 : 1 + (amount < 10), amount, *units);
    return cell;
}

static Cell plain(const json_t *value) {
    Cell cell = {""};
    if (json_is_string(value) || json_is_boolean(value)) {
        snprintf(cell.text, sizeof cell.text, "%s",
                 json_is_string(value) ? json_string_value(value)
                 : json_is_true(value) ? "yes"
                                       : "");
    } else if (value) {
        json_dumpb(value, cell.text, sizeof cell.text - 1, JSON_ENCODE_ANY);
    }
    for (char *character = cell.text; *character; character++) { /* A name must not steer the terminal. */
        if ((unsigned char)*character < ' ' || *character == '\x7f') {
            *character = '?';
        }
    }
    return cell;
}

static Cell field(const json_t *object, const char *key, Format format) {
    const json_t *value = json_object_get(object, key);
    switch (format) {
    case AS_BYTES:
        return scaled(json_number_value(value), 1024,
                      (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
    case AS_SECONDS:
        return scaled(json_number_value(value) * 1e6, 1000, (const char *const[]){"us", "ms", "s", NULL});
    case AS_FLOPS:
        return scaled(json_number_value(value), 1000,
                      (const char *const[]){"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", NULL});
    case AS_NUMBER: {
        Cell cell = {""};
        if (json_number_value(value) > 0) {
            snprintf(cell.text, sizeof cell.text, "%.*f", json_is_integer(value) ? 0 : 1,
                     json_number_value(value));
        }
        return cell;
    }
    default:
        return plain(value);
    }
}

static void print_row(const json_t *row, const Column *columns, const int *widths, FILE *out) {
    int owed = 2; /* Spaces are written only before text, so that no line ends in any. */
    for (int index = 0; columns[index].title; index++) {
        const Cell cell = field(row, columns[index].key, columns[index].format);
        const char *text = row ? cell.text : columns[index].title;
        const int spare = widths[index] > (int)strlen(text) ? widths[index] - (int)strlen(text) : 0;
        if (widths[index] > 0 && *text) {
            fprintf(out, "%*s%s", owed + (columns[index].format == AS_TEXT ? 0 : spare), "", text);
            owed = 2 + (columns[index].format == AS_TEXT ? spare : 0);
        } else if (widths[index] > 0) {
            owed += widths[index] + 2;
        }
    }
    fputc('\n', out);
}

/* Columns end with an empty one. A column that no row fills is left out. */
static void print_table(const char *title, const json_t *rows, const Column *columns, FILE *out) {
    fprintf(out, "\n%s%s\n", title, json_array_size(rows) ? "" : ": none");
    int widths[MOST_COLUMNS] = {0};
    for (int index = 0; columns[index].title; index++) {
        for (size_t row = 0; row < json_array_size(rows); row++) {
            const int width =
                (int)strlen(field(json_array_get(rows, row), columns[index].key, columns[index].format).text);
            widths[index] = width > widths[index] ? width : widths[index];
        }
        const int least = widths[index] ? (int)strlen(columns[index].title) : 0;
        widths[index] = widths[index] < least           ? least
                        : widths[index] > WIDEST_COLUMN ? WIDEST_COLUMN
                                                        : widths[index];
    }
    for (size_t row = 0; json_array_size(rows) && row <= json_array_size(rows); row++) {
        print_row(row ? json_array_get(rows, row - 1) : NULL, columns, widths, out);
    }
}

static void print_memory(const json_t *plan, FILE *out) {
    static const char *const KINDS[] = {"parameters", "optimizer", "inputs", "activations",
                                        "scratch",    "staging",   "runtime"};
    const json_t *memory = json_object_get(plan, "memory");
    fprintf(out, "\nMemory of rank %s, the fullest\n", field(memory, "rank", AS_TEXT).text);
    for (size_t index = 0; index < sizeof KINDS / sizeof *KINDS; index++) {
        fprintf(out, "  %-12s%10s\n", KINDS[index], field(memory, KINDS[index], AS_BYTES).text);
    }
    fprintf(out, "  %-12s%10s", "peak", field(plan, "peak_bytes", AS_BYTES).text);
    if (json_is_integer(json_object_get(memory, "limit"))) {
        fprintf(out, " of the %s allowed\n", field(memory, "limit", AS_BYTES).text);
    } else {
        fprintf(out, ", with no limit applied\n");
    }
}

static void print_pipeline(const json_t *plan, FILE *out) {
    static const Column STAGES[] = {{"stage", "stage"},
                                    {"ranks", "ranks"},
                                    {"busy", "seconds", AS_SECONDS},
                                    {"peak", "peak_bytes", AS_BYTES},
                                    {0}};
    const json_t *pipeline = json_object_get(plan, "pipeline");
    if (pipeline) {
        print_table("Stages", json_object_get(pipeline, "stages"), STAGES, out);
        fprintf(out, "  %s micro-batches, and a bubble of %s\n",
                field(pipeline, "microbatches", AS_TEXT).text,
                field(plan, "bubble_seconds", AS_SECONDS).text);
    }
}

static void print_time(const char *title, const json_t *estimate, FILE *out) {
    fprintf(out, "  %-22s%9s = %s compute + %s communication%s, in %s\n", title,
            field(estimate, "step_seconds", AS_SECONDS).text,
            field(estimate, "compute_seconds", AS_SECONDS).text,
            field(estimate, "communication_seconds", AS_SECONDS).text,
            json_number_value(json_object_get(estimate, "bubble_seconds")) > 0 ? " + the bubble" : "",
            field(estimate, "peak_bytes", AS_BYTES).text);
}

static void print_assumptions(const json_t *cluster, FILE *out) {
    fprintf(
        out,
        "\nAssumed (see parallel.cluster): %s node(s) of %s rank(s), %s a package, with %s thread(s) each;\n",
        field(cluster, "nodes", AS_TEXT).text, field(cluster, "ranks_per_node", AS_TEXT).text,
        field(cluster, "ranks_per_package", AS_TEXT).text, field(cluster, "threads", AS_TEXT).text);
    fprintf(out, "  %s/s and %s/s of memory a core; %s/s and %s in a package, %s/s and %s between nodes.\n",
            field(cluster, "flops", AS_FLOPS).text, field(cluster, "memory_bandwidth", AS_BYTES).text,
            field(cluster, "package_bandwidth", AS_BYTES).text,
            field(cluster, "package_latency", AS_SECONDS).text,
            field(cluster, "network_bandwidth", AS_BYTES).text,
            field(cluster, "network_latency", AS_SECONDS).text);
}

static void print_summary(const json_t *plan, FILE *out) {
    const json_t *model = json_object_get(plan, "model");
    const json_t *gap = json_object_get(plan, "optimality_gap");
    fprintf(out, "\nPredicted step\n");
    print_time("this plan", plan, out);
    if (json_object_get(plan, "data_parallel")) {
        print_time("plain data parallelism", json_object_get(plan, "data_parallel"), out);
    }
    if (gap) {
        fprintf(out, "  No candidate is more than %.2f%% faster under the cost model.\n",
                100 * json_number_value(gap));
    }
    print_assumptions(json_object_get(plan, "cluster"), out);
    if (model) {
        fprintf(out, "Model: %s trainable and %s frozen tensor(s), %s dropout(s).\n",
                field(model, "trainable_tensors", AS_TEXT).text, field(model, "frozen_tensors", AS_TEXT).text,
                field(model, "dropouts", AS_TEXT).text);
    }
    fprintf(out,
            "Verified for %s rank(s) in %s: every element is covered, every partial value is reduced once,\n",
            field(plan, "ranks", AS_TEXT).text, field(plan, "mode", AS_TEXT).text);
    fprintf(out, "  and the ranks' moves are in one order.\n");
}

void report_print(const json_t *plan, FILE *out) {
    static const Column NODES[] = {{"node", "name"},   {"op", "op"},
                                   {"stage", "stage"}, {"shard", "shard"},
                                   {"from", "source"}, {"recomputed", "recomputed"},
                                   {"note", "note"},   {0}};
    static const Column TENSORS[] = {{"tensor", "name"},   {"kind", "kind"},
                                     {"type", "dtype"},    {"block", "block_bytes", AS_BYTES},
                                     {"layout", "layout"}, {0}};
    static const Column MOVES[] = {{"tensor", "tensor"},
                                   {"phase", "phase"},
                                   {"kind", "kind"},
                                   {"group", "group"},
                                   {"received", "max_received_bytes", AS_BYTES},
                                   {"from", "from"},
                                   {"to", "to"},
                                   {0}};
    static const Column TASKS[] = {{"segment", "segment"},
                                   {"kernel", "kernel"},
                                   {"for", "name"},
                                   {"slices", "slices"},
                                   {"work", "flops", AS_FLOPS},
                                   {"traffic", "bytes", AS_BYTES},
                                   {"time", "seconds", AS_SECONDS},
                                   {0}};
    fprintf(out, "In a layout or a group, /4@2 is a cut in 4 by (rank / 2) %% 4, and /4 one by rank %% 4.\n");
    print_table("Nodes", json_object_get(plan, "nodes"), NODES, out);
    print_table("Tensors", json_object_get(plan, "tensors"), TENSORS, out);
    print_table("Moves", json_object_get(plan, "moves"), MOVES, out);
    if (json_object_get(plan, "program")) {
        char title[2 * CELL_SIZE];
        snprintf(title, sizeof title, "Program of rank %s", field(plan, "rank", AS_TEXT).text);
        print_table(title, json_object_get(plan, "program"), TASKS, out);
    }
    print_pipeline(plan, out);
    print_memory(plan, out);
    print_summary(plan, out);
}

static double amount(const json_t *row, const char *key) {
    return json_number_value(json_object_get(row, key));
}

/* Returns the rows' seconds. */
static double add_rates(const json_t *rows) {
    double total = 0;
    for (size_t index = 0; index < json_array_size(rows); index++) {
        total += amount(json_array_get(rows, index), "seconds");
    }
    for (size_t index = 0; index < json_array_size(rows); index++) {
        json_t *row = json_array_get(rows, index);
        const double seconds = amount(row, "seconds");
        if (seconds > 0) {
            json_object_set_new(row, "share", json_real(100 * seconds / total));
            json_object_set_new(row, "gigaflops", json_real(amount(row, "flops") / seconds / 1e9));
            json_object_set_new(row, "gigabytes", json_real(amount(row, "bytes") / seconds / 1e9));
            json_object_set_new(row, "imbalance",
                                json_real(100 * (amount(row, "slowest_seconds") / seconds - 1)));
        }
    }
    return total;
}

void report_print_profile(const char *text, FILE *out) {
    static const Column COLUMNS[] = {{"kernel", "kernel"},
                                     {"phase", "phase"},
                                     {"time", "seconds", AS_SECONDS},
                                     {"predicted", "predicted_seconds", AS_SECONDS},
                                     {"%", "share", AS_NUMBER},
                                     {"GFLOP/s", "gigaflops", AS_NUMBER},
                                     {"traffic", "bytes", AS_BYTES},
                                     {"GB/s", "gigabytes", AS_NUMBER},
                                     {"imbalance %", "imbalance", AS_NUMBER},
                                     {"slices", "slices", AS_NUMBER},
                                     {"result", "shape"},
                                     {"for", "name"},
                                     {0}};
    json_t *profile = json_loads(text, 0, NULL);
    add_rates(json_object_get(profile, "tasks"));
    const double seconds = add_rates(json_object_get(profile, "kernels"));
    print_table("Tasks of a step, in order", json_object_get(profile, "tasks"), COLUMNS, out);
    print_table("Totals", json_object_get(profile, "kernels"), COLUMNS, out);
    fprintf(out, "\nKernels and moves take %.3f ms of a step.\n", 1e3 * seconds);
    json_decref(profile);
}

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
