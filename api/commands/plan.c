/* weft_job_plan: the way to a run, stopped before anything starts. */
#include "api/reports/plan_file.h"
#include "api/reports/plan_report.h"
#include "api/step.h"
#include "core/integer.h"

enum { REPORT_DIGITS = 9 };

typedef struct {
    WeftPlanOptions options;
    char *text;
} Planning;

static bool plan_gradients(Session *session, Step *step) {
    const Job *job = session->job;
    int64_t batch = session_batch(session);
    bool has_data = job->training_data && batch;
    *step = (Step){.kind = STEP_GRADIENTS, .batch = has_data ? batch : job->training.batch};
    return (!has_data || session_open_data(session, job->training_data, &step->dataset)) &&
           steps_plan(session, step, 1);
}

static json_t *describe_model(const Imported *imported) {
    return json_pack("{sI sI sI sI sI sI}", "trainable_tensors", (json_int_t)imported->trainable_tensors,
                     "trainable_elements", (json_int_t)imported->trainable_elements, "frozen_tensors",
                     (json_int_t)imported->frozen_tensors, "frozen_elements",
                     (json_int_t)imported->frozen_elements, "loaded_tensors", (json_int_t)imported->replaced,
                     "dropouts", (json_int_t)imported->dropouts);
}

/* What the job says of its cluster takes the place of what this machine suggests. */
static void adopt_description(Job *job, Cluster *cluster) {
    const ClusterDescription *described = &job->cluster;
    if (described->ranks_per_node || described->nodes) {
        cluster->ranks_per_node =
            (int)(described->ranks_per_node ? smaller(described->ranks_per_node, cluster->ranks)
                                            : ceil_divide(cluster->ranks, described->nodes));
        cluster->ranks_per_package = 0;
        cluster->threads = job->threads ? cluster->threads : 1;
    }
    cluster->ranks_per_package =
        described->ranks_per_package ? described->ranks_per_package : cluster->ranks_per_package;
    cluster->threads = described->threads && !job->threads ? described->threads : cluster->threads;
    cluster->rates = described->rates;
    if (described->memory && !job->parallelism.memory_is_given) {
        job->parallelism.memory = larger(described->memory / cluster->ranks_per_node, 1);
        job->parallelism.memory_place = described->place;
    }
}

static bool choose_cluster(Session *session, WeftPlanOptions options) {
    int ranks = options.ranks ? options.ranks : session->job->ranks;
    if (ranks < 1 || ranks > MAX_JOB_RANKS) {
        return REFUSE(session->error, "cannot plan for %d ranks: the count must be from 1 to %d", ranks,
                      MAX_JOB_RANKS);
    }
    if (options.with_program && (options.rank < WEFT_FULLEST_RANK || options.rank >= ranks)) {
        return REFUSE(session->error, "there is no rank %d: the plan has ranks 0 to %d", options.rank,
                      ranks - 1);
    }
    if (!placement_preview(ranks, session->job->threads, &session->placement, session->error)) {
        return false;
    }
    adopt_description(session->job, &session->placement.cluster);
    return true;
}

static void plan(Session *session, void *context) {
    Planning *planning = context;
    WeftPlanOptions options = planning->options;
    Step steps[2];
    int count = 0;
    if (!choose_cluster(session, options) ||
        !(session->job->has_optimizer ? steps_plan_training(session, steps, &count)
                                      : plan_gradients(session, steps))) {
        return;
    }
    const int rank = options.rank == WEFT_FULLEST_RANK ? steps[0].plan->estimate.rank : options.rank;
    json_t *report = plan_report(steps[0].plan, options.with_program ? rank : -1, session->error);
    if (report && options.save && !plan_file_write(steps[0].plan, options.save, session->error)) {
        json_decref(report);
        return;
    }
    if (report && !json_object_set_new(report, "model", describe_model(&steps[0].imported))) {
        planning->text = json_dumps(report, JSON_REAL_PRECISION(REPORT_DIGITS));
    }
    json_decref(report);
    if (!planning->text) {
        error_set(session->error, STATUS_FAILED, "out of memory for the plan's report");
    }
}

WeftStatus weft_job_plan(const WeftJob *job, WeftPlanOptions options, char **report) {
    Planning planning = {.options = options};
    WeftStatus status = session_run_alone(job, plan, &planning);
    *report = planning.text;
    return status;
}
