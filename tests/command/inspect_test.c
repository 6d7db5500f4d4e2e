/* weft inspect and weft init, on files as a user has them. */
#include "tests/command/live_run.h"
#include "tests/command/shell.h"

#include <string.h>

TEST(inspect, lists_a_job_a_checkpoint_and_weights) {
    const char *job = WEFT("inspect", live_job(), "--json").out;
    CHECK(strstr(job, "\"shape\": \"[batch, 3]\"") && strstr(job, "\"trainable_elements\": 70"));
    CHECK(strstr(job, "\"buffers\": [{\"name\": \"mean\"") &&
          strstr(job, "\"inputs\": [\"kept\", \"second\"]"));
    const char *checkpoint = WEFT("inspect", STORED_RUN "/run").out;
    CHECK(strstr(checkpoint, "after step 4") && strstr(checkpoint, "second:exp_avg"));
    CHECK(!strcmp(checkpoint, WEFT("inspect", STORED_RUN "/run/checkpoints/step-00000004.ckpt").out));
    CHECK_SUCCEEDED(shell(
        "weft train job.yaml; weft inspect run/model.safetensors | grep 'first  *f32  *.3, 10.  *120 B'"));
    CHECK_STOPPED(WEFT("inspect", STORED_RUN "/unbroken"), 2, "has no checkpoint");
    CHECK_STOPPED(WEFT("inspect", STORED_RUN "/data.csv"), 2, "data.csv");
    CHECK_STOPPED(WEFT("inspect", test_path("absent.yaml")), 2, "absent.yaml");
}

TEST(inspect, a_starting_job_finds_its_model_from_anywhere_and_replaces_no_file) {
    CHECK_SUCCEEDED(
        shell("mkdir jobs; cp '" SMALL_MODEL "' 'a \"model\" #1.onnx'\n"
              "weft init a*.onnx > here.yaml; weft init a*.onnx --out jobs/there.yaml\n"
              "grep '^model: \"a ' here.yaml; cd jobs; weft plan ../here.yaml; weft plan there.yaml"));
    const char *model = SMALL_MODEL;
    CHECK_STOPPED(WEFT("init", model, "--out", test_write_text("mine.yaml", "mine")), 2, "File exists");
    CHECK(!strcmp(file_text(test_path("mine.yaml")), "mine"));
}

TEST(inspect, a_starting_job_trains_once_its_data_is_uncommented) {
    live_job();
    CHECK_SUCCEEDED(shell("weft init '" SMALL_MODEL "' | sed '/^# data:/,/^$/s/^# //' > mine.yaml\n"
                          "sed -i 's/\"x.npy\"/{path: data.csv, columns: [a, b, c]}/' mine.yaml\n"
                          "sed -i 's/\"labels.npy\"/{path: data.csv, columns: label}/' mine.yaml\n"
                          "weft train mine.yaml; weft inspect runs/mine/model.onnx | grep '48 trainable'"));
}

TEST(inspect, says_what_to_do_about_folded_parameters) {
    const char *folded = "/usr/share/libonnx-testdata/data/pytorch-converted/test_Linear/model.onnx";
    if (!is_missing(folded)) {
        CHECK(strstr(WEFT("inspect", folded).out, "optimize=False") != NULL);
        CHECK_SUCCEEDED(shell(TEXT("weft init %s > job.yaml; weft plan job.yaml && exit 1\n"
                                   "sed -i 's/^# trainable/trainable/' job.yaml; weft plan job.yaml",
                                   folded)));
    }
}
