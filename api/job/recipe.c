/* Reads a job's `loss` and `optimizer` sections. */
#include "api/job/job.h"

#include <float.h>
#include <string.h>

/* Each by its kind's number. */
static const char *const *const LOSS_KEYS[] = {
    [LOSS_CROSS_ENTROPY] = NAMES("kind", "output", "target", "axis", "shift", "ignore_index", "class_weights",
                                 "label_smoothing"),
    [LOSS_MSE] = NAMES("kind", "output", "target"),
    [LOSS_BCE] = NAMES("kind", "output", "target", "pos_weight"),
    [LOSS_OUTPUT] = NAMES("kind", "output"),
};
static const char *const *const SETTING_KEYS[] = {
    [OPTIMIZER_SGD] = NAMES("lr", "weight_decay", "momentum", "dampening", "nesterov"),
    [OPTIMIZER_ADAM] = NAMES("lr", "weight_decay", "betas", "eps", "amsgrad", "lazy"),
    [OPTIMIZER_ADAMW] = NAMES("lr", "weight_decay", "betas", "eps", "amsgrad", "lazy"),
    [OPTIMIZER_ADAGRAD] = NAMES("lr", "weight_decay", "eps", "lr_decay", "initial_accumulator_value"),
};
static const char *const *const SCHEDULE_KEYS[] = {
    [SCHEDULE_CONSTANT] = NAMES("kind", "warmup"),
    [SCHEDULE_COSINE] = NAMES("kind", "warmup", "steps", "final_ratio"),
    [SCHEDULE_LINEAR] = NAMES("kind", "warmup", "steps", "final_ratio"),
    [SCHEDULE_STEP] = NAMES("kind", "warmup", "every", "gamma"),
};

static const double DEFAULT_GAMMA = 0.1; /* As in torch.optim.lr_scheduler.StepLR. */

static bool read_size(const Entry *map, const char *key, double *size, Error *error) {
    return entry_real_between(entry_find(map, key), 0, FLT_MAX, size, error);
}

static bool read_fraction(const Entry *map, const char *key, double *fraction, Error *error) {
    return entry_real_between(entry_find(map, key), 0, 1, fraction, error);
}

static bool read_kind(const Entry *section, const char *const *kinds, int *kind, Error *error) {
    const Entry *entry = entry_require(section, "kind", error);
    return entry && entry_choice(entry, kinds, kind, error);
}

static bool read_class_weights(Arena *arena, const Entry *list, Loss *loss, Error *error) {
    if (!entry_expect(list, ENTRY_LIST, error)) {
        return false;
    }
    for (int i = 0; list && i < list->count; i++) {
        double weight = 0;
        if (!entry_real_between(list->items[i], 0, FLT_MAX, &weight, error)) {
            return false;
        }
        LIST_PUSH(arena, &loss->class_weights, weight);
    }
    return true;
}

static bool read_ignored(const Entry *entry, Loss *loss, Error *error) {
    loss->ignores = !(entry && entry->kind == ENTRY_SCALAR && !strcmp(entry->text, "none"));
    return !loss->ignores || entry_integer(entry, -MAX_ELEMENTS, MAX_ELEMENTS, &loss->ignore_index, error);
}

bool job_read_loss(Arena *arena, const Entry *section, JobLoss *job_loss, Error *error) {
    int kind = 0;
    if (!section || !read_kind(section, NAMES("cross_entropy", "mse", "bce", "output"), &kind, error)) {
        return !section;
    }
    *job_loss = (JobLoss){.entry = section,
                          .loss = loss_of_kind((LossKind)kind),
                          .shift_stated = entry_find(section, "shift") != NULL};
    Loss *loss = &job_loss->loss;
    int64_t axis = loss->axis;
    bool read = entry_check_keys(section, LOSS_KEYS[kind], error) &&
                (kind == LOSS_OUTPUT || entry_require(section, "target", error)) &&
                entry_text(entry_find(section, "output"), &job_loss->output, error) &&
                entry_text(entry_find(section, "target"), &job_loss->target, error) &&
                entry_integer(entry_find(section, "axis"), -MAX_RANK, MAX_RANK - 1, &axis, error) &&
                entry_integer(entry_find(section, "shift"), 0, MAX_ELEMENTS, &loss->shift, error) &&
                read_ignored(entry_find(section, "ignore_index"), loss, error) &&
                read_class_weights(arena, entry_find(section, "class_weights"), loss, error) &&
                read_fraction(section, "label_smoothing", &loss->label_smoothing, error) &&
                read_size(section, "pos_weight", &loss->positive_weight, error);
    loss->axis = (int)axis;
    return read;
}

static bool read_betas(const Entry *list, double *betas, Error *error) {
    if (list && (list->kind != ENTRY_LIST || list->count != 2)) {
        return entry_refuse(list, error, "expected two numbers, as in [0.9, 0.999]");
    }
    for (int i = 0; list && i < 2; i++) {
        if (!entry_real_between(list->items[i], 0, 1, &betas[i], error)) {
            return false;
        }
        if (betas[i] == 1) {
            return entry_refuse(list->items[i], error, "must be less than 1");
        }
    }
    return true;
}

/* The map may also have `other_keys`. */
static bool read_settings(Arena *arena, const Entry *map, OptimizerKind kind, const char *const *other_keys,
                          Hyperparameters *settings, Error *error) {
    LIST(const char *) keys = {0};
    for (const char *const *key = other_keys; *key; key++) {
        LIST_PUSH(arena, &keys, *key);
    }
    for (const char *const *key = SETTING_KEYS[kind]; *key; key++) {
        LIST_PUSH(arena, &keys, *key);
    }
    LIST_PUSH(arena, &keys, NULL);
    bool read = entry_check_keys(map, keys.items, error) &&
                read_size(map, "lr", &settings->learning_rate, error) &&
                read_size(map, "weight_decay", &settings->weight_decay, error) &&
                read_size(map, "momentum", &settings->momentum, error) &&
                read_fraction(map, "dampening", &settings->dampening, error) &&
                entry_boolean(entry_find(map, "nesterov"), &settings->nesterov, error) &&
                read_betas(entry_find(map, "betas"), settings->betas, error) &&
                entry_boolean(entry_find(map, "amsgrad"), &settings->amsgrad, error) &&
                entry_boolean(entry_find(map, "lazy"), &settings->lazy, error) &&
                read_size(map, "eps", &settings->epsilon, error) &&
                read_size(map, "lr_decay", &settings->rate_decay, error) &&
                read_size(map, "initial_accumulator_value", &settings->initial_sum, error);
    if (read && settings->lazy && (settings->amsgrad || settings->weight_decay != 0)) {
        return entry_refuse(map, error, "`lazy` needs a `weight_decay` of 0, and no `amsgrad`");
    }
    if (read && settings->nesterov && (settings->momentum == 0 || settings->dampening != 0)) {
        return entry_refuse(map, error, "`nesterov` needs a momentum and no dampening");
    }
    return read;
}

static bool read_group(Arena *arena, const Entry *map, Optimizer *optimizer, Error *error) {
    ParameterGroup group = {.place = map->place, .settings = optimizer->settings};
    Globs globs = {0};
    if (!read_settings(arena, map, optimizer->kind, NAMES("params"), &group.settings, error) ||
        !entry_require(map, "params", error) ||
        !job_read_globs(arena, entry_find(map, "params"), &globs, error)) {
        return false;
    }
    for (int i = 0; i < globs.count; i++) {
        LIST_PUSH(arena, &group.patterns, globs.patterns[i]);
    }
    LIST_PUSH(arena, &optimizer->groups, group);
    return true;
}

/* A map, or just its kind. */
static bool read_schedule(const Entry *entry, Schedule *schedule, Error *error) {
    const Entry *map = entry && entry->kind == ENTRY_MAP ? entry : NULL;
    int kind = SCHEDULE_CONSTANT;
    if (!entry_choice(map ? entry_find(map, "kind") : entry, NAMES("constant", "cosine", "linear", "step"),
                      &kind, error)) {
        return false;
    }
    *schedule = (Schedule){.kind = (ScheduleKind)kind, .gamma = DEFAULT_GAMMA};
    return entry_check_keys(map, SCHEDULE_KEYS[kind], error) &&
           (kind != SCHEDULE_STEP || entry_require(entry, "every", error)) &&
           entry_integer(entry_find(map, "warmup"), 0, MAX_STEPS, &schedule->warmup, error) &&
           entry_integer(entry_find(map, "steps"), 1, MAX_STEPS, &schedule->steps, error) &&
           read_fraction(map, "final_ratio", &schedule->final_ratio, error) &&
           entry_integer(entry_find(map, "every"), 1, MAX_STEPS, &schedule->every, error) &&
           read_size(map, "gamma", &schedule->gamma, error);
}

bool job_read_optimizer(Arena *arena, const Entry *section, Optimizer *optimizer, Error *error) {
    int kind = 0;
    if (!section || !read_kind(section, NAMES("sgd", "adam", "adamw", "adagrad"), &kind, error)) {
        return !section;
    }
    *optimizer = optimizer_of_kind((OptimizerKind)kind);
    const Entry *groups = entry_find(section, "groups");
    bool read =
        read_settings(arena, section, optimizer->kind, NAMES("kind", "clip_norm", "schedule", "groups"),
                      &optimizer->settings, error) &&
        read_size(section, "clip_norm", &optimizer->clip_norm, error) &&
        read_schedule(entry_find(section, "schedule"), &optimizer->schedule, error) &&
        entry_expect(groups, ENTRY_LIST, error);
    for (int i = 0; read && groups && i < groups->count; i++) {
        read = read_group(arena, groups->items[i], optimizer, error);
    }
    return read;
}
