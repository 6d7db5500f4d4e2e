#include "api/commands/run_folder.h"

#include "formats/file.h"
#include "runtime/checkpoint/series.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char METRICS_FILE[] = "metrics.jsonl";
static const char RECORD_FILE[] = "run.json";

/* The ranks of a killed mpirun outlive it by about a second, and so does their lock. */
enum { LOCK_ATTEMPTS = 40, LOCK_PAUSE_MICROSECONDS = 50000 };

const char *run_folder_path(Arena *arena, const Job *job, const char *file) {
    return arena_format(arena, "%s/%s", job->training.output, file);
}

static json_t *entry_json(const Entry *entry) {
    int64_t integer = 0;
    double real = 0;
    bool truth = false;
    if (entry->kind == ENTRY_SCALAR) {
        return entry_is_integer(entry, &integer)               ? json_integer(integer)
               : entry_is_real(entry, &real) && isfinite(real) ? json_real(real)
               : entry_is_boolean(entry, &truth)               ? json_boolean(truth)
                                                               : json_string(entry->text);
    }
    json_t *json = entry->kind == ENTRY_MAP    ? json_object()
                   : entry->kind == ENTRY_LIST ? json_array()
                                               : json_null();
    for (int i = 0; i < entry->count; i++) {
        if (entry->kind == ENTRY_LIST) {
            json_array_append_new(json, entry_json(entry->items[i]));
        } else if (entry->items[i]->kind != ENTRY_NULL) {
            json_object_set_new(json, entry->items[i]->key, entry_json(entry->items[i]));
        }
    }
    return json;
}

/* What decides the job's weights after any one step. */
static json_t *job_record(Arena *arena, const Job *job, Error *error) {
    json_t *record = entry_json(job->root);
    const JobTraining *training = &job->training;
    json_object_del(record, "parallel");
    json_object_del(json_object_get(record, "data"), "eval");
    json_object_set_new(record, "train",
                        json_pack("{sI sI sb}", "batch", (json_int_t)training->batch, "seed",
                                  (json_int_t)training->seed, "shuffle", training->shuffle));
    if (job->model_path) {
        json_object_set_new(
            record, "model",
            json_pack("{ss}", "hash", arena_format(arena, "%016" PRIx64, file_hash(job->model_path, error))));
    }
    return record;
}

/* A key of `record` that `other` lacks or has another value for, or NULL. */
static const char *differing_key(json_t *record, const json_t *other) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(record, key, value) {
        if (!json_equal(value, json_object_get(other, key))) {
            return key;
        }
    }
    return NULL;
}

static bool check_same_job(Arena *arena, const Job *job, json_t *record, Error *error) {
    json_t *earlier = json_load_file(run_folder_path(arena, job, RECORD_FILE), 0, NULL);
    const char *key = differing_key(record, earlier);
    key = key ? key : differing_key(earlier, record);
    if (key) {
        error_set(error, STATUS_BAD_INPUT,
                  "%s: the folder holds %s; remove it, or choose another with --set train.output=FOLDER",
                  job->training.output,
                  earlier ? arena_format(arena, "the results of another job, whose `%s` differs", key)
                          : "a model or metrics that a run would overwrite");
    }
    json_decref(earlier);
    return !error_is_set(error);
}

static bool write_record(Arena *arena, const Job *job, const json_t *record, Error *error) {
    char *text = json_dumps(record, JSON_INDENT(1));
    bool written =
        text ? file_replace(run_folder_path(arena, job, RECORD_FILE), text, (int64_t)strlen(text), error)
             : FAIL(error, "out of memory for the job's record");
    free(text);
    return written;
}

static void close_metrics(void *metrics) {
    fclose(metrics);
}

static bool lock_metrics(Arena *arena, const Job *job, RunFolder *folder, Error *error) {
    folder->metrics = fopen(folder->metrics_path, "a+e");
    if (!folder->metrics) {
        return REFUSE(error, "%s: %s", folder->metrics_path, strerror(errno));
    }
    arena_defer(arena, close_metrics, folder->metrics);
    /* Other failures mean that the file system has no locks, as some parallel ones do not. */
    for (int attempt = 1; flock(fileno(folder->metrics), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
         attempt++) {
        if (attempt == LOCK_ATTEMPTS) {
            return REFUSE(error, "%s: another run is using the folder", job->training.output);
        }
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    return true;
}

RunFolder *run_folder_claim(Arena *arena, const Job *job, Error *error) {
    RunFolder *folder = ARENA_NEW(arena, RunFolder);
    folder->arena = arena;
    folder->path = job->training.output;
    folder->metrics_path = run_folder_path(arena, job, METRICS_FILE);
    if (!folder_create(job->training.output, error) || !lock_metrics(arena, job, folder, error)) {
        return NULL;
    }
    folder->had_results = fgetc(folder->metrics) != EOF ||
                          checkpoints_exist(run_folder_path(arena, job, CHECKPOINTS_FOLDER)) ||
                          file_exists(run_folder_path(arena, job, WEIGHTS_FILE)) ||
                          file_exists(run_folder_path(arena, job, MODEL_FILE));
    json_t *record = job_record(arena, job, error);
    bool claimed = !error_is_set(error) &&
                   (!folder->had_results || check_same_job(arena, job, record, error)) &&
                   write_record(arena, job, record, error);
    json_decref(record);
    return claimed ? folder : NULL;
}

bool run_folder_check_visible(Arena *arena, const Job *job, Error *error) {
    return file_exists(run_folder_path(arena, job, RECORD_FILE)) ||
           REFUSE(error,
                  "%s: this is not the folder that rank 0 sees; train.output must be on a file system that "
                  "all nodes share",
                  job->training.output);
}

bool run_folder_rewind(RunFolder *folder, int64_t step, bool *evaluated, Error *error) {
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    rewind(folder->metrics);
    for (ssize_t length = 0; (length = getline(&line, &capacity, folder->metrics)) > 0; kept += length) {
        json_t *row = json_loadb(line, (size_t)length, 0, NULL);
        int64_t row_step = json_integer_value(json_object_get(row, "step"));
        bool is_evaluation = json_object_get(row, "eval_loss") != NULL;
        json_decref(row);
        if (row_step > step || line[length - 1] != '\n') {
            break;
        }
        *evaluated |= is_evaluation && row_step == step;
    }
    free(line);
    folder->events = event_log_open(folder->arena, folder->path, step, error);
    if (!folder->events) {
        return false;
    }
    return (!ferror(folder->metrics) && !ftruncate(fileno(folder->metrics), step ? kept : 0) &&
            !fseek(folder->metrics, 0, SEEK_END)) ||
           FAIL(error, "%s: %s", folder->metrics_path, strerror(errno));
}

bool run_folder_sync(const RunFolder *folder, Error *error) {
    return file_sync(&(File){.path = folder->metrics_path, .descriptor = fileno(folder->metrics)}, error) &&
           event_log_sync(folder->events, error);
}

static void add_number(json_t *row, const char *key, double number) {
    if (isfinite(number)) {
        json_object_set_new(row, key, json_real(number));
    }
}

static bool log_event(EventLog *events, const Milestone *milestone, Error *error) {
    const Evaluation *evaluation = milestone->evaluation;
    if (!evaluation) {
        const TaggedScalar scalars[] = {{"train/loss", milestone->loss},
                                        {"train/seconds", milestone->seconds}};
        return event_log_add(events, milestone->step, scalars, COUNT_OF(scalars), error);
    }
    const TaggedScalar scalars[] = {{"eval/loss", evaluation->loss},
                                    {"eval/accuracy", evaluation->accuracy},
                                    {"eval/auc", evaluation->area_under_curve}};
    return event_log_add(events, milestone->step, scalars, COUNT_OF(scalars), error);
}

bool run_folder_log(RunFolder *folder, const Milestone *milestone, Error *error) {
    enum { DIGITS = 9 }; /* Enough to tell any two f32 apart. */
    const Evaluation *evaluation = milestone->evaluation;
    json_t *row = json_pack("{sI}", "step", (json_int_t)milestone->step);
    if (evaluation) {
        json_object_set_new(row, "eval_loss", json_null());
        add_number(row, "eval_loss", evaluation->loss);
        add_number(row, "eval_accuracy", evaluation->accuracy);
        add_number(row, "eval_auc", evaluation->area_under_curve);
    } else {
        add_number(row, "loss", milestone->loss);
        add_number(row, "seconds", milestone->seconds);
    }
    bool logged = !json_dumpf(row, folder->metrics, JSON_REAL_PRECISION(DIGITS)) &&
                  fputc('\n', folder->metrics) != EOF && !fflush(folder->metrics);
    if (!logged) {
        error_set(error, STATUS_FAILED, "%s: %s", folder->metrics_path, strerror(errno));
    }
    json_decref(row);
    return logged && log_event(folder->events, milestone, error);
}
