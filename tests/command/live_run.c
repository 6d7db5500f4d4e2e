#include "tests/command/live_run.h"

#include "formats/file.h"
#include "tests/support/values.h"

#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 2000, MOST_POLLS = 60000 };

const char *live_job(void) {
    if (!file_exists(test_path("job.yaml"))) {
        test_write_text("data.csv", file_text(STORED_RUN "/data.csv"));
        test_write_text("job.yaml", file_text(STORED_RUN "/job.yaml"));
    }
    return test_path("job.yaml");
}

static void kill_stragglers(void *unused) {
    (void)unused;
    live_signal(EVERY_PROCESS, SIGKILL);
}

pid_t live_start(const char *path, const char *const *arguments) {
    arena_defer(test_arena, kill_stragglers, NULL);
    return start_program(path, arguments);
}

/* How many of the file's records, each of which ends with `end`, are `wanted`, or any if that is NULL. */
static int64_t count_records(const char *path, char end, const char *wanted) {
    FILE *file = fopen(path, "re");
    char *record = NULL;
    size_t capacity = 0;
    int64_t count = 0;
    for (ssize_t length = 0; file && (length = getdelim(&record, &capacity, end, file)) > 0;) {
        count += record[length - 1] == end && (!wanted || !strcmp(record, wanted));
    }
    free(record);
    if (file) {
        fclose(file);
    }
    return count;
}

int64_t live_rows(void) {
    return count_records(test_path("run/metrics.jsonl"), '\n', NULL);
}

void live_await_rows(int64_t count) {
    for (int poll = 0; poll < MOST_POLLS && live_rows() < count; poll++) {
        usleep(POLL_MICROSECONDS);
    }
    CHECK_THAT(live_rows() >= count, "the run got nowhere:\n%s", file_text(test_path("stderr")));
}

/* The job's path is this test's alone, so it tells the test's processes from all others. */
int live_signal(int rank, int signal_number) {
    glob_t processes = {0};
    int count = 0;
    const char *job = test_path("job.yaml");
    glob("/proc/[0-9]*", 0, NULL, &processes);
    for (size_t index = 0; index < processes.gl_pathc; index++) {
        const char *folder = processes.gl_pathv[index];
        if (count_records(TEXT("%s/cmdline", folder), '\0', job) &&
            (rank == EVERY_PROCESS ||
             count_records(TEXT("%s/environ", folder), '\0', TEXT("OMPI_COMM_WORLD_RANK=%d", rank)))) {
            count += !kill((pid_t)strtol(folder + strlen("/proc/"), NULL, 10), signal_number);
        }
    }
    globfree(&processes);
    return count;
}

const char *live_checkpoint(int64_t step) {
    return test_path(TEXT("run/checkpoints/step-%08" PRId64 ".ckpt", step));
}

int64_t live_newest_checkpoint(void) {
    glob_t found = {0};
    glob(test_path("run/checkpoints/*.ckpt"), 0, NULL, &found);
    int64_t step =
        found.gl_pathc ? strtoll(strrchr(found.gl_pathv[found.gl_pathc - 1], '-') + 1, NULL, 10) : 0;
    globfree(&found);
    return step;
}

void live_check_losses(const char *folder, double tolerance) {
    Tensor losses = run_metric(test_path("run"), "loss");
    Tensor expected = run_metric(folder, "loss");
    double distance = tensor_distance(&losses, &expected, 1);
    CHECK_THAT(distance <= tolerance, "%" PRId64 " losses are off by %g from %" PRId64, losses.shape.dims[0],
               distance, expected.shape.dims[0]);
}

void live_check_resumes(const char *option) {
    const char *steps = TEXT("--set=train.steps=%" PRId64, live_rows() + 3);
    int64_t checkpoint = live_newest_checkpoint();
    Outcome resumed = TRAIN(steps, option);
    CHECK_SUCCEEDED(resumed);
    CHECK(!checkpoint ||
          strstr(resumed.errors, TEXT("resuming from the checkpoint of step %" PRId64 " ", checkpoint)));
    CHECK_SUCCEEDED(TRAIN(steps, "--set=train.output=unbroken"));
    live_check_losses(test_path("unbroken"), ROUNDING);
}
