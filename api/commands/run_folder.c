#include "api/commands/run_folder.h"

#include "formats/file.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

static const char METRICS_FILE[] = "metrics.jsonl";
static const char RECORD_FILE[] = "run.json";

enum { HASHED_AT_ONCE = 8 << 20 }; /* Bounds what hashing a model adds to the resident set. */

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

static const char *hash_file(Arena *arena, const char *path, Error *error) {
    MappedFile file = {0};
    uint64_t hash = 0;
    file_map(arena, path, &file, error);
    for (int64_t start = 0; start < file.size; start += HASHED_AT_ONCE) {
        int64_t size = file.size - start < HASHED_AT_ONCE ? file.size - start : HASHED_AT_ONCE;
        hash = XXH3_64bits_withSeed(file.data + start, (size_t)size, hash);
        file_drop(file.data + start, size);
    }
    return arena_format(arena, "%016" PRIx64, hash);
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
        json_object_set_new(record, "model",
                            json_pack("{ss}", "hash", hash_file(arena, job->model_path, error)));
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
    folder->metrics = fopen(folder->metrics_path, "ae");
    if (!folder->metrics) {
        return REFUSE(error, "%s: %s", folder->metrics_path, strerror(errno));
    }
    arena_defer(arena, close_metrics, folder->metrics);
    /* Other failures mean that the file system has no locks, as some parallel ones do not. */
    if (flock(fileno(folder->metrics), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        return REFUSE(error, "%s: another run is using the folder", job->training.output);
    }
    return true;
}

static bool empty_metrics(const RunFolder *folder, Error *error) {
    return !ftruncate(fileno(folder->metrics), 0) ||
           FAIL(error, "%s: %s", folder->metrics_path, strerror(errno));
}

RunFolder *run_folder_claim(Arena *arena, const Job *job, Error *error) {
    RunFolder *folder = ARENA_NEW(arena, RunFolder);
    folder->metrics_path = run_folder_path(arena, job, METRICS_FILE);
    if (!folder_create(job->training.output, error) || !lock_metrics(arena, job, folder, error)) {
        return NULL;
    }
    folder->had_results = ftell(folder->metrics) > 0 ||
                          file_exists(run_folder_path(arena, job, WEIGHTS_FILE)) ||
                          file_exists(run_folder_path(arena, job, MODEL_FILE));
    json_t *record = job_record(arena, job, error);
    bool claimed = !error_is_set(error) &&
                   (!folder->had_results || check_same_job(arena, job, record, error)) &&
                   write_record(arena, job, record, error) && empty_metrics(folder, error);
    json_decref(record);
    return claimed ? folder : NULL;
}

static void add_number(json_t *row, const char *key, double number) {
    if (isfinite(number)) {
        json_object_set_new(row, key, json_real(number));
    }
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
    return logged;
}
