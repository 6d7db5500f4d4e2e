/* `weft train --profile` and `--trace`. */
#include "tests/command/linear_model.h"

#include <jansson.h>
#include <string.h>

TEST(profile, lists_kernels_and_moves_and_leaves_the_losses_alone) {
    LinearModel model = linear_model_create();
    const char *mode = "parallel.mode=data_parallel"; /* The search may find a plan without moves. */
    CHECK_SUCCEEDED(WEFT("train", model.job, "--ranks", "2", "--set", mode));
    Tensor plain = run_metric(model.run, "loss");
    const char *again = test_path("again");
    Outcome outcome = WEFT("train", model.job, "--ranks", "2", "--profile", "--set", mode, "--set",
                           TEXT("train.output=%s", again));
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.out, "GFLOP/s") && strstr(outcome.out, "predicted"));
    CHECK(strstr(outcome.out, "\n  contract ") && strstr(outcome.out, "\n  move "));
    CHECK(tensor_distance((Tensor[]){run_metric(again, "loss")}, &plain, 1) == 0);
}

TEST(profile, a_trace_has_each_ranks_tasks_in_order) {
    LinearModel model = linear_model_create();
    const char *path = test_path("trace.json");
    Outcome outcome = WEFT("train", model.job, "--ranks", "2", "--trace", path);
    CHECK_SUCCEEDED(outcome);
    CHECK(!strstr(outcome.out, "GFLOP/s"));
    json_t *trace = json_load_file(path, 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    double ends[2] = {0};
    for (size_t index = 0; index < json_array_size(events); index++) {
        int rank = -1;
        double start = 0;
        double length = 0;
        REQUIRE(!json_unpack(json_array_get(events, index), "{s:i, s:F, s:F}", "pid", &rank, "ts", &start,
                             "dur", &length));
        REQUIRE(rank == 0 || rank == 1);
        CHECK(start >= ends[rank] - 1e-3 && length >= 0);
        ends[rank] = start + length;
    }
    CHECK(ends[0] > 0 && ends[1] > 0);
    json_decref(trace);
}

TEST(profile, is_refused_for_other_commands) {
    CHECK_STOPPED(WEFT("plan", linear_model_create().job, "--profile"), 2,
                  "plan takes no --profile, which is for train");
}
