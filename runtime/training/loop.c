#include "runtime/training/loop.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>

/* The time since `*mark`, which moves on to now. So only checkpoints are left out of the milestones. */
static double lap(double *mark) {
    double start = *mark;
    *mark = omp_get_wtime();
    return *mark - start;
}

/* The likely cause of a loss that is not finite. */
static const char *explain_loss(Arena *arena, const TrainingLoop *loop) {
    const Runner *trainer = loop->trainer;
    for (int i = 0; i < trainer->dataset.count; i++) {
        const Samples *samples = trainer->dataset.items[i];
        bool examined = dtype_is_float(samples->dtype) && samples->count == trainer->feed.sample_count;
        int64_t sample = examined ? feed_find_nan(&trainer->feed, loop->done, samples) : -1;
        if (sample >= 0) {
            return arena_format(arena, "%s: '%s' has a NaN", samples_describe(arena, samples, sample),
                                samples->name);
        }
    }
    return loop->done ? "lower optimizer.lr, set optimizer.clip_norm, or look for values that are not finite "
                        "in the data"
                      : "look for values that are not finite in the data and the weights";
}

static bool run_step(TrainingLoop *loop, double *mark, Error *error) {
    for (int i = 0; i < loop->coefficients.count; i++) {
        const Coefficient *coefficient = &loop->coefficients.items[i];
        double value = coefficient_value(loop->optimizer, coefficient, loop->done);
        runner_give(loop->trainer, coefficient->name,
                    (Tensor[]){tensor_dense(&value, DTYPE_F64, SCALAR_SHAPE)});
    }
    Milestone milestone = {.step = loop->done + 1};
    if (!runner_run(loop->trainer, loop->done, &milestone.loss, 1, error)) {
        return false;
    }
    if (!isfinite(milestone.loss)) {
        Arena scratch = {0};
        error_set(error, STATUS_FAILED, "the loss is %s at step %" PRId64 ", so training stopped; %s",
                  isnan(milestone.loss) ? "NaN" : "infinite", milestone.step, explain_loss(&scratch, loop));
        arena_release(&scratch);
        return false;
    }
    loop->done++;
    milestone.seconds = lap(mark);
    loop->observe(&milestone, loop->context, error);
    return true;
}

static bool is_due(const TrainingLoop *loop, int64_t every) {
    return loop->done == loop->steps || (every && loop->done % every == 0);
}

/* A stop cuts it short, and leaves it to the run that resumes. */
static bool evaluate_if_due(TrainingLoop *loop, double *mark, Error *error) {
    Evaluation evaluation;
    if (!loop->evaluator || loop->stopped || !is_due(loop, loop->evaluate_every)) {
        return true;
    }
    if (!evaluation_run(loop->evaluator, &evaluation, error)) {
        return false;
    }
    loop->stopped = loop->evaluator->stopping;
    if (!loop->stopped) {
        loop->observe(&(Milestone){.step = loop->done, .seconds = lap(mark), .evaluation = &evaluation},
                      loop->context, error);
    }
    return true;
}

typedef struct {
    int64_t step;
    double time;
} LastCheckpoint;

static bool checkpoint_if_due(TrainingLoop *loop, LastCheckpoint *last, double *mark, Error *error) {
    bool due = loop->stopped || loop->trainer->checkpoint_due || is_due(loop, loop->checkpoint_every);
    if (!loop->write_checkpoint || !due || last->step == loop->done) {
        return true;
    }
    bool written = loop->write_checkpoint(loop->done, loop->context, error);
    lap(mark);
    *last = (LastCheckpoint){.step = loop->done, .time = *mark};
    return written;
}

bool training_loop_run(TrainingLoop *loop, Error *error) {
    double mark = omp_get_wtime();
    LastCheckpoint last = {.step = loop->done, .time = mark};
    bool sound = !loop->done || loop->evaluated || evaluate_if_due(loop, &mark, error);
    while (sound && !loop->stopped && loop->done < loop->steps) {
        loop->trainer->checkpoint_due = mark - last.time >= loop->checkpoint_seconds;
        sound = run_step(loop, &mark, error);
        loop->stopped = loop->trainer->stopping;
        sound = sound && checkpoint_if_due(loop, &last, &mark, error) && evaluate_if_due(loop, &mark, error);
    }
    return sound && checkpoint_if_due(loop, &last, &mark, error) &&
           transport_agree(loop->trainer->transport, error);
}
