/* Checkpoints through the command: what is kept, and what a later run makes of it. */
#include "formats/file.h"
#include "tests/command/live_run.h"
#include "tests/support/values.h"

#include <string.h>
#include <unistd.h>

static const char EVERY_OTHER[] = "--set=train.checkpoint_every=2";

static char *log_text(void) {
    return file_text(test_path("run/metrics.jsonl"));
}

static void flip_byte(const char *path, int64_t offset) {
    const File *file = file_open(test_arena, path, FILE_UPDATE, test_error);
    unsigned char byte = 0;
    REQUIRE(file);
    offset += offset < 0 ? lseek(file->descriptor, 0, SEEK_END) : 0;
    REQUIRE(file_read_at(file, offset, &byte, 1, test_error));
    byte ^= 1;
    REQUIRE(file_write_at(file, offset, &byte, 1, test_error));
}

TEST(resume, opens_a_run_with_a_checkpoint_of_version_1) {
    CHECK_SUCCEEDED(run_program("/bin/cp", NAMES("-r", STORED_RUN "/run", test_path("run"))));
    const char *before = log_text();
    Outcome outcome = TRAIN("--ranks=3");
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.errors, "resuming from the checkpoint of step 4 ") != NULL);
    CHECK(!strncmp(log_text(), before, strlen(before)));
    live_check_losses(STORED_RUN "/unbroken", 1e-5);
}

TEST(resume, the_same_plan_gives_the_same_bits) {
    CHECK_SUCCEEDED(TRAIN("--ranks=2", "--set=train.output=unbroken"));
    CHECK_SUCCEEDED(TRAIN("--ranks=2", "--set=train.steps=5"));
    CHECK_SUCCEEDED(TRAIN("--ranks=2"));
    live_check_losses(test_path("unbroken"), 0);
    CHECK_SUCCEEDED(run_program(
        "/usr/bin/cmp", NAMES(test_path("run/model.safetensors"), test_path("unbroken/model.safetensors"))));
}

TEST(resume, from_one_pipeline_into_another) {
    CHECK_SUCCEEDED(TRAIN("--ranks=4", "--set=parallel.stages=2", "--set=train.steps=5"));
    CHECK_SUCCEEDED(TRAIN("--ranks=3", "--set=parallel.stages=3"));
    live_check_losses(STORED_RUN "/unbroken", 1e-5);
    Tensor evaluations = run_metric(test_path("run"), "eval_loss");
    Tensor last = tensor_slice(&evaluations, 0, 1, 1);
    CHECK(tensor_distance(&last, (Tensor[]){run_metric(STORED_RUN "/unbroken", "eval_loss")}, 1) < 1e-5);
}

TEST(resume, keeps_the_newest_and_leaves_a_finished_run_alone) {
    CHECK_SUCCEEDED(TRAIN("--set=train.checkpoint_seconds=0", "--set=train.checkpoint_keep=2"));
    CHECK(file_exists(live_checkpoint(12)) && file_exists(live_checkpoint(11)) &&
          !file_exists(live_checkpoint(10)));
    const char *before = log_text();
    CHECK_SUCCEEDED(TRAIN("--ranks=1"));
    CHECK_STOPPED(TRAIN("--set=train.steps=11"), 2, "has done 12 steps, more than the job's 11");
    CHECK_STOPPED(TRAIN("--set=optimizer.lr=0.5"), 2, "another job");
    test_write_text("data.csv", TEXT("%s0,0,0,1\n", file_text(STORED_RUN "/data.csv")));
    CHECK_STOPPED(TRAIN("--ranks=1"), 2, "out of 19 samples, not 7 out of 20");
    CHECK(!strcmp(log_text(), before));
}

TEST(resume, makes_up_an_evaluation_that_was_cut_off) {
    CHECK_SUCCEEDED(TRAIN("--ranks=1"));
    const char *whole = log_text();
    REQUIRE(!truncate(test_path("run/metrics.jsonl"), (off_t)strlen(whole) - 5));
    CHECK_SUCCEEDED(TRAIN("--ranks=1"));
    CHECK(!strcmp(log_text(), whole));
}

TEST(resume, names_damaged_checkpoints_and_uses_an_earlier_one) {
    CHECK_SUCCEEDED(TRAIN(EVERY_OTHER));
    flip_byte(live_checkpoint(12), -20);
    REQUIRE(!truncate(live_checkpoint(10), 100));
    const char *draft = test_write_text("run/checkpoints/step-00000013.ckpt.partial", "");
    Outcome outcome = TRAIN("--ranks=2");
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.errors, live_checkpoint(12)) && strstr(outcome.errors, live_checkpoint(10)));
    CHECK(strstr(outcome.errors, "resuming from the checkpoint of step 8 ") != NULL);
    CHECK(file_exists(TEXT("%s.damaged", live_checkpoint(10))) && !file_exists(draft));
    live_check_losses(STORED_RUN "/unbroken", 1e-5);
}

TEST(resume, refuses_to_start_over_when_all_are_damaged) {
    CHECK_SUCCEEDED(TRAIN("--ranks=1"));
    const char *before = log_text();
    flip_byte(live_checkpoint(12), 8);
    CHECK_STOPPED(TRAIN("--ranks=1"), 2, "every checkpoint is damaged");
    CHECK(!strcmp(log_text(), before) && file_exists(live_checkpoint(12)));
}

TEST(resume, a_failed_write_leaves_the_last_checkpoint) {
    CHECK_SUCCEEDED(TRAIN("--set=train.steps=2"));
    Outcome outcome = run_program(
        "/usr/bin/prlimit", NAMES("--fsize=2200", (BUILD_FOLDER "/weft"), "train", live_job(), EVERY_OTHER));
    CHECK_STOPPED(outcome, 1, "step-00000004.ckpt.partial: cannot be written: File too large");
    CHECK(live_newest_checkpoint() == 2 && !file_exists(TEXT("%s.partial", live_checkpoint(4))));
    live_check_resumes("--ranks=1");
}

TEST(resume, weights_that_are_not_numbers_replace_no_checkpoint) {
    /* The root's gradient at 0 is infinite, so the first loss is finite and the first update is not. */
    Outcome outcome = TRAIN(
        "--set=model.params={second: {shape: [3, 2], init: zeros}}",
        "--set=model.nodes=[{op: Sqrt, in: [second], out: [root]}, {op: MatMul, in: [x, root], out: [y]}]",
        "--set=train.checkpoint_every=1");
    CHECK_STOPPED(outcome, 1, "'second' has a NaN after step 1");
    CHECK(live_newest_checkpoint() == 0);
}
