#include "api/job/job.h"

#include "formats/file.h"

#include <string.h>

static const double MAX_EPOCHS = 1e9;

enum { DEFAULT_CHECKPOINT_SECONDS = 300, DEFAULT_CHECKPOINT_KEEP = 3 };

bool job_read_globs(Arena *arena, const Entry *entry, Globs *globs, Error *error) {
    if (!entry) {
        return true;
    }
    bool several = entry->kind == ENTRY_LIST;
    int count = several ? entry->count : 1;
    const char **patterns = ARENA_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++) {
        if (!entry_text(several ? entry->items[i] : entry, &patterns[i], error)) {
            return false;
        }
    }
    *globs = (Globs){.count = count, .patterns = patterns};
    return true;
}

static bool read_path(Arena *arena, const Job *job, const Entry *entry, const char **path, Error *error) {
    if (!entry || !entry_text(entry, path, error)) {
        return !entry;
    }
    if (!**path) {
        return entry_refuse(entry, error, "the path is empty");
    }
    *path = path_beside(arena, job->path, *path);
    return true;
}

static bool read_dimensions(Arena *arena, const Entry *map, Job *job, Error *error) {
    if (!entry_expect(map, ENTRY_MAP, error)) {
        return false;
    }
    for (int i = 0; map && i < map->count; i++) {
        DimensionBinding binding = {.name = map->items[i]->key};
        if (!entry_integer(map->items[i], 1, MAX_ELEMENTS, &binding.extent, error)) {
            return false;
        }
        LIST_PUSH(arena, &job->dimensions, binding);
    }
    return true;
}

static bool read_model(Arena *arena, Job *job, Error *error) {
    const Entry *root = job->root;
    const Entry *trainable = entry_find(root, "trainable");
    if (trainable && trainable->kind == ENTRY_LIST && !trainable->count) {
        return entry_refuse(trainable, error,
                            "the list is empty; leave the key out to train every parameter");
    }
    job->model = entry_require(root, "model", error);
    return job->model &&
           (job->model->kind == ENTRY_MAP || read_path(arena, job, job->model, &job->model_path, error)) &&
           read_path(arena, job, entry_find(root, "weights"), &job->weights, error) &&
           read_dimensions(arena, entry_find(root, "dims"), job, error) &&
           job_read_globs(arena, trainable, &job->trainable, error) &&
           job_read_globs(arena, entry_find(root, "frozen"), &job->frozen, error) &&
           job_read_globs(arena, entry_find(root, "stop_gradient"), &job->stop_gradient, error) &&
           entry_boolean(entry_find(root, "frozen_statistics"), &job->frozen_statistics, error);
}

static bool read_data(const Entry *section, Job *job, Error *error) {
    job->training_data = entry_find(section, "train");
    job->evaluation_data = entry_find(section, "eval");
    return entry_check_keys(section, NAMES("train", "eval"), error) &&
           entry_expect(job->training_data, ENTRY_MAP, error) &&
           entry_expect(job->evaluation_data, ENTRY_MAP, error);
}

/* runs/NAME beside the job NAME.yaml. */
static const char *default_output(Arena *arena, const char *job_path) {
    const char *slash = job_path ? strrchr(job_path, '/') : NULL;
    const char *name = slash ? slash + 1 : job_path ? job_path : "job";
    const char *dot = strrchr(name, '.');
    int length = dot && dot != name ? (int)(dot - name) : (int)strlen(name);
    return path_beside(arena, job_path, arena_format(arena, "runs/%.*s", length, name));
}

static bool read_length(const Entry *section, JobTraining *training, Error *error) {
    const Entry *steps = entry_find(section, "steps");
    const Entry *epochs = entry_find(section, "epochs");
    if (steps && epochs) {
        /* So that --set can shorten a run whichever of the two the file has. */
        if (entry_is_override(steps) == entry_is_override(epochs)) {
            return entry_refuse(epochs, error, "give either `steps` or `epochs`, not both");
        }
        *(entry_is_override(steps) ? &epochs : &steps) = NULL;
    }
    return entry_integer(steps, 1, MAX_STEPS, &training->steps, error) &&
           entry_real_between(epochs, 0, MAX_EPOCHS, &training->epochs, error) &&
           (training->epochs > 0 || entry_refuse(epochs, error, "must be more than 0"));
}

static bool read_training(Arena *arena, const Entry *section, Job *job, Error *error) {
    JobTraining *training = &job->training;
    *training = (JobTraining){.epochs = 1,
                              .shuffle = true,
                              .checkpoint_seconds = DEFAULT_CHECKPOINT_SECONDS,
                              .checkpoint_keep = DEFAULT_CHECKPOINT_KEEP,
                              .output = default_output(arena, job->path)};
    return entry_check_keys(section,
                            NAMES("batch", "steps", "epochs", "seed", "shuffle", "eval_every",
                                  "checkpoint_every", "checkpoint_seconds", "checkpoint_keep", "output"),
                            error) &&
           entry_integer(entry_find(section, "batch"), 1, INT32_MAX, &training->batch, error) &&
           read_length(section, training, error) &&
           entry_integer(entry_find(section, "seed"), INT64_MIN, INT64_MAX, &training->seed, error) &&
           entry_boolean(entry_find(section, "shuffle"), &training->shuffle, error) &&
           entry_integer(entry_find(section, "eval_every"), 0, MAX_STEPS, &training->eval_every, error) &&
           entry_integer(entry_find(section, "checkpoint_every"), 0, MAX_STEPS, &training->checkpoint_every,
                         error) &&
           entry_real_between(entry_find(section, "checkpoint_seconds"), 0, MAX_SECONDS,
                              &training->checkpoint_seconds, error) &&
           entry_integer(entry_find(section, "checkpoint_keep"), 0, MAX_STEPS, &training->checkpoint_keep,
                         error) &&
           read_path(arena, job, entry_find(section, "output"), &training->output, error);
}

Job *job_from_document(Arena *arena, const Entry *root, const char *path, Error *error) {
    Job *job = ARENA_NEW(arena, Job);
    const Entry *optimizer = entry_find(root, "optimizer");
    *job = (Job){.path = path, .root = root, .has_optimizer = optimizer != NULL};
    if (root->kind != ENTRY_MAP) {
        entry_refuse(root, error, "a job is a map of keys, of which `model` is always needed");
        return NULL;
    }
    bool read = entry_check_keys(root,
                                 NAMES("model", "dims", "weights", "trainable", "frozen", "stop_gradient",
                                       "frozen_statistics", "loss", "data", "optimizer", "train", "parallel"),
                                 error) &&
                read_model(arena, job, error) &&
                job_read_loss(arena, entry_find(root, "loss"), &job->loss, error) &&
                read_data(entry_find(root, "data"), job, error) &&
                job_read_optimizer(arena, optimizer, &job->optimizer, error) &&
                read_training(arena, entry_find(root, "train"), job, error) &&
                job_read_parallel(arena, entry_find(root, "parallel"), job, error);
    return read ? job : NULL;
}
