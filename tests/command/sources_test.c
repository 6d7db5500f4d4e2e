/* Jobs whose inputs have their own sample counts, or whose model and data come from C. */
#include "tests/command/linear_model.h"
#include "tests/support/library.h"

/* The loss is the sum of each step's samples. */
TEST(sources, inputs_go_round_at_their_own_pace) {
    static const double LOSSES[] = {1 + 2 + 10, 3 + 1 + 20, 2 + 3 + 10};
    test_write_text("inside.csv", "inside\n1\n2\n3\n");
    test_write_text("edge.csv", "edge\n10\n20\n");
    const char *job = test_write_text(
        "job.yaml", "model:\n"
                    "  inputs: {inside: {shape: [batch], dtype: f32}, edge: {shape: [1], dtype: f32}}\n"
                    "  params: {w: {shape: [1], init: ones}}\n"
                    "  nodes:\n"
                    "    - {op: Concat, in: [inside, edge], out: [all], attrs: {axis: 0}}\n"
                    "    - {op: Mul, in: [all, w], out: [scaled]}\n"
                    "    - {op: ReduceSum, in: [scaled], out: [total]}\n"
                    "  outputs: [total]\n"
                    "loss: {kind: output}\n"
                    "data: {train: {inside: inside.csv, edge: edge.csv}}\n"
                    "optimizer: {kind: sgd, lr: 0}\n"
                    "train: {batch: 2, steps: 3, shuffle: false, output: run}\n");
    CHECK_SUCCEEDED(WEFT("train", job, "--ranks=2"));
    CHECK(tensor_distance((Tensor[]){run_metric(test_path("run"), "loss")},
                          (Tensor[]){tensor_of(DTYPE_F64, SHAPE(3), LOSSES)}, 1) == 0);
}

TEST(sources, burgers_trains_alike_on_one_and_three_ranks) {
    const char *job = SOURCE_FOLDER "/configs/burgers/job.yaml";
    Tensor losses[2];
    for (int run = 0; run < 2; run++) {
        const char *folder = test_path(TEXT("run%d", run));
        CHECK_SUCCEEDED(WEFT("train", job, TEXT("--ranks=%d", 1 + 2 * run), "--set=train.steps=40",
                             "--set=parallel.mode=data_parallel", TEXT("--set=train.output=%s", folder)));
        losses[run] = run_metric(folder, "loss");
    }
    CHECK(tensor_real(&losses[0], 39) < 0.9 * tensor_real(&losses[0], 0));
    CHECK(tensor_distance(&losses[1], &losses[0], 0) < 1e-3);
}

static WeftList *linear(const WeftList *arguments, void *context) {
    const LinearModel *model = context;
    WeftTensor *weight =
        weft_parameter_of("weight", weft_wrap((WeftDType)model->weight.dtype, WEFT_SHAPE(FEATURES, CLASSES),
                                              model->weight.data, NULL));
    WeftTensor *bias = weft_parameter_of(
        "bias", weft_wrap((WeftDType)model->bias.dtype, WEFT_SHAPE(CLASSES), model->bias.data, NULL));
    return WEFT_LIST(weft_add(weft_matmul(weft_list_item(arguments, 0), weight), bias));
}

TEST(sources, a_function_on_data_in_memory_trains_like_the_job_file) {
    test_scope();
    LinearModel model = linear_model_create();
    CHECK_SUCCEEDED(WEFT("train", model.job));
    WeftJob *job = NULL;
    WeftWorld *world = NULL;
    REQUIRE(weft_job_read(model.job, &job) == WEFT_OK && weft_world_create(&world) == WEFT_OK);
    weft_job_set(job, TEXT("train.output=%s", test_path("again")));
    weft_job_set(job, "loss.output=y");
    weft_job_set_model(job, (WeftModel){weft_function(linear, &model),
                                        WEFT_INPUTS({"x", (WeftDType)model.x.dtype, {2, {-1, FEATURES}}}),
                                        WEFT_OUTPUTS("y")});
    weft_job_set_data(job, "train", "x",
                      weft_wrap((WeftDType)model.x.dtype, WEFT_SHAPE(SAMPLES, FEATURES), model.x.data, NULL));
    const WeftStatus status = weft_job_train(job, world, NULL, NULL);
    CHECK_THAT(status == WEFT_OK, "%s", weft_error_message());
    weft_job_destroy(job);
    weft_world_destroy(world);
    CHECK(tensor_distance((Tensor[]){run_metric(test_path("again"), "loss")},
                          (Tensor[]){run_metric(model.run, "loss")}, 1) < 1e-6);
}
