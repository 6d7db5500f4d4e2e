/* What the command does, a C program does through the public headers. */
#include "tests/command/linear_model.h"

#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

typedef struct {
    int kinds[WEFT_EVENT_WARNING + 1];
    double losses[STEPS];
} Seen;

static void observe(const WeftEvent *event, void *context) {
    Seen *seen = context;
    seen->kinds[event->kind]++;
    if (event->kind == WEFT_EVENT_STEP) {
        seen->losses[event->step - 1] = event->loss;
    }
}

TEST(library, trains_a_job_again_after_a_failure) {
    LinearModel model = linear_model_create();
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    Seen seen = {0};
    REQUIRE(weft_world_create(&world) == WEFT_OK && weft_job_read(model.job, &job) == WEFT_OK);
    CHECK(weft_job_set(job, "train.seed=soon") == WEFT_OK);
    CHECK(weft_job_train(job, world, observe, &seen) == WEFT_BAD_INPUT);
    CHECK(strstr(weft_error_message(), "train.seed: expected an integer") != NULL);
    CHECK(weft_job_set(job, "train.seed=3") == WEFT_OK);
    CHECK(weft_job_train(job, world, observe, &seen) == WEFT_OK && !*weft_error_message());
    weft_job_destroy(job);
    weft_world_destroy(world);

    CHECK(seen.kinds[WEFT_EVENT_START] == 1 && seen.kinds[WEFT_EVENT_STEP] == STEPS);
    CHECK(seen.kinds[WEFT_EVENT_EVALUATION] == 1 && seen.kinds[WEFT_EVENT_END] == 1);
    Tensor logged = run_metric(model.run, "loss");
    CHECK(tensor_distance(&logged, (Tensor[]){tensor_dense(seen.losses, DTYPE_F64, SHAPE(STEPS))}, 1) < 1e-8);
}

TEST(library, plans_a_job_from_text) {
    const char *text = "model:\n"
                       "  inputs: {x: {shape: [8, 2]}}\n"
                       "  nodes: [{name: bend, op: Tanh, in: [x], out: [y]}]\n"
                       "  outputs: [y]\n";
    WeftJob *job = NULL;
    char *report = NULL;
    REQUIRE(weft_job_parse(text, &job) == WEFT_OK);
    CHECK(weft_job_plan(job, (WeftPlanOptions){.ranks = 4}, &report) == WEFT_OK);
    CHECK(report && strstr(report, "\"ranks\": 4") && strstr(report, "\"trainable_tensors\": 0"));
    free(report);
    WeftPlanOptions beyond = {.ranks = 4, .with_program = true, .rank = 4};
    CHECK(weft_job_plan(job, beyond, &report) == WEFT_BAD_INPUT && !report);
    weft_job_destroy(job);
}
