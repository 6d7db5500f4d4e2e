/* Optimizers and gradient clipping as graphs, with PyTorch's arithmetic. */
#ifndef WEFT_OPS_TRAINING_OPTIMIZER_H
#define WEFT_OPS_TRAINING_OPTIMIZER_H

#include "core/graph.h"
#include "ops/training/schedule.h"

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW, OPTIMIZER_ADAGRAD } OptimizerKind;

typedef struct {
    double learning_rate;
    double weight_decay;
    double momentum; /* SGD's, with the next two. */
    double dampening;
    bool nesterov;
    double betas[2]; /* Adam's, with the next. */
    bool amsgrad;
    bool lazy; /* Adam leaves the rows of a table that a step does not look up, and their moments, alone. */
    double epsilon;
    double rate_decay; /* Adagrad's, with the next. */
    double initial_sum;
} Hyperparameters;

/* The parameters whose names match one of the globs, and no earlier group's. */
typedef struct {
    const char *place;
    LIST(const char *) patterns;
    Hyperparameters settings;
} ParameterGroup;

typedef struct {
    OptimizerKind kind;
    Hyperparameters settings; /* For parameters in no group. */
    LIST(ParameterGroup) groups;
    double clip_norm; /* The largest norm of all gradients together, or 0 for no limit. */
    Schedule schedule;
} Optimizer;

/* With PyTorch's defaults. */
Optimizer optimizer_of_kind(OptimizerKind kind);

typedef enum {
    COEFFICIENT_STEP,    /* What the direction is multiplied by: minus the rate, with Adam's corrections. */
    COEFFICIENT_KEEP,    /* What decoupled weight decay leaves of a parameter. */
    COEFFICIENT_EPSILON, /* Adam's epsilon, scaled like its uncorrected second moment's root. */
    COEFFICIENT_INTAKE,  /* How much of the gradient a dampened momentum takes. */
} CoefficientKind;

/* A number that changes from step to step. It is a scalar input of the graph, worked out in doubles. */
typedef struct {
    const char *name;
    CoefficientKind kind;
    const Hyperparameters *settings;
} Coefficient;

typedef LIST(Coefficient) Coefficients;

/* Adds the gradients of a scalar loss, their clipping, the optimizer's state, and the updates of that state
 * and of every trainable parameter that the loss's gradient reaches. The optimizer must outlive the result.
 */
Coefficients build_optimizer(Graph *graph, const Optimizer *optimizer, Value *loss);

/* Its value in the step that follows `done` steps. */
double coefficient_value(const Optimizer *optimizer, const Coefficient *coefficient, int64_t done);

#endif
