/* Runs that are killed, asked to stop, or robbed of a rank. WEFT_TEST_CASES sets the number of kills. */
#include "tests/command/live_run.h"
#include "tests/support/ranks.h"
#include "tests/support/values.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_KILLS = 4, KILLS_A_RUN = 4, MOST_RANKS = 4 };

static const char *const STRATEGIES[] = {"{}", "{mode: data_parallel}", "{mode: data_parallel, zero: 3}"};

static const char *random_ranks(Dice *dice) {
    return TEXT("--ranks=%" PRId64, dice_between(dice, 1, MOST_RANKS));
}

/* With a checkpoint after every step, most moments are in the middle of one. Some are before the first step.
 */
static void kill_once(Dice *dice) {
    int64_t rows = live_rows();
    int64_t checkpoint = live_newest_checkpoint();
    pid_t run = START_TRAINING(
        ENDLESS, "--set=train.checkpoint_every=1", random_ranks(dice),
        TEXT("--set=parallel=%s", STRATEGIES[dice_between(dice, 0, COUNT_OF(STRATEGIES) - 1)]));
    bool early = dice_chance(dice, 0.15);
    live_await_rows(early ? 0 : rows + dice_between(dice, 1, 12));
    usleep((useconds_t)dice_between(dice, 0, early ? 400000 : 5000));
    if (early || dice_chance(dice, 0.6) ||
        !live_signal((int)dice_between(dice, 0, MOST_RANKS - 1), SIGKILL)) {
        kill(run, SIGKILL);
        while (live_signal(EVERY_PROCESS, SIGKILL)) {
        }
    }
    Outcome outcome = finish_program(run);
    CHECK_THAT(outcome.status != 0 && outcome.status != 2 && !strstr(outcome.errors, "damaged"), "%s",
               outcome.errors);
    CHECK(live_newest_checkpoint() >= checkpoint && live_newest_checkpoint() >= live_rows() - 1);
}

TEST(kill, at_random_moments_loses_nothing) {
    Dice dice = {8};
    for (int kills = 0; kills < test_case_count(USUAL_KILLS); kills += KILLS_A_RUN) {
        const char *kept = "";
        for (int i = 0; i < KILLS_A_RUN; i++) {
            kill_once(&dice);
            char *log = live_rows() ? file_text(test_path("run/metrics.jsonl")) : TEXT("%s", "");
            CHECK(!strncmp(log, kept, strlen(kept)));
            char *later = strstr(log, TEXT("{\"step\": %" PRId64 ",", live_newest_checkpoint() + 1));
            kept = later ? TEXT("%.*s", (int)(later - log), log) : log;
        }
        live_check_resumes(random_ranks(&dice));
        arena_release(test_arena);
    }
}

/* Checkpoints slow the run, so that it stays short. */
static pid_t start_endless(const char *ranks) {
    pid_t run = START_TRAINING(ENDLESS, ranks, "--set=train.checkpoint_every=3", "--set=parallel.timeout=3");
    live_await_rows(4);
    return run;
}

static void check_stopped_cleanly(pid_t run) {
    Outcome outcome = finish_program(run);
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.out, TEXT("stopped after step %" PRId64 " ", live_rows())) != NULL);
    CHECK(live_newest_checkpoint() == live_rows());
}

TEST(kill, sigterm_writes_a_checkpoint_and_stops) {
    const char *const *ranks = NAMES("--ranks=1", "--ranks=2");
    for (; *ranks; ranks++) {
        pid_t run = start_endless(*ranks);
        kill(run, SIGTERM);
        check_stopped_cleanly(run);
        arena_release(test_arena);
    }
}

TEST(kill, sigusr1_to_one_rank_stops_all) {
    pid_t run = start_endless("--ranks=3");
    CHECK(live_signal(2, SIGUSR1) == 1);
    check_stopped_cleanly(run);
}

static const char *this_host(void) {
    char host[HOST_NAME_MAX + 1] = {0};
    gethostname(host, HOST_NAME_MAX);
    return TEXT("%s", host);
}

TEST(kill, a_rank_that_dies_is_named) {
    pid_t run = start_endless("--ranks=3");
    CHECK(live_signal(0, SIGKILL) == 1);
    CHECK_STOPPED(finish_program(run), 1, TEXT("weft: rank 0 on %s died", this_host()));
}

TEST(kill, a_rank_that_stalls_is_named) {
    pid_t run = start_endless("--ranks=3");
    CHECK(live_signal(1, SIGSTOP) == 1);
    CHECK_STOPPED(finish_program(run), 1, TEXT("waited 3 s for rank 1 on %s: stalled", this_host()));
}

TEST(kill, a_live_run_keeps_its_folder) {
    pid_t run = start_endless("--ranks=1");
    kill(run, SIGSTOP);
    int64_t rows = live_rows();
    CHECK_STOPPED(TRAIN(ENDLESS), 2, "another run is using the folder");
    CHECK(live_rows() >= rows);
    kill(run, SIGKILL);
    finish_program(run);
}
