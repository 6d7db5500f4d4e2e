/* The job that weft_starting_job writes has the loss that fits its model, and plans as it is. */
#include "tests/unit/onnx/models.h"

#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

static void check_job(const char *inputs, const char *nodes, const char *expected) {
    const char *model = arena_format(
        test_arena, "{inputs: {%s}, params: {w: {shape: [6, 5]}}, nodes: [%s], outputs: [y]}", inputs, nodes);
    const char *path = test_path("job.yaml");
    char *text = NULL;
    char *report = NULL;
    WeftJob *job = NULL;
    REQUIRE(weft_starting_job(write_message("model.onnx", model_message(model)), path, &text) == WEFT_OK);
    CHECK_THAT(strstr(text, expected) != NULL, "no '%s' in:\n%s", expected, text);
    CHECK_THAT(weft_job_read(test_write_text("job.yaml", text), &job) == WEFT_OK &&
                   weft_job_plan(job, (WeftPlanOptions){.ranks = 2}, &report) == WEFT_OK,
               "%s\n%s", weft_error_message(), text);
    weft_job_destroy(job);
    free(report);
    free(text);
}

TEST(starting_job, guesses_the_loss) {
    const char *product = "{op: MatMul, in: [x, w], out: y}";
    check_job("x: {shape: [batch, 6]}", product, "kind: cross_entropy");
    check_job("x: {shape: [7, 3, 6]}", product, "kind: mse");
    check_job("x: {shape: [n, 6]}", "{op: MatMul, in: [x, w], out: z}, {op: Sigmoid, in: z, out: y}",
              "kind: bce");
    check_job("x: {shape: [n, length], dtype: i64}", "{op: Gather, in: [w, x], out: y}", "# shift: 1");
    check_job("x: {shape: [n, 6]}",
              "{op: MatMul, in: [x, w], out: z}, {op: ReduceMean, in: z, out: y, attrs: {keepdims: 0}}",
              "kind: output");
}

TEST(starting_job, settles_expressions_and_keeps_names_as_text) {
    check_job("x: {shape: [n, '2*half + 1', 6]}", "{op: MatMul, in: [x, w], out: y}", "\"half\": 32");
    check_job("labels: {shape: [n, 6]}", "{op: MatMul, in: [labels, w], out: y}", "target: true_labels");
    check_job("\"x\\nmodel: 1\": {shape: [n, \"a\\nb: [\", 6]}",
              "{op: MatMul, in: [\"x\\nmodel: 1\", w], out: y}", "kind: mse");
}
