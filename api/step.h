/* The one way from a job to something that runs: import, loss, gradients, optimizer, plan, executor. */
#ifndef WEFT_API_STEP_H
#define WEFT_API_STEP_H

#include "api/session.h"
#include "strategy/plan.h"

#define LOSS_NAME "loss"
#define GRADIENT_PREFIX "grad."
#define COTANGENT_PREFIX "sens."

typedef enum {
    STEP_TRAIN,      /* Outputs the loss, and updates the variables. */
    STEP_EVALUATE,   /* Outputs the metrics. */
    STEP_GRADIENTS,  /* Outputs the model's outputs, the loss and the gradients. */
    STEP_PREDICT,    /* Outputs the model's outputs. */
    STEP_AS_WRITTEN, /* The same, of the graph that STEP_GRADIENTS differentiates. */
} StepKind;

/* Starts with its first three fields set. An input that is not in the dataset takes its shape from the
 * session's given tensors, or else from the model. */
typedef struct {
    StepKind kind;
    int64_t batch; /* 0 for what the model or the given tensors have. */
    Dataset dataset;
    Imported imported;
    Graph *graph;
    Coefficients coefficients;
    Plan *plan;
    Runner runner;
} Step;

/* Local. Builds the step's graph, fitting the dataset to it. */
bool step_build(Session *session, Step *step);

/* Local. Plans a built step. The companion may be NULL. */
bool step_plan(Session *session, Step *step, const Plan *companion);

/* Local. Checks the given tensor of a variable's name, and gives it to the runner if that is an input. */
bool step_give(Session *session, const Step *step, const Value *input);

/* Local. Builds and plans steps of one model. The first decides the layouts of the variables that they share.
 */
bool steps_plan(Session *session, Step *steps, int count);

/* Local. Opens the job's data, and plans its training step and, if it has such data, its evaluation step. */
bool steps_plan_training(Session *session, Step steps[2], int *count);

/* Collective, and first agrees on any earlier failure. Gives planned steps their runners, with the session's
 * given tensors in place and a feed that still lacks its order and count. They share the store, whose blocks
 * the caller may fill before store_initialize. */
Store *steps_start(Session *session, Step *steps, int count);

#endif
