/* Runs of the job in stored_run/, and reaching into them while they last. */
#ifndef WEFT_TESTS_COMMAND_LIVE_RUN_H
#define WEFT_TESTS_COMMAND_LIVE_RUN_H

#include "formats/document.h"
#include "tests/support/command.h"

#define STORED_RUN SOURCE_FOLDER "/tests/command/stored_run"
#define ENDLESS "--set=train.steps=100000000"

/* Copies the job and its data into the test's folder. It writes into `run` there. */
const char *live_job(void);

/* What start_program does, but ranks that outlive the test are killed. */
pid_t live_start(const char *path, const char *const *arguments);
#define START_TRAINING(...) live_start(BUILD_FOLDER "/weft", NAMES("train", live_job(), __VA_ARGS__))
#define TRAIN(...) finish_program(START_TRAINING(__VA_ARGS__))

/* The whole rows in the run's log. */
int64_t live_rows(void);
void live_await_rows(int64_t count);

/* Signals one of the job's ranks under mpirun, or all its processes. Returns how many there were. */
enum { EVERY_PROCESS = -1 };
int live_signal(int rank, int signal_number);

const char *live_checkpoint(int64_t step);
int64_t live_newest_checkpoint(void); /* Its step, or 0. */

/* Finishes the run a few steps after its log's end, with this option, and compares it with an unbroken one.
 */
void live_check_resumes(const char *option);

/* The log has each step once, with the losses of the one in `folder`, to within `tolerance`. */
void live_check_losses(const char *folder, double tolerance);

#define ROUNDING 1e-3 /* What hundreds of steps make of sums in another order. */

#endif
