/* Bad input ends every rank with one message, and costs no results. */
#include "formats/document.h"
#include "formats/safetensors.h"
#include "tests/command/linear_model.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

TEST(errors, command_line) {
    CHECK(strstr(WEFT("--help").out, "weft train JOB") != NULL);
    CHECK(strstr(WEFT("--version").out, WEFT_VERSION) != NULL);
    CHECK_STOPPED(WEFT("trian", "job.yaml"), 2, "unknown command 'trian'");
    CHECK_STOPPED(WEFT("plan", "model.onnx"), 2, "`weft init` writes a job");
    CHECK_STOPPED(WEFT("train"), 2, "train needs a job file");
    CHECK_STOPPED(WEFT("train", "job.yaml", "--fast"), 2, "unknown option '--fast'");
    CHECK_STOPPED(WEFT("grad", "job.yaml", "--out", "out"), 2, "grad needs --inputs (");
    CHECK_STOPPED(WEFT("plan", "job.yaml", "--ranks", "0"), 2, "--ranks takes a whole number");
    CHECK_STOPPED(WEFT("train", test_path("absent.yaml"), "--ranks=2"), 2, "absent.yaml: No such file");
}

TEST(errors, bad_jobs_are_found_by_plan_and_train) {
    static const char *const cases[][2] = {
        {"train.stepz=3", "did you mean 'steps'?"},
        {"loss.output=z", "loss.output: unknown value 'z'"},
        {"loss.axis=2", "has no class axis 2"},
        {"loss.class_weights=[1, 2]", "2 class weights for 3 classes"},
        {"loss.kind=mse", "needs a target of shape [5, 3], but the target has [5]"},
        {"data.train.lables=data.safetensors", "did you mean 'labels'?"},
        {"data.eval.x=null", "data.eval: the key 'x' is missing"},
        {"data.train.x=absent.npy", "absent.npy"},
        {"weights=data.safetensors", "no tensor has the name of a weight"},
        {"frozen=[nothing*]", "nothing*"},
        {"frozen='*'", "there is nothing to train"},
        {"optimizer.groups=[{params: none}]", "'none' matches no trainable parameter"},
        {"train.batch=null", "give `train.batch`"},
    };
    LinearModel model = linear_model_create();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CHECK_STOPPED(WEFT("plan", model.job, "--set", cases[i][0]), 2, cases[i][1]);
        CHECK_STOPPED(WEFT("train", model.job, "--set", cases[i][0]), 2, cases[i][1]);
    }
    CHECK(!file_exists(model.run));
}

TEST(errors, a_bad_label_on_one_rank_stops_all) {
    LinearModel model = linear_model_create();
    tensor_set_real(&model.labels, 14, 77);
    linear_model_save_data(&model);
    Outcome outcome = WEFT("train", model.job, "--ranks=3", "--set=parallel.mode=data_parallel");
    CHECK_STOPPED(outcome, 2, "sample 14");
    CHECK(strstr(outcome.errors, "77") != NULL);
    CHECK(run_metric(model.run, "loss").shape.dims[0] == 2);
    CHECK(!file_exists(TEXT("%s/model.safetensors", model.run)));
}

TEST(errors, a_bad_index_names_its_sample) {
    LinearModel model = linear_model_create();
    tensor_fill(&model.x, 0);
    tensor_set_real(&model.x, (int64_t)8 * FEATURES, 55);
    linear_model_save_data(&model);
    const char *nodes = "--set=model.nodes=[{op: Gather, in: [weight, x], out: [rows]}, "
                        "{op: ReduceSum, in: [rows], out: [y], attrs: {axes: [1], keepdims: 0}}]";
    CHECK_STOPPED(WEFT("train", model.job, nodes, "--set=model.inputs.x.dtype=i64"), 2,
                  "sample 8: node 'rows': the index 55 is out of range");
}

TEST(errors, a_loss_that_is_not_finite_stops_the_run) {
    LinearModel model = linear_model_create();
    tensor_set_real(&model.x, (int64_t)BATCH * FEATURES, NAN);
    linear_model_save_data(&model);
    Outcome outcome = WEFT("train", model.job, "--ranks=2");
    CHECK_STOPPED(outcome, 1, "the loss is NaN at step 2");
    CHECK(strstr(outcome.errors, "data.safetensors: sample 5: 'x' has a NaN") != NULL);
    CHECK(!file_exists(TEXT("%s/model.safetensors", model.run)));
}

TEST(errors, results_of_another_job_are_kept) {
    LinearModel model = linear_model_create();
    CHECK_SUCCEEDED(WEFT("train", model.job));
    Tensor before = run_metric(model.run, "loss");
    CHECK_STOPPED(WEFT("train", model.job, "--set=optimizer.lr=1"), 2,
                  "another job, whose `optimizer` differs");
    int held = open(TEXT("%s/metrics.jsonl", model.run), O_RDWR | O_CLOEXEC);
    REQUIRE(held >= 0);
    CHECK(!flock(held, LOCK_EX));
    CHECK_STOPPED(WEFT("train", model.job), 2, "another run is using the folder");
    close(held);
    CHECK(!unlink(TEXT("%s/run.json", model.run)));
    CHECK_STOPPED(WEFT("train", model.job), 2, "that a run would overwrite");
    Tensor after = run_metric(model.run, "loss");
    CHECK(tensor_distance(&after, &before, 1) == 0);
}

TEST(errors, labels_that_repeat_the_tokens_need_a_shift) {
    const char *job = SOURCE_FOLDER "/configs/byte-gpt.yaml";
    const char *output = TEXT("--set=train.output=%s", test_path("run"));
    const char *data = "--set=data={train: {bytes: &text {path: ../LICENSE, type: u8}, next: *text}}";
    CHECK_STOPPED(WEFT("train", job, output, data), 2, "merely repeats the input 'bytes'");
    CHECK_SUCCEEDED(WEFT("train", job, output, data, "--set=loss.shift=1", "--set=train.steps=1"));
}

TEST(errors, bad_inputs_for_grad) {
    LinearModel model = linear_model_create();
    const char *in = test_path("in.safetensors");
    const char *out = test_path("out.safetensors");
    REQUIRE(safetensors_save(in, NAMES("x", "sens.z"), (Tensor[]){model.x, model.x}, 2, test_error));
    CHECK_STOPPED(WEFT("grad", model.job, "--inputs", in, "--out", out), 2, "no tensor 'labels'");
    CHECK_STOPPED(WEFT("grad", model.job, "--inputs", in, "--out", out, "--set=loss=null"), 2,
                  "'sens.z' is the cotangent of no output");
    REQUIRE(safetensors_save(in, NAMES("x", "sens.y"), (Tensor[]){model.x, model.x}, 2, test_error));
    CHECK_STOPPED(WEFT("grad", model.job, "--inputs", in, "--out", out, "--set=loss=null"), 2,
                  "the job takes f32 [23, 3]");
    CHECK(!file_exists(out));
}
