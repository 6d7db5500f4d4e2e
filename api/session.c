#include "api/session.h"

#include "api/consistency.h"
#include "api/function/model.h"
#include "runtime/calibration.h"

#include <string.h>

static bool open_files(Session *session, const WeftJob *source) {
    Arena *arena = session->arena;
    Error *error = session->error;
    Job *job = session->job = job_from_document(arena, source->root, source->path, error);
    if (!job) {
        return false;
    }
    session->model = source->model     ? model_from_function(arena, source->model, job)
                     : job->model_path ? model_open(arena, job->model_path, error)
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

/* The real cluster, with the job's rates. Only a search and the placing of stages depend on the network's. */
static void place_ranks(Session *session) {
    Job *job = session->job;
    Parallelism *parallelism = &job->parallelism;
    Placement *placement = &session->placement;
    transport_set_timeout(session->transport, job->timeout);
    if (!placement_apply(session->arena, session->transport, job->threads, placement, session->error)) {
        return;
    }
    parallelism->memory = parallelism->memory_is_given ? parallelism->memory : placement->memory_bytes;
    placement->cluster.rates = job->cluster.rates;
    transport_broadcast(session->transport, &placement->cluster.rates, sizeof(Rates), 0);
    if (!parallelism->saved && (parallelism->mode == MODE_AUTO_PARALLEL || parallelism->staging.stages > 1)) {
        calibrate_network_roughly(session->transport, &placement->cluster, session->error);
    }
}

bool session_open(Session *session, const WeftJob *job, WeftWorld *world) {
    session->source = job;
    session->transport = world ? world->transport : NULL;
    bool opened = job && open_files(session, job);
    if (world && ranks_share_job(session) && opened) {
        place_ranks(session);
    }
    return session_agree(session);
}

static WeftStatus run(const WeftJob *job, WeftWorld *world, SessionWork *work, void *context) {
    Arena arena = {0};
    Session session = {.arena = &arena, .error = call_begin_with(job != NULL)};
    if (session_open(&session, job, world)) {
        work(&session, context);
    }
    arena_release(&arena);
    return call_status();
}

WeftStatus session_run(const WeftJob *job, WeftWorld *world, SessionWork *work, void *context) {
    return world ? run(job, world, work, context) : failed_status();
}

WeftStatus session_run_alone(const WeftJob *job, SessionWork *work, void *context) {
    return run(job, NULL, work, context);
}

/* The first dimension as the model or the job's `dims` fix it, or 0. */
static int64_t declared_batch(const Job *job, const ModelInput *input) {
    for (int i = 0; input->symbols[0] && i < job->dimensions.count; i++) {
        if (!strcmp(job->dimensions.items[i].name, input->symbols[0])) {
            return job->dimensions.items[i].extent;
        }
    }
    return input->shape.rank && input->shape.dims[0] > 0 ? input->shape.dims[0] : 0;
}

int64_t session_batch(const Session *session) {
    const Job *job = session->job;
    if (job->training.batch || !model_input_count(session->model)) {
        return job->training.batch;
    }
    return declared_batch(job, model_input(session->model, 0));
}

static Samples *open_samples(Session *session, const Entry *source) {
    const char *key = arena_format(session->arena, "%s.%s", source->parent->key, source->key);
    const bool in_memory = source->kind == ENTRY_SCALAR && !strcmp(source->text, MEMORY_SOURCE);
    const Tensor *tensor = in_memory ? table_find_name(&session->source->data, key) : NULL;
    return tensor ? samples_of_tensor(session->arena, source->key, tensor, session->error)
                  : samples_open(session->arena, source->key, source, session->job->path, session->error);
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
        Samples *samples = source ? open_samples(session, source) : NULL;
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

static const ModelInput *find_input(const Session *session, const char *name) {
    for (int i = 0; i < model_input_count(session->model); i++) {
        if (!strcmp(model_input(session->model, i)->name, name)) {
            return model_input(session->model, i);
        }
    }
    return NULL;
}

static bool declared_alike(const ModelInput *a, const ModelInput *b) {
    return a->symbols[0] && b->symbols[0] ? !strcmp(a->symbols[0], b->symbols[0])
                                          : a->shape.dims[0] == b->shape.dims[0];
}

/* NULL for samples that go with the first input's. A target that is no input goes with the first input that
 * has as many samples. */
static const ModelInput *own_input(const Session *session, const Dataset *dataset, const Samples *samples) {
    const ModelInput *input = find_input(session, samples->name);
    for (int i = 0; !input && samples->count && i < dataset->count; i++) {
        input =
            dataset->items[i]->count == samples->count ? find_input(session, dataset->items[i]->name) : NULL;
    }
    const bool own = input && declared_batch(session->job, input) &&
                     !declared_alike(input, model_input(session->model, 0));
    return own ? input : NULL;
}

int64_t session_own_batch(const Session *session, const Dataset *dataset, const Samples *samples) {
    const ModelInput *input = own_input(session, dataset, samples);
    return input ? declared_batch(session->job, input) : 0;
}

/* The first samples that must be as many as these. */
static Samples *counting_samples(const Session *session, const Dataset *dataset, const Samples *samples) {
    const ModelInput *input = own_input(session, dataset, samples);
    for (int i = 0; input && i < dataset->count; i++) {
        const ModelInput *other = own_input(session, dataset, dataset->items[i]);
        if (other && declared_alike(input, other)) {
            return dataset->items[i];
        }
    }
    return dataset->items[0];
}

bool session_load_data(Session *session, const Dataset *dataset, int64_t *count) {
    for (int i = 0; i < dataset->count; i++) {
        if (!samples_load(dataset->items[i], session->error)) {
            return false;
        }
    }
    for (int i = dataset->count - 1; i >= 0; i--) {
        Samples *pair[] = {counting_samples(session, dataset, dataset->items[i]), dataset->items[i]};
        if (!samples_common_count(pair, 2, count, session->error)) {
            return false;
        }
    }
    return true;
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
