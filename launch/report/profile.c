#include "report/report.h"
#include "report/table.h"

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
