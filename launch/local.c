#include "local.h"

#include "page/page.h"
#include "report/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <weft/model.h>

WeftStatus explain(WeftStatus status) {
    if (status != WEFT_OK) {
        fprintf(stderr, "weft: %s\n", weft_error_message());
    }
    return status;
}

WeftStatus read_job(const Options *options, WeftJob **job) {
    WeftStatus status = weft_job_read(options->operand, job);
    for (int i = 0; status == WEFT_OK && i < options->assignment_count; i++) {
        status = weft_job_set(*job, options->assignments[i]);
    }
    return status;
}

static WeftStatus file_failed(const char *path, WeftStatus status) {
    fprintf(stderr, "weft: %s: %s\n", path, strerror(errno));
    return status;
}

static WeftStatus close_file(FILE *file, const char *path) {
    const bool failed = ferror(file);
    return fclose(file) || failed ? file_failed(path, WEFT_FAILED) : WEFT_OK;
}

static WeftStatus print_report(const Options *options, const char *text,
                               void (*print)(const json_t *report, FILE *out)) {
    if (options_have(options, OPTION_JSON)) {
        puts(text);
        return WEFT_OK;
    }
    json_error_t problem;
    json_t *report = json_loads(text, 0, &problem);
    if (!report) {
        fprintf(stderr, "weft: cannot read the report: %s\n", problem.text);
        return WEFT_FAILED;
    }
    print(report, stdout);
    json_decref(report);
    return WEFT_OK;
}

static WeftStatus write_job(const char *text, const char *path) {
    FILE *file = fopen(path, "wx");
    if (!file) {
        return file_failed(path, WEFT_BAD_INPUT);
    }
    fputs(text, file);
    return close_file(file, path);
}

WeftStatus run_init(const Options *options) {
    const char *path = options->values[OPTION_OUT];
    char *text = NULL;
    WeftStatus status = explain(weft_starting_job(options->operand, path, &text));
    if (status == WEFT_OK && path) {
        status = write_job(text, path);
    } else if (status == WEFT_OK) {
        fputs(text, stdout);
    }
    free(text);
    return status;
}

WeftStatus run_inspect(const Options *options) {
    char *text = NULL;
    WeftStatus status = explain(weft_inspect(options->operand, &text));
    if (status == WEFT_OK) {
        status = print_report(options, text, report_print_inspection);
    }
    free(text);
    return status;
}

static WeftStatus write_page(const Options *options, const char *report) {
    const char *path = options->values[OPTION_HTML];
    FILE *file = fopen(path, "w");
    if (!file) {
        return file_failed(path, WEFT_BAD_INPUT);
    }
    page_write(basename(options->operand), report, file);
    const WeftStatus status = close_file(file, path);
    if (status == WEFT_OK) {
        options_have(options, OPTION_JSON) ? puts(report) : printf("the plan is in %s\n", path);
    }
    return status;
}

WeftStatus run_plan(const Options *options) {
    const bool as_page = options_have(options, OPTION_HTML);
    const bool names_rank = options_have(options, OPTION_RANK);
    const WeftPlanOptions wanted = {.ranks = options->ranks,
                                    .with_program = names_rank || as_page,
                                    .rank = names_rank ? options->rank : WEFT_FULLEST_RANK,
                                    .save = options->values[OPTION_SAVE]};
    WeftJob *job = NULL;
    char *text = NULL;
    WeftStatus status = read_job(options, &job);
    status = explain(status == WEFT_OK ? weft_job_plan(job, wanted, &text) : status);
    weft_job_destroy(job);
    if (status == WEFT_OK) {
        status = as_page ? write_page(options, text) : print_report(options, text, report_print);
    }
    free(text);
    return status;
}
