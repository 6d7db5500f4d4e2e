#include "report/progress.h"

#include "report/report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* Seconds between updates: often enough to look alive, and seldom enough to keep a log short. */
static const double LIVE_INTERVAL = 0.25;
static const double LINE_INTERVAL = 10;

typedef struct {
    char text[128];
} Phrase;

static Phrase duration(double seconds) {
    Phrase phrase;
    if (seconds < 100) {
        snprintf(phrase.text, sizeof phrase.text, seconds < 10 ? "%.1f s" : "%.0f s", seconds);
    } else if (seconds < 100 * 60) {
        snprintf(phrase.text, sizeof phrase.text, "%.1f min", seconds / 60);
    } else {
        snprintf(phrase.text, sizeof phrase.text, "%.1f h", seconds / 3600);
    }
    return phrase;
}

static Phrase counted(int64_t count, const char *noun) {
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
    return phrase;
}

static Phrase scores(const WeftEvent *evaluation) {
    Phrase phrase;
    int length = snprintf(phrase.text, sizeof phrase.text, "eval loss %.4g", evaluation->loss);
    if (!isnan(evaluation->accuracy)) {
        length += snprintf(phrase.text + length, sizeof phrase.text - length, ", accuracy %.4g%%",
                           100 * evaluation->accuracy);
    }
    if (!isnan(evaluation->area_under_curve)) {
        snprintf(phrase.text + length, sizeof phrase.text - length, ", AUC %.4g",
                 evaluation->area_under_curve);
    }
    return phrase;
}

/* A rank writes to a pipe of its launcher's. What counts is where that launcher writes. */
static bool reaches_terminal(void) {
    if (!weft_under_launcher()) {
        return isatty(STDERR_FILENO);
    }
    char link[sizeof "/proc/2147483647/fd/2"];
    char target[sizeof "/dev/pts/"] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/2", (int)getppid());
    return readlink(link, target, sizeof target - 1) > 0 &&
           (!strcmp(target, "/dev/pts/") || !strncmp(target, "/dev/tty", strlen("/dev/tty")));
}

Progress progress_in_style(ProgressStyle style) {
    if (style == PROGRESS_AUTO) {
        style = reaches_terminal() ? PROGRESS_LIVE : PROGRESS_LINES;
    }
    return (Progress){.style = style};
}

void progress_clear(Progress *progress) {
    if (progress->line_open) {
        fputs("\r\033[K", stderr);
        progress->line_open = false;
    }
}

static void show_start(const WeftRun *run, int64_t done) {
    fprintf(stderr, "%s in %s, %" PRId64 " frozen in %s, %s\n",
            counted(run->trainable_elements, "trainable parameter").text,
            counted(run->trainable_tensors, "tensor").text, run->frozen_elements,
            counted(run->frozen_tensors, "tensor").text, counted(run->dropouts, "dropout").text);
    if (run->loaded_tensors) {
        fprintf(stderr, "%s loaded from the job's weights\n", counted(run->loaded_tensors, "tensor").text);
    }
    fprintf(stderr, "%s of %s, out of %" PRId64 ", on %s of %s\n", counted(run->steps, "step").text,
            counted(run->batch, "sample").text, run->samples, counted(run->ranks, "rank").text,
            counted(run->threads, "thread").text);
    if (done) {
        fprintf(stderr, "resuming from the checkpoint of step %" PRId64 " in %s\n", done, run->output);
    }
    if (run->repeats_run) {
        fprintf(stderr, "starting again, in place of this job's earlier run in %s\n", run->output);
    }
}

static void show_step(Progress *progress, const WeftEvent *event) {
    const WeftRun *run = event->run;
    bool live = progress->style == PROGRESS_LIVE;
    progress->recent_seconds += event->seconds;
    progress->recent_loss += event->loss;
    progress->recent_steps++;
    if (progress->recent_seconds < (live ? LIVE_INTERVAL : LINE_INTERVAL) && progress->steps > 1 &&
        event->step < run->steps) {
        return;
    }
    double steps = (double)progress->recent_steps;
    double rate = steps * (double)run->batch / progress->recent_seconds;
    double left = (double)(run->steps - event->step) * progress->seconds / (double)progress->steps;
    fprintf(stderr, "%sstep %" PRId64 "/%" PRId64 "  loss %.4g  %.*f samples/s  %s left%s", live ? "\r" : "",
            event->step, run->steps, progress->recent_loss / steps, rate < 100 ? 2 : 0, rate,
            duration(left).text, live ? "\033[K" : "\n");
    progress->line_open = live;
    progress->recent_seconds = 0;
    progress->recent_loss = 0;
    progress->recent_steps = 0;
}

static void show_end(Progress *progress, const WeftRun *run) {
    progress_clear(progress);
    if (progress->steps) {
        printf("trained %s in %s: loss %.4g", counted(progress->steps, "step").text,
               duration(progress->seconds).text, progress->loss);
    } else {
        printf(
            "the run was complete already; raise train.steps to go on, or remove the folder to start again");
    }
    if (progress->evaluation.step) {
        printf(", %s", scores(&progress->evaluation).text);
    }
    printf("\nresults are in %s\n", run->output);
}

static void show_stop(Progress *progress, const WeftEvent *event) {
    progress_clear(progress);
    printf("stopped after step %" PRId64 " of %" PRId64
           "; the same command resumes from the last checkpoint in %s\n",
           event->step, event->run->steps, event->run->output);
}

void progress_show(const WeftEvent *event, void *context) {
    Progress *progress = context;
    bool shown = progress->style != PROGRESS_NONE;
    progress->seconds += event->seconds;
    if (event->kind == WEFT_EVENT_START && shown) {
        show_start(event->run, event->step);
    } else if (event->kind == WEFT_EVENT_STEP) {
        progress->steps++;
        progress->loss = event->loss;
        if (shown) {
            show_step(progress, event);
        }
    } else if (event->kind == WEFT_EVENT_EVALUATION) {
        progress->evaluation = *event;
        if (shown && event->step < event->run->steps) {
            progress_clear(progress);
            fprintf(stderr, "step %" PRId64 "/%" PRId64 "  %s\n", event->step, event->run->steps,
                    scores(event).text);
        }
    } else if (event->kind == WEFT_EVENT_WARNING) {
        fprintf(stderr, "weft: %s\n", event->warning);
    } else if (event->kind == WEFT_EVENT_STOP) {
        show_stop(progress, event);
    } else if (event->kind == WEFT_EVENT_END) {
        show_end(progress, event->run);
        if (progress->shows_profile) {
            report_print_profile(event->profile, stdout);
        }
    }
}
