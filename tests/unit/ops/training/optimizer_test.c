/* Optimizer graphs against the published algorithms, written out element by element. */
#include "ops/evaluate.h"
#include "ops/training/optimizer.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

#include <math.h>

enum { ROWS = 9, WIDTH = 2, ELEMENTS = ROWS * WIDTH, STEPS = 4 };

/* With repeats, one of them through a negative index. */
static const int64_t LOOKUPS[] = {7, 2, 7, 0, -2, 4};

typedef struct {
    double weight;
    double first;
    double second;
    double largest;
} Plain;

static double plain_adam(const Hyperparameters *settings, Plain *plain, double gradient, int step) {
    const double *betas = settings->betas;
    plain->first = betas[0] * plain->first + (1 - betas[0]) * gradient;
    plain->second = betas[1] * plain->second + (1 - betas[1]) * gradient * gradient;
    plain->largest = fmax(plain->largest, plain->second);
    double second = (settings->amsgrad ? plain->largest : plain->second) / (1 - pow(betas[1], step));
    return plain->first / (1 - pow(betas[0], step)) / (sqrt(second) + settings->epsilon);
}

static void plain_update(const Optimizer *optimizer, const Hyperparameters *settings, Plain *plain,
                         double gradient, int step) {
    double rate = settings->learning_rate * schedule_factor(&optimizer->schedule, step - 1);
    if (optimizer->kind == OPTIMIZER_ADAMW) {
        plain->weight -= rate * settings->weight_decay * plain->weight;
    } else {
        gradient += settings->weight_decay * plain->weight;
    }
    if (optimizer->kind == OPTIMIZER_SGD) {
        plain->first =
            step == 1 ? gradient : settings->momentum * plain->first + (1 - settings->dampening) * gradient;
        plain->weight -=
            rate * (settings->nesterov ? gradient + settings->momentum * plain->first : plain->first);
    } else if (optimizer->kind == OPTIMIZER_ADAGRAD) {
        plain->second += gradient * gradient;
        rate /= 1 + (step - 1) * settings->rate_decay;
        plain->weight -= rate * gradient / (sqrt(settings->initial_sum + plain->second) + settings->epsilon);
    } else {
        plain->weight -= rate * plain_adam(settings, plain, gradient, step);
    }
}

/* The loss is the sum of the squares of the rows that are looked up. */
static Tensor plain_training(const Optimizer *optimizer, const Tensor *start) {
    const Hyperparameters *settings =
        optimizer->groups.count ? &optimizer->groups.items[0].settings : &optimizer->settings;
    Plain plain[ELEMENTS] = {0};
    Tensor end = zero_tensor(DTYPE_F64, start->shape);
    for (int step = 1; step <= STEPS; step++) {
        double gradients[ELEMENTS] = {0};
        double squares = 0;
        for (int i = 0; i < ELEMENTS; i++) {
            plain[i].weight = step == 1 ? tensor_real(start, i) : plain[i].weight;
            for (int l = 0; l < COUNT_OF(LOOKUPS); l++) {
                gradients[i] += (LOOKUPS[l] + ROWS) % ROWS == i / WIDTH ? 2 * plain[i].weight : 0;
            }
            squares += gradients[i] * gradients[i];
        }
        double clip = optimizer->clip_norm > 0 ? fmin(1, optimizer->clip_norm / (sqrt(squares) + 1e-6)) : 1;
        for (int i = 0; i < ELEMENTS; i++) {
            plain_update(optimizer, settings, &plain[i], clip * gradients[i], step);
            tensor_set_real(&end, i, plain[i].weight);
        }
    }
    return end;
}

static Value *parameter(Graph *graph, const char *name, Tensor start) {
    Variable variable = {.name = name,
                         .role = ROLE_PARAMETER,
                         .trainable = true,
                         .initial = {.kind = INITIAL_STORED, .stored = start}};
    return build_variable(graph, &variable, start.dtype, start.shape);
}

static Value *lookup_loss(Graph *graph, Value *table) {
    Tensor indices = tensor_dense(arena_copy(test_arena, LOOKUPS, sizeof LOOKUPS), DTYPE_I64, SHAPE(2, 3));
    Value *rows = build_take(graph, table, given_input(graph, indices), 0);
    return build_reduce(graph, REDUCE_SUM, build_multiply(graph, rows, rows), axes_between(0, 3), false);
}

/* Keeps each variable's value as its stored initial one. */
static void run_step(Graph *graph, const Optimizer *optimizer, const Coefficients *coefficients, int done) {
    Tensor *tensors = ARENA_ARRAY(test_arena, Tensor, graph->values.count);
    for (int i = 0; i < graph->variables.count; i++) {
        const Value *variable = graph->variables.items[i];
        Initial *initial = &variable->variable->initial;
        if (!initial->stored.data) {
            initial->stored = zero_tensor(variable->dtype, variable->shape);
            tensor_fill(&initial->stored, initial->first);
        }
        tensors[variable->id] = initial->stored;
    }
    for (int i = 0; i < coefficients->count; i++) {
        const Coefficient *coefficient = &coefficients->items[i];
        tensor_fill(&tensors[graph_find_variable(graph, coefficient->name)->id],
                    coefficient_value(optimizer, coefficient, done));
    }
    for (int i = 0; i < graph->updates.count; i++) {
        const Update *update = &graph->updates.items[i];
        REQUIRE(evaluate_values(graph, &update->value, 1, tensors, test_arena, test_error));
        update->variable->variable->initial.stored = tensors[update->value->id];
    }
}

static void check_optimizer(const Optimizer *optimizer, bool by_rows) {
    Tensor start = random_tensor(&(Dice){5}, DTYPE_F64, SHAPE(ROWS, WIDTH));
    Graph *graph = test_graph();
    Value *table = parameter(graph, "table", start);
    Value *unused = parameter(graph, "unused", start);
    Coefficients coefficients = build_optimizer(graph, optimizer, lookup_loss(graph, table));
    REQUIRE(!graph_failed(graph));
    CHECK(graph->updates.items[graph->updates.count - 1].value->node->op->in_place == by_rows);
    for (int done = 0; done < STEPS; done++) {
        run_step(graph, optimizer, &coefficients, done);
    }
    Tensor expected = plain_training(optimizer, &start);
    CHECK_THAT(tensor_distance(&table->variable->initial.stored, &expected, 1) < 1e-12, "kind %d",
               optimizer->kind);
    CHECK(tensor_distance(&unused->variable->initial.stored, &start, 1) == 0);
}

TEST(optimizer, every_kind_with_decay_clipping_and_a_schedule) {
    for (int choice = 0; choice < 4 * 8; choice++) {
        Optimizer optimizer = optimizer_of_kind((OptimizerKind)(choice / 8));
        optimizer.settings.learning_rate = 0.1;
        optimizer.settings.weight_decay = choice & 1 ? 0.3 : 0;
        optimizer.clip_norm = choice & 2 ? 2 : 0;
        optimizer.schedule = choice & 4 ? (Schedule){.kind = SCHEDULE_COSINE, .steps = STEPS} : (Schedule){0};
        check_optimizer(&optimizer, !(choice & 1) && (optimizer.kind == OPTIMIZER_SGD ||
                                                      optimizer.kind == OPTIMIZER_ADAGRAD));
    }
}

TEST(optimizer, a_group_has_its_own_settings) {
    static const struct {
        OptimizerKind kind;
        Hyperparameters settings;
    } cases[] = {
        {OPTIMIZER_SGD, {.learning_rate = 0.1, .momentum = 0.9}},
        {OPTIMIZER_SGD, {.learning_rate = 0.1, .momentum = 0.9, .dampening = 0.4}},
        {OPTIMIZER_SGD, {.learning_rate = 0.1, .momentum = 0.9, .nesterov = true}},
        {OPTIMIZER_ADAM, {.learning_rate = 0.3, .betas = {0.5, 0.2}, .epsilon = 0.1, .amsgrad = true}},
        {OPTIMIZER_ADAGRAD, {.learning_rate = 0.1, .epsilon = 0.1, .rate_decay = 0.5, .initial_sum = 2}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Optimizer optimizer = optimizer_of_kind(cases[i].kind);
        ParameterGroup group = {.settings = cases[i].settings};
        LIST_PUSH(test_arena, &group.patterns, "ta*");
        LIST_PUSH(test_arena, &optimizer.groups, group);
        check_optimizer(&optimizer, cases[i].kind == OPTIMIZER_ADAGRAD);
    }
}

TEST(optimizer, schedules_pass_through_known_points) {
    Schedule cosine = {.kind = SCHEDULE_COSINE, .warmup = 10, .steps = 110, .final_ratio = 0.2};
    Schedule linear = {.kind = SCHEDULE_LINEAR, .steps = 8};
    Schedule stairs = {.kind = SCHEDULE_STEP, .every = 3, .gamma = 0.5};
    CHECK(schedule_factor(&cosine, 0) == 0 && schedule_factor(&cosine, 5) == 0.5 &&
          schedule_factor(&cosine, 10) == 1);
    CHECK(fabs(schedule_factor(&cosine, 60) - 0.6) < 1e-15 && schedule_factor(&cosine, 500) == 0.2);
    CHECK(schedule_factor(&linear, 0) == 1 && schedule_factor(&linear, 6) == 0.25);
    CHECK(schedule_factor(&stairs, 2) == 1 && schedule_factor(&stairs, 3) == 0.5 &&
          schedule_factor(&stairs, 8) == 0.25);
}
