#include "runtime/training/loop.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>

/* The time since `*mark`, which moves on to now. So no moment of the run is left out of a milestone. */
static double lap(double *mark) {
    double start = *mark;
    *mark = omp_get_wtime();
    return *mark - start;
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
        return FAIL(error, "the loss is %s at step %" PRId64 ", so training stopped; %s",
                    isnan(milestone.loss) ? "NaN" : "infinite", milestone.step,
                    loop->done ? "lower optimizer.lr, set optimizer.clip_norm, or look for values that are "
                                 "not finite in the data"
                               : "look for values that are not finite in the data and the weights");
    }
    loop->done++;
    milestone.seconds = lap(mark);
    loop->observe(&milestone, loop->context, error);
    return true;
}

static bool evaluate(TrainingLoop *loop, double *mark, Error *error) {
    Evaluation evaluation;
    if (!evaluation_run(loop->evaluator, &evaluation, error)) {
        return false;
    }
    loop->observe(&(Milestone){.step = loop->done, .seconds = lap(mark), .evaluation = &evaluation},
                  loop->context, error);
    return true;
}

bool training_loop_run(TrainingLoop *loop, Error *error) {
    double mark = omp_get_wtime();
    while (loop->done < loop->steps) {
        if (!run_step(loop, &mark, error)) {
            return false;
        }
        bool due =
            loop->done == loop->steps || (loop->evaluate_every && loop->done % loop->evaluate_every == 0);
        if (loop->evaluator && due && !evaluate(loop, &mark, error)) {
            return false;
        }
    }
    return transport_agree(loop->trainer->transport, error);
}
