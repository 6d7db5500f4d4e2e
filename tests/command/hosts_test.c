/* Runs over TCP between three hosts, which are network namespaces. */
#include "tests/command/live_run.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#define HOSTS (SOURCE_FOLDER "/tests/cluster/hosts.sh")

static bool has_hosts(void) {
    enum { SKIPPED = 77 };
    Outcome outcome = run_program(HOSTS, NAMES("true"));
    fputs(outcome.errors, stderr);
    return outcome.status != SKIPPED;
}

/* The script runs on the first host, and gets the command as $1, the job as $2 and the test's folder as $3.
 */
static Outcome run_on_hosts(const char *script) {
    return finish_program(live_start(HOSTS, NAMES("timeout", "240", "sh", "-c", script, HOSTS,
                                                  (BUILD_FOLDER "/weft"), live_job(), test_path(""))));
}

TEST(hosts, moves_and_strategies_cross_the_network) {
    if (has_hosts()) {
        CHECK_SUCCEEDED(run_on_hosts("WEFT_TEST_CASES=6 mpirun \"${1%/*}/tests/ranks_tests\""));
    }
}

TEST(hosts, six_ranks_get_the_losses_of_one) {
    if (has_hosts()) {
        Outcome outcome =
            run_on_hosts("\"$1\" train \"$2\" --hostfile /run/hostfile --set parallel.mode=data_parallel");
        CHECK_SUCCEEDED(outcome);
        CHECK(strstr(outcome.errors, "on 6 ranks") != NULL);
        live_check_losses(STORED_RUN "/unbroken", 1e-5);
    }
}

TEST(hosts, a_rank_with_another_job_is_named) {
    if (has_hosts()) {
        CHECK_STOPPED(
            run_on_hosts("mpirun -np 2 \"$1\" train \"$2\" : -np 1 \"$1\" train \"$2\" --set train.seed=1"),
            2, "weft: rank 2 on birch has another job than rank 0 on alder");
    }
}

TEST(hosts, a_folder_that_is_not_shared_is_refused) {
    if (has_hosts()) {
        Outcome outcome =
            run_on_hosts("mkdir \"$3/run\"; mpirun -np 2 \"$1\" train \"$2\" : -np 1 unshare --mount sh -c "
                         "'mount -t tmpfs none \"$2/run\" && exec \"$0\" train \"$1\"' \"$@\"");
        CHECK_STOPPED(outcome, 2,
                      TEXT("rank 2 on birch: %s: this is not the folder that rank 0 sees", test_path("run")));
    }
}

TEST(hosts, a_cut_link_ends_the_job) {
    if (has_hosts()) {
        Outcome outcome = run_on_hosts(
            "mpirun \"$1\" train \"$2\" " ENDLESS " --set train.checkpoint_every=2 --set parallel.timeout=3 &"
            "until grep -qs '\"step\": 4,' \"$3/run/metrics.jsonl\"; do sleep 0.1; done;"
            "\"$0\" --cut cedar; wait $!");
        CHECK_STOPPED(
            outcome, 128 + SIGKILL,
            "rank 0 on alder waited 3 s for rank 4 on cedar, rank 5 on cedar: stalled, dead or cut off");
        live_check_resumes("--ranks=1");
    }
}
