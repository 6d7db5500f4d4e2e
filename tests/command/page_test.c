/* weft plan --html, and the parts of the report that only it draws. */
#include "tests/command/shell.h"
#include "tests/command/transformer.h"

#include <string.h>

#define CHROMIUM "/usr/bin/chromium"
#define HOSTILE "</script><img src=x onerror=alert(1)><!--@script@"

static const char *write_job(void) {
    return test_write_text(
        "<i>.yaml",
        "model:\n"
        "  inputs: {x: {shape: [64, 32]}}\n"
        "  params: {v: {shape: [32, 32]}, w: {shape: [32, 32]}}\n"
        "  nodes:\n"
        "    - {name: block.first, op: MatMul, in: [x, v], out: [a]}\n"
        "    - {name: block.bend, op: Tanh, in: [a], out: ['" HOSTILE "']}\n"
        "    - {name: '" HOSTILE "', op: MatMul, in: ['" HOSTILE "', w], out: [y]}\n"
        "  outputs: [y]\n"
        "loss: {kind: mse, target: t}\n"
        "optimizer: {kind: sgd}\n"
        "parallel: {mode: data_parallel, ranks: 4, stages: [['block.*'], ['<*']], microbatches: 4}\n");
}

static const json_t *plan_page(const char *assignment) {
    return PLAN(write_job(), "--html", test_path("plan.html"), "--rank=0", "--set", assignment);
}

static json_int_t largest_of(const json_t *rows, const char *key) {
    json_int_t most = 0;
    for (size_t index = 0; index < json_array_size(rows); index++) {
        const json_int_t amount = json_integer_value(json_object_get(json_array_get(rows, index), key));
        most = amount > most ? amount : most;
    }
    return most;
}

TEST(page, live_memory_has_the_saved_activation_and_fits_the_workspace) {
    const json_t *report = plan_page("parallel={ranks: 1}");
    const json_int_t live = largest_of(json_object_get(report, "program"), "live_bytes");
    CHECK(live >= (json_int_t)sizeof(float[64][32]));
    CHECK(live <= json_integer_value(json_object_get(json_object_get(report, "memory"), "activations")));
}

TEST(page, a_stage_holds_more_while_micro_batches_are_under_way) {
    const json_t *stages = json_object_get(json_object_get(plan_page("train.seed=0"), "pipeline"), "stages");
    const json_t *timeline = json_object_get(json_array_get(stages, 0), "timeline");
    const json_t *last = json_array_get(timeline, json_array_size(timeline) - 1);
    const json_int_t gradient = sizeof(float[32][32]);
    const json_int_t activation = sizeof(float[8][32]);
    CHECK(json_integer_value(json_object_get(last, "left_bytes")) == gradient);
    CHECK(largest_of(timeline, "held_bytes") >= gradient + 2 * activation);
}

TEST(page, names_stay_text) {
    plan_page("train.seed=0");
    const char *page = file_text(test_path("plan.html"));
    CHECK(!strstr(page, "<img") && !strstr(page, "<!--") && !strstr(page, "<i>"));
    CHECK_STOPPED(WEFT("plan", write_job(), "--html", test_path("no/plan.html")), 2, "no/plan.html");
    CHECK_STOPPED(WEFT("plan", write_job(), "--html", "/dev/full"), 1, "No space left");
    if (is_missing(CHROMIUM)) {
        return;
    }
    const Outcome shown =
        shell("HOME=$PWD " CHROMIUM " --headless --no-sandbox --disable-gpu --user-data-dir=browser "
              "'--host-resolver-rules=MAP * ~NOTFOUND' --dump-dom plan.html");
    CHECK_SUCCEEDED(shown);
    CHECK(strstr(shown.out, "<body data-shown-after=") != NULL);
    CHECK(strstr(shown.out, "<td class=\"\">&lt;/script&gt;&lt;img src=x") != NULL);
    CHECK(strstr(shown.out, "4 micro-batches") && strstr(shown.out, "row module"));
}
