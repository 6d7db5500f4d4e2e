/* weft_job_train: from a job to its metrics and trained model. */
#include "api/commands/run_folder.h"
#include "api/step.h"
#include "runtime/checkpoint/series.h"
#include "runtime/results.h"
#include "runtime/training/profile.h"
#include "strategy/cost/estimate.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>

typedef struct {
    WeftObserver *observer;
    void *context;
    Step steps[2]; /* Training's, then perhaps evaluation's. */
    int step_count;
    int64_t sample_counts[2];
    Store *store;
    RunFolder *folder; /* On rank 0. */
    atomic_bool *stop_request;
    CheckpointSeries checkpoints;
    TrainingLoop loop;
    WeftRun run;
    bool profiles;
    const char *trace_path;
    Profile *profile;
} Training;

static WeftEvent event_of_kind(const Training *training, WeftEventKind kind, int64_t step) {
    return (WeftEvent){.kind = kind,
                       .run = &training->run,
                       .step = step,
                       .loss = NAN,
                       .accuracy = NAN,
                       .area_under_curve = NAN};
}

static void announce(const Training *training, WeftEvent event) {
    if (training->observer) {
        training->observer(&event, training->context);
    }
}

static void record_milestone(const Milestone *milestone, void *context, Error *error) {
    const Training *training = context;
    const Evaluation *evaluation = milestone->evaluation;
    if (training->profile && !evaluation) {
        profile_add_run(training->profile);
    }
    if (training->folder) {
        run_folder_log(training->folder, milestone, error);
    }
    WeftEvent event =
        event_of_kind(training, evaluation ? WEFT_EVENT_EVALUATION : WEFT_EVENT_STEP, milestone->step);
    event.seconds = milestone->seconds;
    event.loss = evaluation ? evaluation->loss : milestone->loss;
    if (evaluation) {
        event.accuracy = evaluation->accuracy;
        event.area_under_curve = evaluation->area_under_curve;
    }
    announce(training, event);
}

/* Local. */
static bool prepare(Session *session, Training *training) {
    const Entry *root = session->job->root;
    const Entry *data = entry_require(root, "data", session->error);
    if (!data || !entry_require(data, "train", session->error) ||
        !entry_require(root, "optimizer", session->error) ||
        !steps_plan_training(session, training->steps, &training->step_count)) {
        return false;
    }
    for (int i = 0; i < training->step_count; i++) {
        const Dataset *dataset = &training->steps[i].dataset;
        if (!session_load_data(session, dataset, &training->sample_counts[i]) ||
            !session_check_labels(session, dataset)) {
            return false;
        }
    }
    return true;
}

static WeftRun describe_run(const Session *session, const Training *training) {
    const JobTraining *recipe = &session->job->training;
    const Step *step = &training->steps[0];
    double epoch_steps = ceil(recipe->epochs * (double)training->sample_counts[0] / (double)step->batch);
    return (WeftRun){
        .ranks = session->placement.cluster.ranks,
        .threads = session->placement.cluster.threads,
        .steps = recipe->steps ? recipe->steps : (int64_t)fmin(epoch_steps, (double)MAX_STEPS),
        .batch = step->batch,
        .samples = training->sample_counts[0],
        .trainable_tensors = step->imported.trainable_tensors,
        .trainable_elements = step->imported.trainable_elements,
        .frozen_tensors = step->imported.frozen_tensors,
        .frozen_elements = step->imported.frozen_elements,
        .loaded_tensors = step->imported.replaced,
        .dropouts = step->imported.dropouts,
        .output = recipe->output,
    };
}

static void warn(const char *message, void *context) {
    WeftEvent event = event_of_kind(context, WEFT_EVENT_WARNING, 0);
    event.warning = message;
    announce(context, event);
}

static bool write_checkpoint(int64_t step, void *context, Error *error) {
    Training *training = context;
    double start = omp_get_wtime();
    if (training->folder) {
        run_folder_sync(training->folder, error);
    }
    if (!checkpoints_add(&training->checkpoints, step, error)) {
        return false;
    }
    WeftEvent event = event_of_kind(training, WEFT_EVENT_CHECKPOINT, step);
    event.seconds = omp_get_wtime() - start;
    announce(training, event);
    return true;
}

static CheckpointSeries describe_checkpoints(Session *session, Training *training) {
    int count = store_count(training->store);
    const Block **blocks = ARENA_ARRAY(session->arena, const Block *, count);
    for (int i = 0; i < count; i++) {
        blocks[i] = store_block(training->store, i);
    }
    return (CheckpointSeries){
        .folder = run_folder_path(session->arena, session->job, CHECKPOINTS_FOLDER),
        .keep = session->job->training.checkpoint_keep,
        .state = {.transport = session->transport,
                  .count = count,
                  .blocks = blocks,
                  .position = {.batch = training->run.batch, .samples = training->run.samples}},
        .observe_damage = warn,
        .context = training};
}

/* Takes the folder, fills the store, and tells the loop how far an earlier run came. */
static bool restore(Session *session, Training *training) {
    if (transport_rank(session->transport) == 0) {
        training->folder = run_folder_claim(session->arena, session->job, session->error);
    }
    if (session_agree(session)) {
        run_folder_check_visible(session->arena, session->job, session->error);
    }
    training->checkpoints = describe_checkpoints(session, training);
    if (!session_agree(session) || !checkpoints_resume(&training->checkpoints, session->error)) {
        return false;
    }
    TrainingLoop *loop = &training->loop;
    loop->done = training->checkpoints.state.position.step;
    if (loop->done > training->run.steps) {
        return REFUSE(session->error,
                      "%s: the run there has done %" PRId64 " steps, more than the job's %" PRId64
                      "; remove it, or choose another with --set train.output=FOLDER",
                      training->run.output, loop->done, training->run.steps);
    }
    if (!loop->done) {
        store_initialize(training->store, session->error);
    }
    if (session_agree(session) && training->folder) {
        training->run.repeats_run = training->folder->had_results && !loop->done;
        run_folder_rewind(training->folder, loop->done, &loop->evaluated, session->error);
    }
    transport_broadcast(session->transport, &loop->evaluated, sizeof loop->evaluated, 0);
    return session_agree(session);
}

static bool run_steps(Session *session, Training *training) {
    Job *job = session->job;
    Step *steps = training->steps;
    for (int i = 0; i < training->step_count; i++) {
        steps[i].runner.feed.order = i ? FEED_ONCE : job->training.shuffle ? FEED_SHUFFLED : FEED_IN_ORDER;
        steps[i].runner.feed.sample_count = training->sample_counts[i];
        steps[i].runner.stop_request = training->stop_request;
    }
    if (!job->optimizer.schedule.steps) {
        job->optimizer.schedule.steps = training->run.steps;
    }
    training->loop =
        (TrainingLoop){.trainer = &steps[0].runner,
                       .evaluator = training->step_count > 1 ? &steps[1].runner : NULL,
                       .optimizer = &job->optimizer,
                       .coefficients = steps[0].coefficients,
                       .done = training->loop.done,
                       .evaluated = training->loop.evaluated,
                       .steps = training->run.steps,
                       .evaluate_every = job->training.eval_every,
                       .checkpoint_every = job->training.checkpoint_every,
                       .checkpoint_seconds = job->training.checkpoint_seconds,
                       .observe = record_milestone,
                       .write_checkpoint = job->training.checkpoint_keep ? write_checkpoint : NULL,
                       .context = training};
    return training_loop_run(&training->loop, session->error);
}

/* A tied weight is there under each of its names, as load_state_dict expects. */
static bool save_weights(Session *session, const Training *training, const char *path) {
    const Imported *imported = &training->steps[0].imported;
    LIST(Block) blocks = {0};
    for (int i = 0; i < store_count(training->store); i++) {
        const Block *block = store_block(training->store, i);
        if (block->variable->role != ROLE_OPTIMIZER) {
            LIST_PUSH(session->arena, &blocks, *block);
        }
    }
    for (int i = 0; i < imported->aliases.count; i++) {
        const Block *block = store_find(training->store, imported->aliases.items[i].name);
        if (block) {
            LIST_PUSH(session->arena, &blocks, *block);
            blocks.items[blocks.count - 1].name = imported->aliases.items[i].alias;
        }
    }
    return results_save(session->transport, blocks.items, blocks.count, path, session->error);
}

static bool save_model(Session *session, const Training *training) {
    const char *path = run_folder_path(session->arena, session->job, WEIGHTS_FILE);
    if (!save_weights(session, training, path)) {
        return false;
    }
    if (training->folder && !model_is_inline(session->model)) {
        Session trained = {.weights = safetensors_open(session->arena, path, session->error)};
        if (trained.weights) {
            model_save(session->model, run_folder_path(session->arena, session->job, MODEL_FILE),
                       session_find_weight, &trained, session->error);
        }
    }
    return session_agree(session);
}

static void start_profile(Session *session, Training *training) {
    const Step *step = &training->steps[0];
    const double *predicted =
        estimate_tasks(executor_program(step->runner.executor), &step->plan->cluster, session->arena);
    training->profile = profile_start(step->runner.executor, predicted, session->arena);
}

static void train(Session *session, void *context) {
    Training *training = context;
    prepare(session, training);
    training->store = steps_start(session, training->steps, training->step_count);
    if (!training->store) {
        return;
    }
    training->run = describe_run(session, training);
    if (!restore(session, training)) {
        return;
    }
    announce(training, event_of_kind(training, WEFT_EVENT_START, training->loop.done));
    if (training->profiles) {
        start_profile(session, training);
    }
    if (!run_steps(session, training)) {
        return;
    }
    bool stopped = training->loop.stopped;
    WeftEvent end = event_of_kind(training, stopped ? WEFT_EVENT_STOP : WEFT_EVENT_END, training->loop.done);
    *training->stop_request = false;
    if ((stopped || save_model(session, training)) &&
        (!training->profile || profile_finish(training->profile, session->transport, training->trace_path,
                                              &end.profile, session->error))) {
        announce(training, end);
    }
}

WeftStatus weft_job_train(const WeftJob *job, WeftWorld *world, WeftObserver *observer, void *context) {
    return session_run(job, world, train,
                       &(Training){.stop_request = world ? &world->stop_request : NULL,
                                   .observer = observer,
                                   .context = context});
}

WeftStatus weft_job_profile(const WeftJob *job, WeftWorld *world, const char *trace_path,
                            WeftObserver *observer, void *context) {
    Training training = {.stop_request = world ? &world->stop_request : NULL,
                         .observer = observer,
                         .context = context,
                         .profiles = true,
                         .trace_path = trace_path};
    return session_run(job, world, train, &training);
}
