#include "ops/training/optimizer.h"

#include "core/glob.h"
#include "ops/build.h"
#include "ops/training/rows.h"

#include <math.h>

static const double CLIP_EPSILON = 1e-6; /* As in torch.nn.utils.clip_grad_norm_. */

/* A parameter and its gradient. */
typedef struct {
    Value *parameter;
    int group; /* -1 for none. */
    const Hyperparameters *settings;
    Value *gradient; /* Dense, or the rows for `indices`. */
    Value *indices;
    Value *used; /* For lazy Adam: which rows are there, and not left over. */
} Trainee;

typedef struct {
    Graph *graph;
    const Optimizer *optimizer;
    LIST(Trainee) trainees;
    Coefficients coefficients;
    Table inputs; /* The coefficients' values, by name. */
} Trainer;

Optimizer optimizer_of_kind(OptimizerKind kind) {
    bool adagrad = kind == OPTIMIZER_ADAGRAD;
    return (Optimizer){.kind = kind,
                       .settings = {.learning_rate = adagrad ? 1e-2 : 1e-3,
                                    .weight_decay = kind == OPTIMIZER_ADAMW ? 1e-2 : 0,
                                    .betas = {0.9, 0.999},
                                    .epsilon = adagrad ? 1e-10 : 1e-8}};
}

double coefficient_value(const Optimizer *optimizer, const Coefficient *coefficient, int64_t done) {
    const Hyperparameters *settings = coefficient->settings;
    double rate = settings->learning_rate * schedule_factor(&optimizer->schedule, done);
    bool adam = optimizer->kind == OPTIMIZER_ADAM || optimizer->kind == OPTIMIZER_ADAMW;
    double first_correction = adam ? 1 - pow(settings->betas[0], (double)done + 1) : 1;
    double root_correction = adam ? sqrt(1 - pow(settings->betas[1], (double)done + 1)) : 1;
    switch (coefficient->kind) {
    case COEFFICIENT_KEEP:
        return 1 - rate * settings->weight_decay;
    case COEFFICIENT_EPSILON:
        return settings->epsilon * root_correction;
    case COEFFICIENT_INTAKE:
        return done ? 1 - settings->dampening : 1;
    default:
        return -rate * root_correction / first_correction / (1 + (double)done * settings->rate_decay);
    }
}

static Value *coefficient(Trainer *trainer, const Trainee *trainee, CoefficientKind kind) {
    static const char *const names[] = {"step", "keep", "epsilon", "intake"};
    Graph *graph = trainer->graph;
    DType dtype = trainee->parameter->dtype;
    const char *name =
        arena_format(graph->arena, "weft.group%d.%s.%s", trainee->group + 1, names[kind], dtype_name(dtype));
    Value *input = table_find_name(&trainer->inputs, name);
    if (!input) {
        input = build_variable(graph, &(Variable){.name = name, .role = ROLE_INPUT}, dtype, SCALAR_SHAPE);
        table_put_name(&trainer->inputs, name, input);
        LIST_PUSH(graph->arena, &trainer->coefficients,
                  (Coefficient){.name = name, .kind = kind, .settings = trainee->settings});
    }
    return input;
}

static Value *state(Graph *graph, const Value *parameter, const char *what, double start) {
    Variable variable = {.name = arena_format(graph->arena, "%s:%s", parameter->variable->name, what),
                         .role = ROLE_OPTIMIZER,
                         .initial = {.kind = INITIAL_FILL, .first = start},
                         .parameter = parameter->variable};
    return build_variable(graph, &variable, parameter->dtype, parameter->shape);
}

static Value *updated(Graph *graph, Value *variable, Value *value) {
    graph_add_update(graph, variable, value);
    return value;
}

/* x * factor + y */
static Value *scale_add(Graph *graph, Value *x, double factor, Value *y) {
    return build_ternary(graph, MAP_MULTIPLY_ADD, x, build_scalar(graph, x->dtype, factor), y);
}

/* The state, moved towards `sample` or its square. */
static Value *running_mean(Graph *graph, Map lerp, Value *mean, Value *sample, double beta) {
    return updated(graph, mean,
                   build_ternary(graph, lerp, mean, sample, build_scalar(graph, mean->dtype, 1 - beta)));
}

static Value *sgd_direction(Trainer *trainer, const Trainee *trainee, Value *gradient) {
    Graph *graph = trainer->graph;
    const Hyperparameters *settings = trainee->settings;
    if (settings->momentum == 0) {
        return gradient;
    }
    Value *intake = settings->dampening == 0
                        ? gradient
                        : build_multiply(graph, gradient, coefficient(trainer, trainee, COEFFICIENT_INTAKE));
    Value *buffer = state(graph, trainee->parameter, "momentum_buffer", 0);
    Value *velocity = updated(graph, buffer, scale_add(graph, buffer, settings->momentum, intake));
    return settings->nesterov ? scale_add(graph, velocity, settings->momentum, gradient) : velocity;
}

/* The used rows of the state, moved towards `sample`. */
static Value *running_rows(Graph *graph, const Trainee *trainee, const char *what, Value *sample,
                           double beta) {
    Value *mean = state(graph, trainee->parameter, what, 0);
    Value *rows = build_take(graph, mean, trainee->indices, 0);
    Value *change =
        build_where(graph, trainee->used, build_scale(graph, build_subtract(graph, sample, rows), 1 - beta),
                    build_scalar(graph, mean->dtype, 0));
    graph_add_update(graph, mean,
                     build_add_rows(graph, mean, (SparseRows){.indices = trainee->indices, .rows = change}));
    return build_add(graph, rows, change);
}

static Value *over_root(Graph *graph, Value *x, Value *squares, double epsilon) {
    return build_ternary(graph, MAP_OVER_ROOT, x, squares, build_scalar(graph, x->dtype, epsilon));
}

/* As in torch.optim.SparseAdam. */
static Value *lazy_adam_direction(Graph *graph, const Trainee *trainee, Value *gradient) {
    const Hyperparameters *settings = trainee->settings;
    Value *first = running_rows(graph, trainee, "exp_avg", gradient, settings->betas[0]);
    Value *second = running_rows(graph, trainee, "exp_avg_sq", build_multiply(graph, gradient, gradient),
                                 settings->betas[1]);
    return build_where(graph, trainee->used, over_root(graph, first, second, settings->epsilon),
                       build_scalar(graph, first->dtype, 0));
}

static Value *adam_direction(Trainer *trainer, const Trainee *trainee, Value *gradient) {
    Graph *graph = trainer->graph;
    const Hyperparameters *settings = trainee->settings;
    Value *epsilon = coefficient(trainer, trainee, COEFFICIENT_EPSILON);
    Value *first = state(graph, trainee->parameter, "exp_avg", 0);
    Value *second = state(graph, trainee->parameter, "exp_avg_sq", 0);
    first = running_mean(graph, MAP_LERP, first, gradient, settings->betas[0]);
    second = running_mean(graph, MAP_LERP_SQUARE, second, gradient, settings->betas[1]);
    if (settings->amsgrad) {
        Value *largest = state(graph, trainee->parameter, "max_exp_avg_sq", 0);
        second = updated(graph, largest, build_binary(graph, MAP_MAXIMUM, largest, second));
    }
    return build_ternary(graph, MAP_OVER_ROOT, first, second, epsilon);
}

static Value *adagrad_direction(Graph *graph, const Trainee *trainee, Value *gradient) {
    Value *sum = state(graph, trainee->parameter, "sum", trainee->settings->initial_sum);
    if (trainee->indices) {
        SparseRows squares = {.indices = trainee->indices, .rows = build_multiply(graph, gradient, gradient)};
        sum =
            build_take(graph, updated(graph, sum, build_add_rows(graph, sum, squares)), trainee->indices, 0);
    } else {
        sum = updated(graph, sum, build_ternary(graph, MAP_MULTIPLY_ADD, gradient, gradient, sum));
    }
    return over_root(graph, gradient, sum, trainee->settings->epsilon);
}

/* `clip` is NULL, or what every gradient is multiplied by. */
static void build_update(Trainer *trainer, const Trainee *trainee, Value *clip) {
    Graph *graph = trainer->graph;
    OptimizerKind kind = trainer->optimizer->kind;
    Value *parameter = trainee->parameter;
    Value *step = coefficient(trainer, trainee, COEFFICIENT_STEP);
    Value *gradient = trainee->gradient;
    if (clip) {
        gradient = build_multiply(graph, gradient, build_cast(graph, clip, gradient->dtype));
    }
    double decay = trainee->settings->weight_decay;
    Value *keep =
        decay != 0 && kind == OPTIMIZER_ADAMW ? coefficient(trainer, trainee, COEFFICIENT_KEEP) : NULL;
    if (decay != 0 && !keep) {
        gradient = scale_add(graph, parameter, decay, gradient);
    }
    Value *direction = kind == OPTIMIZER_SGD       ? sgd_direction(trainer, trainee, gradient)
                       : kind == OPTIMIZER_ADAGRAD ? adagrad_direction(graph, trainee, gradient)
                       : trainee->used             ? lazy_adam_direction(graph, trainee, gradient)
                                                   : adam_direction(trainer, trainee, gradient);
    if (trainee->indices) {
        SparseRows change = {.indices = trainee->indices, .rows = build_multiply(graph, direction, step)};
        graph_add_update(graph, parameter, build_add_rows(graph, parameter, change));
        return;
    }
    /* Each step takes the one before straight from its registers. */
    graph_add_update(
        graph, parameter,
        keep ? build_ternary(graph, MAP_MULTIPLY_ADD, parameter, keep, build_multiply(graph, direction, step))
             : build_ternary(graph, MAP_MULTIPLY_ADD, direction, step, parameter));
}

/* min(1, limit / (norm + epsilon)) */
static Value *build_clip(Trainer *trainer, DType dtype) {
    Graph *graph = trainer->graph;
    Value *sum = NULL;
    for (int i = 0; i < trainer->trainees.count; i++) {
        Value *gradient = trainer->trainees.items[i].gradient;
        Value *squares = build_reduce(graph, REDUCE_SUM, build_multiply(graph, gradient, gradient),
                                      axes_between(0, gradient->shape.rank), false);
        squares = build_cast(graph, squares, dtype);
        sum = sum ? build_add(graph, sum, squares) : squares;
    }
    Value *norm = build_with_scalar(graph, MAP_ADD, build_unary(graph, MAP_SQUARE_ROOT, sum), CLIP_EPSILON);
    Value *ratio = build_divide(graph, build_scalar(graph, dtype, trainer->optimizer->clip_norm), norm);
    return build_with_scalar(graph, MAP_MINIMUM, ratio, 1);
}

/* Keeps a lookup's gradient as rows where they are fewer than the table's and give the dense result, and for
 * lazy Adam. */
static void take_gradient(Trainer *trainer, Trainee *trainee, Value *gradient) {
    const Optimizer *optimizer = trainer->optimizer;
    const Hyperparameters *settings = trainee->settings;
    bool plain_sgd = optimizer->kind == OPTIMIZER_SGD && settings->momentum == 0;
    bool leaves_other_rows =
        settings->weight_decay == 0 && (plain_sgd || optimizer->kind == OPTIMIZER_ADAGRAD);
    int64_t extent = trainee->parameter->shape.dims[0];
    SparseRows sparse;
    trainee->gradient = gradient;
    if ((leaves_other_rows || settings->lazy) && build_rows_of_gradient(trainer->graph, gradient, &sparse) &&
        (settings->lazy || shape_count(&sparse.indices->shape) < extent)) {
        bool squares_rows = !plain_sgd || optimizer->clip_norm > 0;
        sparse = squares_rows ? build_coalesced_rows(trainer->graph, sparse, extent,
                                                     settings->lazy ? &trainee->used : NULL)
                              : sparse;
        trainee->gradient = sparse.rows;
        trainee->indices = sparse.indices;
    }
}

/* By value id: whether the loss's gradient flows to it. PyTorch leaves other parameters alone, undecayed. */
static bool *reached_values(const Graph *graph, const Value *loss) {
    bool *reached = ARENA_ARRAY(graph->arena, bool, graph->values.count);
    reached[loss->id] = true;
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        const Node *node = graph->nodes.items[n];
        bool flows = false;
        for (int r = 0; r < node->rule->result_count; r++) {
            flows |= reached[node->results[r]->id] && dtype_is_float(node->results[r]->dtype);
        }
        for (int o = 0; flows && node->op->gradient && o < node->rule->operand_count; o++) {
            reached[node->operands[o]->id] = true;
        }
    }
    return reached;
}

static int group_of(const Optimizer *optimizer, const char *name) {
    for (int g = 0; g < optimizer->groups.count; g++) {
        const ParameterGroup *group = &optimizer->groups.items[g];
        for (int p = 0; p < group->patterns.count; p++) {
            if (glob_matches(group->patterns.items[p], name)) {
                return g;
            }
        }
    }
    return -1;
}

static bool is_trainable(const Value *variable) {
    return variable->variable->role == ROLE_PARAMETER && variable->variable->trainable;
}

static void check_groups(Graph *graph, const Optimizer *optimizer) {
    for (int g = 0; g < optimizer->groups.count; g++) {
        const ParameterGroup *group = &optimizer->groups.items[g];
        for (int p = 0; p < group->patterns.count; p++) {
            bool matched = false;
            for (int v = 0; v < graph->variables.count && !matched; v++) {
                const Value *variable = graph->variables.items[v];
                matched = is_trainable(variable) &&
                          glob_matches(group->patterns.items[p], variable->variable->name);
            }
            if (!matched) {
                graph_refuse(graph, "%s: the group's '%s' matches no trainable parameter", group->place,
                             group->patterns.items[p]);
            }
        }
    }
}

static void find_trainees(Trainer *trainer, const Value *loss) {
    Graph *graph = trainer->graph;
    const Optimizer *optimizer = trainer->optimizer;
    const bool *reached = reached_values(graph, loss);
    for (int v = 0; v < graph->variables.count; v++) {
        Value *variable = graph->variables.items[v];
        if (is_trainable(variable) && reached[variable->id]) {
            int group = group_of(optimizer, variable->variable->name);
            const Hyperparameters *settings =
                group < 0 ? &optimizer->settings : &optimizer->groups.items[group].settings;
            LIST_PUSH(graph->arena, &trainer->trainees,
                      (Trainee){.parameter = variable, .group = group, .settings = settings});
        }
    }
    if (!trainer->trainees.count) {
        graph_refuse(graph, "there is nothing to train: the loss depends on no trainable parameter");
    }
}

static Value **differentiate(Trainer *trainer, Value *loss) {
    Graph *graph = trainer->graph;
    int count = trainer->trainees.count;
    Value **parameters = ARENA_ARRAY(graph->arena, Value *, count);
    Value **gradients = ARENA_ARRAY(graph->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        parameters[i] = trainer->trainees.items[i].parameter;
    }
    graph->stamp = (Stamp){.phase = PHASE_BACKWARD};
    build_gradients(
        graph,
        &(Differentiation){.output_count = 1, .outputs = &loss, .input_count = count, .inputs = parameters},
        gradients);
    return gradients;
}

Coefficients build_optimizer(Graph *graph, const Optimizer *optimizer, Value *loss) {
    Trainer trainer = {.graph = graph, .optimizer = optimizer, .inputs = {.arena = graph->arena}};
    check_groups(graph, optimizer);
    if (!graph_failed(graph)) {
        find_trainees(&trainer, loss);
    }
    Value **gradients = graph_failed(graph) ? NULL : differentiate(&trainer, loss);
    if (!gradients || graph_failed(graph)) {
        return trainer.coefficients;
    }
    graph->stamp = (Stamp){.phase = PHASE_UPDATE};
    for (int i = 0; i < trainer.trainees.count; i++) {
        take_gradient(&trainer, &trainer.trainees.items[i], gradients[i]);
    }
    Value *clip = optimizer->clip_norm > 0 ? build_clip(&trainer, loss->dtype) : NULL;
    /* Last first, which is the order in which the backward pass has their gradients. */
    for (int i = trainer.trainees.count - 1; i >= 0; i--) {
        build_update(&trainer, &trainer.trainees.items[i], clip);
    }
    return trainer.coefficients;
}
