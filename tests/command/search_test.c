/* What auto_parallel chooses, on which clusters, and within which limits. */
#include "tests/support/command.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char CONVOLUTIONS[] = "model:\n"
                                   "  inputs: {x: {shape: [16, 16, 32, 32], dtype: f32}}\n"
                                   "  params: {a: {shape: [16, 16, 3, 3], init: kaiming},\n"
                                   "           b: {shape: [16, 16, 3, 3], init: kaiming}}\n"
                                   "  nodes:\n"
                                   "    - {name: first, op: Conv, in: [x, a], out: [h]}\n"
                                   "    - {name: second, op: Conv, in: [h, b], out: [out]}\n"
                                   "  outputs: [out]\n"
                                   "loss: {kind: mse, output: out, target: y}\n"
                                   "optimizer: {kind: sgd, lr: 0.1}\n";

static const char *dense_job(int batch, int width, int hidden) {
    return test_write_text(
        "dense.yaml",
        TEXT("model:\n"
             "  inputs: {x: {shape: [%d, %d], dtype: f32}}\n"
             "  params: {a: {shape: [%d, %d], init: xavier}, b: {shape: [%d, %d], init: xavier}}\n"
             "  nodes:\n"
             "    - {name: up, op: MatMul, in: [x, a], out: [h]}\n"
             "    - {name: bend, op: Relu, in: [h], out: [r]}\n"
             "    - {name: down, op: MatMul, in: [r, b], out: [out]}\n"
             "  outputs: [out]\n"
             "loss: {kind: mse, output: out, target: y}\n"
             "optimizer: {kind: adam}\n",
             batch, width, width, hidden, hidden, width));
}

static void release_json(void *value) {
    json_decref(value);
}

static const json_t *plan_of(const char *job, const char *parallel) {
    const Outcome outcome = WEFT("plan", job, "--json", "--set", TEXT("parallel={%s}", parallel));
    REQUIRE(CHECK_SUCCEEDED(outcome));
    json_t *plan = json_loads(outcome.out, 0, NULL);
    REQUIRE(plan);
    arena_defer(test_arena, release_json, plan);
    return plan;
}

/* `section` is NULL for the plan's own keys. */
static double figure(const json_t *plan, const char *section, const char *key) {
    const json_t *value = json_object_get(section ? json_object_get(plan, section) : plan, key);
    REQUIRE(json_is_number(value));
    return json_number_value(value);
}

static bool is_cut(const json_t *plan, int node, const char *shard) {
    char text[64] = "";
    json_dumpb(json_object_get(json_array_get(json_object_get(plan, "nodes"), node), "shard"), text,
               sizeof text - 1, JSON_COMPACT);
    return CHECK_THAT(!strcmp(text, shard), "node %d is cut as %s, not as %s", node, text, shard);
}

TEST(search, cuts_wide_weights_and_the_batch_of_convolutions) {
    const json_t *wide = plan_of(dense_job(32, 1024, 8192), "ranks: 2");
    is_cut(wide, 0, "[[1,1],[1,2]]");
    is_cut(wide, 2, "[[1,2],[2,1]]");
    CHECK(figure(wide, NULL, "step_seconds") < figure(wide, "data_parallel", "step_seconds"));
    CHECK(figure(wide, NULL, "optimality_gap") == 0);
    const json_t *convolutions = plan_of(test_write_text("convolutions.yaml", CONVOLUTIONS), "ranks: 4");
    is_cut(convolutions, 0, "[[4,1,1,1],[1,1,1,1]]");
    is_cut(convolutions, 1, "[[4,1,1,1],[1,1,1,1]]");
}

TEST(search, keeps_to_an_annotation_that_costs_time) {
    const char *job = dense_job(32, 1024, 8192);
    const json_t *bound = plan_of(job, "ranks: 2, shard: {up: [[2, 1], [1, 1]]}");
    is_cut(bound, 0, "[[2,1],[1,1]]");
    CHECK(figure(bound, NULL, "step_seconds") > figure(plan_of(job, "ranks: 2"), NULL, "step_seconds"));
}

TEST(search, gives_up_time_for_memory) {
    const char *job = dense_job(16384, 1024, 4096);
    const json_t *fastest = plan_of(job, "ranks: 4");
    const double limit = floor(0.9 * figure(fastest, NULL, "peak_bytes"));
    const json_t *frugal = plan_of(job, TEXT("ranks: 4, memory: %.0f", limit));
    CHECK(figure(frugal, NULL, "peak_bytes") <= limit);
    CHECK(figure(frugal, NULL, "step_seconds") >= figure(fastest, NULL, "step_seconds"));
}

static long number_after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    REQUIRE(found);
    return strtol(found + strlen(words), NULL, 10);
}

TEST(search, a_refusal_names_a_memory_and_a_rank_count_that_work) {
    const char *job = dense_job(32, 2048, 8192);
    const Outcome refusal = WEFT("plan", job, "--ranks", "2", "--set", "parallel.memory=128MiB");
    REQUIRE(CHECK_STOPPED(refusal, 2, "no plan fits in 128MiB"));
    const long memory = number_after(refusal.errors, "it takes at least ");
    const long ranks = number_after(refusal.errors, "or at least ");
    CHECK(figure(plan_of(job, TEXT("ranks: 2, memory: %ldMiB", memory)), NULL, "peak_bytes") <=
          (double)(memory << 20));
    CHECK(figure(plan_of(job, TEXT("ranks: %ld, memory: 128MiB", ranks)), NULL, "peak_bytes") <= 128 << 20);
}

/* Every later release must read this file as it is. */
TEST(search, reads_a_stored_calibration) {
    static const char STORED[] = SOURCE_FOLDER "/tests/command/stored_cluster/cluster.json";
    const char *job = dense_job(32, 64, 64);
    const json_t *plan = plan_of(job, TEXT("cluster: '%s'", STORED));
    CHECK(figure(plan, NULL, "ranks") == 8 && figure(plan, "memory", "limit") == 0x1p31);
    CHECK(figure(plan, "cluster", "threads") == 3 && figure(plan, "cluster", "ranks_per_package") == 2);
    CHECK(figure(plan, "cluster", "flops") == 50e9 && figure(plan, "cluster", "network_bandwidth") == 1.25e9);
    plan =
        plan_of(job, TEXT("cluster: {file: '%s', nodes: 1, links: {network: {bandwidth: 8Gbit/s}}}", STORED));
    CHECK(figure(plan, NULL, "ranks") == 4 && figure(plan, "cluster", "network_bandwidth") == 1e9);
    CHECK(fabs(figure(plan, "cluster", "network_latency") - 20e-6) < 1e-12);
}

TEST(search, refuses_a_bad_cluster) {
    const char *job = dense_job(32, 64, 64);
    const char *newer = test_write_text("newer.json", "{\"weft_cluster\": 2}");
    CHECK_STOPPED(WEFT("plan", job, "--set", TEXT("parallel.cluster=%s", newer)), 2,
                  "a newer one wrote this");
    CHECK_STOPPED(WEFT("plan", job, "--set", "parallel.cluster.links.network.bandwidth=25"), 2,
                  "expected a bandwidth");
    CHECK_STOPPED(WEFT("plan", job, "--set", "parallel.cluster.node=2"), 2, "did you mean 'nodes'");
    CHECK_STOPPED(WEFT("calibrate"), 2, "calibrate needs --out");
}

TEST(search, plans_for_the_cluster_that_it_has_calibrated) {
    const char *path = test_path("cluster.json");
    REQUIRE(CHECK_SUCCEEDED(WEFT("calibrate", "--ranks", "2", "--out", path)));
    const char *job = dense_job(32, 64, 64);
    const json_t *plan = plan_of(job, TEXT("cluster: '%s'", path));
    const json_t *usual = plan_of(job, "ranks: 2");
    CHECK(figure(plan, NULL, "ranks") == 2 && figure(plan, "memory", "limit") > 0);
    CHECK(figure(plan, "cluster", "flops") != figure(usual, "cluster", "flops"));
}
