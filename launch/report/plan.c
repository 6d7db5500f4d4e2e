#include "report/report.h"
#include "report/table.h"

#include <stdbool.h>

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
        fprintf(out, "  %s micro-batch(es), and a bubble of %s\n",
                field(pipeline, "microbatches", AS_TEXT).text,
                field(plan, "bubble_seconds", AS_SECONDS).text);
    }
}

static bool has_bubble(const json_t *estimate) {
    return json_number_value(json_object_get(estimate, "bubble_seconds")) > 0;
}

static void print_time(const char *title, const json_t *estimate, FILE *out) {
    fprintf(out, "  %-22s%9s = %s compute + %s communication%s, in %s\n", title,
            field(estimate, "step_seconds", AS_SECONDS).text,
            field(estimate, "compute_seconds", AS_SECONDS).text,
            field(estimate, "communication_seconds", AS_SECONDS).text,
            has_bubble(estimate) ? " + the bubble" : "", field(estimate, "peak_bytes", AS_BYTES).text);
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
    const json_t *plain = json_object_get(plan, "data_parallel");
    if (plain) { /* It keeps the stages that a job asks for. */
        print_time(has_bubble(plain) ? "data-parallel stages" : "plain data parallelism", plain, out);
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
