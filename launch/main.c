/* The `weft` command. */
#include "mpirun.h"
#include "options.h"
#include "progress.h"
#include "report.h"
#include "signals.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

static WeftStatus explain(WeftStatus status) {
    if (status != WEFT_OK) {
        fprintf(stderr, "weft: %s\n", weft_error_message());
    }
    return status;
}

static WeftStatus read_job(const Options *options, WeftJob **job) {
    WeftStatus status = weft_job_read(options->job, job);
    for (int i = 0; status == WEFT_OK && i < options->assignment_count; i++) {
        status = weft_job_set(*job, options->assignments[i]);
    }
    return status;
}

static WeftStatus print_plan(const char *text, bool as_json) {
    if (as_json) {
        puts(text);
        return WEFT_OK;
    }
    json_error_t problem;
    json_t *report = json_loads(text, 0, &problem);
    if (!report) {
        fprintf(stderr, "weft: cannot read the plan's report: %s\n", problem.text);
        return WEFT_FAILED;
    }
    report_print(report, stdout);
    json_decref(report);
    return WEFT_OK;
}

static WeftStatus plan(const Options *options) {
    WeftJob *job = NULL;
    char *text = NULL;
    WeftStatus status = read_job(options, &job);
    if (status == WEFT_OK) {
        WeftPlanOptions wanted = {.ranks = options->ranks,
                                  .with_program = options->rank >= 0,
                                  .rank = options->rank,
                                  .save = options->save};
        status = weft_job_plan(job, wanted, &text);
    }
    weft_job_destroy(job);
    status = status == WEFT_OK ? print_plan(text, options->json) : explain(status);
    free(text);
    return status;
}

typedef struct {
    WeftWorld *world;
    Progress progress;
} Watcher;

/* Until the start there is nothing to keep, so a signal simply ends the process. */
static void watch_training(const WeftEvent *event, void *context) {
    Watcher *watcher = context;
    if (event->kind == WEFT_EVENT_START) {
        signals_stop_world(watcher->world);
    }
    if (weft_world_rank(watcher->world) == 0) {
        progress_show(event, &watcher->progress);
    }
}

static WeftStatus run_job(const Options *options, const WeftJob *job, WeftWorld *world) {
    if (options->command == COMMAND_GRAD) {
        return weft_job_grad(job, world, options->inputs, options->out);
    }
    if (options->command == COMMAND_JACOBIAN) {
        return weft_job_jacobian(job, world, options->inputs, options->wrt, options->out);
    }
    if (options->command == COMMAND_PREDICT) {
        return weft_job_predict(job, world, options->inputs, options->out);
    }
    Watcher watcher = {.world = world, .progress = progress_in_style(options->progress)};
    watcher.progress.shows_profile = options->profile;
    WeftStatus status = options->profile || options->trace
                            ? weft_job_profile(job, world, options->trace, watch_training, &watcher)
                            : weft_job_train(job, world, watch_training, &watcher);
    signals_stop_world(NULL);
    progress_clear(&watcher.progress);
    return status;
}

/* One rank speaks for all, and before any rank exits, since mpirun then ends the rest. */
static WeftStatus run_on_ranks(const Options *options, bool understood) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftStatus status = explain(weft_world_create(&world));
    if (status != WEFT_OK) {
        return status;
    }
    if (!understood) {
        status = WEFT_BAD_INPUT;
    } else if (options->command == COMMAND_CALIBRATE) {
        status = weft_world_calibrate(world, options->out);
    } else {
        status = weft_world_agree(world, read_job(options, &job));
        status = status == WEFT_OK ? run_job(options, job, world) : status;
    }
    if (weft_world_speaks(world) && understood) {
        explain(status);
    } else if (weft_world_speaks(world)) {
        fprintf(stderr, "weft: %s (see weft --help)\n", options->complaint);
    }
    weft_world_agree(world, WEFT_OK);
    if (weft_world_is_lost(world)) {
        mpirun_ensure_exit();
    }
    weft_job_destroy(job);
    weft_world_destroy(world);
    return status;
}

static int run_command(const Options *options, int count, char *const *arguments) {
    switch (options->command) {
    case COMMAND_HELP:
        options_print_help(stdout);
        return WEFT_OK;
    case COMMAND_VERSION:
        printf("weft %s\n", weft_version());
        return WEFT_OK;
    case COMMAND_PLAN:
        return plan(options);
    default:
        if ((options->ranks > 1 || options->hostfile) && !weft_under_launcher()) {
            return mpirun_run(options, count, arguments);
        }
        return run_on_ranks(options, true);
    }
}

int main(int count, char **arguments) {
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size then is an error that names the file. */
    Options options;
    bool understood = options_parse(&options, count, arguments);
    int status = understood ? run_command(&options, count, arguments) : (int)run_on_ranks(&options, false);
    options_release(&options);
    if ((fflush(stdout) || ferror(stdout)) && status == WEFT_OK) {
        fprintf(stderr, "weft: cannot write to standard output: %s\n", strerror(errno));
        return WEFT_FAILED;
    }
    signals_finish();
    return status;
}
