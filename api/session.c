#include "api/session.h"

#include "api/consistency.h"

#include <string.h>

static bool open_files(Session *session, const WeftJob *source) {
    Arena *arena = session->arena;
    Error *error = session->error;
    Job *job = session->job = job_from_document(arena, source->root, source->path, error);
    if (!job) {
        return false;
    }
    session->model = job->model_path ? model_open(arena, job->model_path, error)
                                     : model_from_document(arena, job->model, error);
    if (session->model && job->weights) {
        session->weights = safetensors_open(arena, job->weights, error);
    }
    return !error_is_set(error);
}

bool session_agree(Session *session) {
    return session->transport ? transport_agree(session->transport, session->error)
                              : !error_is_set(session->error);
}

WeftStatus session_run(const WeftJob *job, WeftWorld *world, SessionWork *work, void *context) {
    Arena arena = {0};
    Session session = {.arena = &arena, .error = call_begin(), .transport = world ? world->transport : NULL};
    bool opened = open_files(&session, job);
    if (world && ranks_share_job(&session) && opened) {
        transport_set_timeout(session.transport, session.job->timeout);
        placement_apply(&arena, session.transport, session.job->threads, &session.placement, session.error);
        Parallelism *parallelism = &session.job->parallelism;
        parallelism->memory =
            parallelism->memory_is_given ? parallelism->memory : session.placement.memory_bytes;
    }
    if (session_agree(&session)) {
        work(&session, context);
    }
    arena_release(&arena);
    return call_status();
}

int64_t session_batch(const Session *session) {
    const Job *job = session->job;
    if (job->training.batch || !model_input_count(session->model)) {
        return job->training.batch;
    }
    const ModelInput *input = model_input(session->model, 0);
    for (int i = 0; input->symbols[0] && i < job->dimensions.count; i++) {
        if (!strcmp(job->dimensions.items[i].name, input->symbols[0])) {
            return job->dimensions.items[i].extent;
        }
    }
    return input->shape.rank && input->shape.dims[0] > 0 ? input->shape.dims[0] : 0;
}

bool session_open_data(Session *session, const Entry *sources, Dataset *dataset) {
    int count = model_input_count(session->model);
    const char *target = session->job->loss.target;
    const char **names = ARENA_ARRAY(session->arena, const char *, count + 2);
    for (int i = 0; i < count; i++) {
        names[i] = model_input(session->model, i)->name;
        target = target && strcmp(target, names[i]) != 0 ? target : NULL;
    }
    names[count] = target;
    if (!entry_check_keys(sources, names, session->error)) {
        return false;
    }
    for (const char **name = names; *name; name++) {
        const Entry *source = entry_require(sources, *name, session->error);
        Samples *samples =
            source ? samples_open(session->arena, *name, source, session->job->path, session->error) : NULL;
        if (!samples) {
            return false;
        }
        LIST_PUSH(session->arena, dataset, samples);
    }
    return dataset->count ||
           entry_refuse(sources, session->error, "the model takes no input, so it takes no data");
}

bool session_check_labels(Session *session, const Dataset *dataset) {
    const JobLoss *loss = &session->job->loss;
    if (!loss->entry || loss->loss.kind != LOSS_CROSS_ENTROPY || loss->shift_stated) {
        return true;
    }
    const Samples *labels = dataset_find(dataset, loss->target);
    if (!labels || dtype_is_float(labels->dtype) || shape_count(&labels->shape) < 2) {
        return true;
    }
    for (int i = 0; i < model_input_count(session->model); i++) {
        const Samples *inputs = dataset_find(dataset, model_input(session->model, i)->name);
        bool comparable =
            inputs && !dtype_is_float(inputs->dtype) && shape_equal(&inputs->shape, &labels->shape);
        if (comparable && (inputs == labels || samples_repeat(labels, inputs))) {
            return entry_refuse(
                loss->entry, session->error,
                "the target '%s' merely repeats the input '%s'; state `shift: 1` to predict the "
                "next token, or `shift: 0` if copying is meant",
                labels->name, inputs->name);
        }
    }
    return true;
}

bool session_load_data(Session *session, const Dataset *dataset, int64_t *count) {
    for (int i = 0; i < dataset->count; i++) {
        if (!samples_load(dataset->items[i], session->error)) {
            return false;
        }
    }
    return samples_common_count(dataset->items, dataset->count, count, session->error);
}

const Tensor *session_require_given(Session *session, const char *name) {
    const Tensor *tensor = safetensors_find(session->given, name);
    if (!tensor) {
        error_set(session->error, STATUS_BAD_INPUT,
                  "%s: there is no tensor '%s', which the job takes as input", session->given->path, name);
    }
    return tensor;
}

bool session_find_weight(const char *name, Tensor *tensor, void *context) {
    const Session *session = context;
    const Tensor *found = session->given ? safetensors_find(session->given, name) : NULL;
    if (!found && session->weights) {
        found = safetensors_find(session->weights, name);
    }
    if (found) {
        *tensor = *found;
    }
    return found != NULL;
}
