/* The `weft` command. */
#include "local.h"
#include "mpirun.h"
#include "report/progress.h"
#include "signals.h"

#include <errno.h>
#include <string.h>
#include <weft/weft.h>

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
    const char *inputs = options->values[OPTION_INPUTS];
    const char *out = options->values[OPTION_OUT];
    const char *trace = options->values[OPTION_TRACE];
    if (options->command == COMMAND_GRAD) {
        return weft_job_grad(job, world, inputs, out);
    }
    if (options->command == COMMAND_JACOBIAN) {
        return weft_job_jacobian(job, world, inputs, options->values[OPTION_WRT], out);
    }
    if (options->command == COMMAND_PREDICT) {
        return weft_job_predict(job, world, inputs, out);
    }
    Watcher watcher = {.world = world, .progress = progress_in_style(options->progress)};
    watcher.progress.shows_profile = options_have(options, OPTION_PROFILE);
    WeftStatus status = options_have(options, OPTION_PROFILE) || trace
                            ? weft_job_profile(job, world, trace, watch_training, &watcher)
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
        status = weft_world_calibrate(world, options->values[OPTION_OUT]);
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
    if (options_have(options, OPTION_VERSION)) {
        printf("weft %s\n%s", weft_version(), weft_components());
        return WEFT_OK;
    }
    if (options_have(options, OPTION_HELP)) {
        usage_print(options->command, stdout);
        return WEFT_OK;
    }
    switch (options->command) {
    case COMMAND_INIT:
        return run_init(options);
    case COMMAND_INSPECT:
        return run_inspect(options);
    case COMMAND_PLAN:
        return run_plan(options);
    default:
        if ((options->ranks > 1 || options->values[OPTION_HOSTFILE]) && !weft_under_launcher()) {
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
