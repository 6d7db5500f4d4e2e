/* Plans steps, and makes them ready to run. */
#include "api/step.h"

#include "api/consistency.h"
#include "core/integer.h"
#include "runtime/executor/pages.h"
#include "runtime/executor/pipelined.h"

#include <string.h>

#define OWN_PREFIX "weft." /* Of the inputs that the library fills itself. */

bool step_plan(Session *session, Step *step, const Plan *companion) {
    Parallelism *parallelism = &session->job->parallelism;
    parallelism->borrows_saved = step->kind != (session->job->has_optimizer ? STEP_TRAIN : STEP_GRADIENTS);
    parallelism->target = session->job->loss.target;
    PlanRequest request = {.graph = step->graph,
                           .parallelism = parallelism,
                           .cluster = session->placement.cluster,
                           .companion = companion};
    step->plan = plan_create(&request, session->error);
    return step->plan != NULL;
}

static bool build_and_plan(Session *session, Step *steps, int count) {
    for (int i = 0; i < count; i++) {
        if (!step_build(session, &steps[i]) || !step_plan(session, &steps[i], i ? steps[0].plan : NULL)) {
            return false;
        }
    }
    return true;
}

/* What evaluation adds is known only once training is planned, which may then have to leave more room. */
bool steps_plan(Session *session, Step *steps, int count) {
    enum { SPARE_SHARE = 32 }; /* Of the limit, more with each round, so that there are few. */
    Residents *residents = &session->placement.cluster.residents;
    residents->evaluates = count > 1;
    residents->saves = steps[0].kind == STEP_TRAIN;
    residents->data_bytes = residents->evaluation_bytes = 0;
    for (int i = 0; i < count; i++) {
        for (int source = 0; source < steps[i].dataset.count; source++) {
            residents->data_bytes += steps[i].dataset.items[source]->resident_bytes;
        }
    }
    for (int round = 0; build_and_plan(session, steps, count); round++) {
        if (count == 1 ||
            plan_count_evaluation(steps[0].plan, steps[1].plan,
                                  ceil_divide(steps[1].dataset.items[0]->count, steps[1].batch))) {
            return true;
        }
        residents->evaluation_bytes = steps[0].plan->cluster.residents.evaluation_bytes +
                                      round * (session->job->parallelism.memory / SPARE_SHARE);
    }
    return false;
}

bool steps_plan_training(Session *session, Step steps[2], int *count) {
    const Job *job = session->job;
    const Entry *sources[] = {job->training_data, job->evaluation_data};
    int64_t batch = session_batch(session);
    if (!entry_require(job->root, "loss", session->error)) {
        return false;
    }
    *count = job->evaluation_data ? 2 : 1;
    for (int i = 0; i < *count; i++) {
        steps[i] =
            (Step){.kind = i ? STEP_EVALUATE : STEP_TRAIN, .batch = sources[i] ? batch : job->training.batch};
        if (sources[i] && !batch) {
            return entry_refuse(job->root, session->error,
                                "the model does not fix its batch size, so give `train.batch`");
        }
        if (sources[i] && !session_open_data(session, sources[i], &steps[i].dataset)) {
            return false;
        }
    }
    return steps_plan(session, steps, *count);
}

bool step_give(Session *session, const Step *step, const Value *input) {
    const char *name = input->variable->name;
    const Tensor *tensor = session_require_given(session, name);
    if (!tensor) {
        return false;
    }
    if (!shape_equal(&tensor->shape, &input->shape) ||
        (dtype_is_float(tensor->dtype) && !dtype_is_float(input->dtype))) {
        return REFUSE(session->error, "%s: '%s' is %s %s, but the job takes %s %s", session->given->path,
                      name, dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
                      dtype_name(input->dtype), shape_text(&input->shape).text);
    }
    runner_give(&step->runner, name, tensor);
    return true;
}

static void give_inputs(Session *session, const Step *step) {
    for (int i = 0; session->given && i < step->graph->variables.count; i++) {
        const Value *input = step->graph->variables.items[i];
        const char *name = input->variable->name;
        bool fed = dataset_find(&step->dataset, name) || !strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX));
        if (input->variable->role == ROLE_INPUT && !fed && !step_give(session, step, input)) {
            return;
        }
    }
}

static const Program **compile_steps(const Session *session, const Step *steps, int count) {
    int rank = transport_rank(session->transport);
    int threads = session->placement.cluster.threads;
    const Program **programs = ARENA_ARRAY(session->arena, const Program *, count);
    for (int i = 0; i < count; i++) {
        const Plan *plan = steps[i].plan;
        programs[i] = plan->pipeline ? pipelined_compile(plan->pipeline, rank, threads, session->arena)
                                     : program_create(plan->sharded, rank, threads, session->arena);
    }
    return programs;
}

Store *steps_start(Session *session, Step *steps, int count) {
    if (!ranks_share_plans(session, steps, count)) {
        return NULL;
    }
    Arena *arena = session->arena;
    int threads = session->placement.cluster.threads;
    uint64_t seed = (uint64_t)session->job->training.seed;
    ExecutorSpec spec = {.store = store_create(transport_rank(session->transport), seed, arena),
                         .transport = session->transport};
    const Program **programs = compile_steps(session, steps, count);
    for (int i = 0; i < count && store_add(spec.store, steps[i].plan->sharded, session->error); i++) {
    }
    pages_return_unused();
    if (!error_is_set(session->error)) {
        spec.workspace = workspace_create(programs, count, arena, session->error);
    }
    for (int i = 0; i < count && session_agree(session); i++) {
        Runner *runner = &steps[i].runner;
        spec.program = programs[i];
        runner->executor =
            (steps[i].plan->pipeline ? pipelined_create : executor_create)(&spec, arena, session->error);
        runner->transport = session->transport;
        runner->dataset = steps[i].dataset;
        runner->feed = (Feed){.batch = steps[i].batch, .seed = seed, .threads = threads};
        if (runner->executor) {
            give_inputs(session, &steps[i]);
        }
    }
    return session_agree(session) ? spec.store : NULL;
}
