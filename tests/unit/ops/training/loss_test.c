/* Losses against their formulas, written out in loops. */
#include "ops/training/loss.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

#include <math.h>

enum { SAMPLES = 3, POSITIONS = 4, CLASSES = 5, IGNORED = -100 };

static double number(const Graph *graph, Value *scalar) {
    Tensor tensor = reference_value(graph, scalar);
    return tensor_real(&tensor, 0);
}

static bool near(double got, double expected) {
    return CHECK_THAT(fabs(got - expected) <= 1e-9 * fmax(1, fabs(expected)), "%.12g is not %.12g", got,
                      expected);
}

static double logit(const Loss *loss, const Tensor *logits, int64_t sample, int64_t position, int64_t label) {
    int64_t within = loss->axis == 1 ? label * POSITIONS + position : position * CLASSES + label;
    return tensor_real(logits, sample * POSITIONS * CLASSES + within);
}

static double class_weight(const Loss *loss, int64_t label) {
    return loss->class_weights.count ? loss->class_weights.items[label] : 1;
}

typedef struct {
    double loss;
    double weight;
    double correct;
    double scored;
} Sums;

static Sums plain_cross_entropy(const Loss *loss, const Tensor *logits, const Tensor *labels, int samples) {
    Sums sums = {0};
    for (int at = 0; at < samples * POSITIONS; at++) {
        int sample = at / POSITIONS;
        int position = at % POSITIONS;
        int64_t label =
            position + loss->shift < POSITIONS ? tensor_integer(labels, at + loss->shift) : IGNORED;
        if (label == IGNORED) {
            continue;
        }
        double total = 0;
        bool best = true;
        for (int c = 0; c < CLASSES; c++) {
            total += exp(logit(loss, logits, sample, position, c));
            best &= logit(loss, logits, sample, position, c) <= logit(loss, logits, sample, position, label);
        }
        for (int c = 0; c < CLASSES; c++) {
            double share = (c == label) * (1 - loss->label_smoothing) + loss->label_smoothing / CLASSES;
            sums.loss +=
                share * class_weight(loss, c) * (log(total) - logit(loss, logits, sample, position, c));
        }
        sums.weight += class_weight(loss, label);
        sums.correct += best;
        sums.scored++;
    }
    return sums;
}

/* Each bit of `choice` turns an option on. */
static Loss chosen_cross_entropy(unsigned choice) {
    Loss loss = loss_of_kind(LOSS_CROSS_ENTROPY);
    loss.axis = choice & 1 ? 1 : -1;
    loss.shift = choice & 2 ? 1 : 0;
    loss.label_smoothing = choice & 4 ? 0.2 : 0;
    loss.ignores = choice & 8;
    for (int c = 0; choice & 16 && c < CLASSES; c++) {
        LIST_PUSH(test_arena, &loss.class_weights, 0.5 + c);
    }
    return loss;
}

TEST(loss, cross_entropy_with_every_option) {
    Dice dice = {1};
    for (unsigned choice = 0; choice < 32; choice++) {
        Loss loss = chosen_cross_entropy(choice);
        Graph *graph = test_graph();
        Tensor logits = random_tensor(&dice, DTYPE_F64,
                                      loss.axis == 1 ? SHAPE(SAMPLES, CLASSES, POSITIONS)
                                                     : SHAPE(SAMPLES, POSITIONS, CLASSES));
        Tensor labels = random_indices(&dice, SHAPE(SAMPLES, POSITIONS), CLASSES);
        if (loss.ignores) {
            tensor_set_real(&labels, 2, IGNORED);
        }
        Value *output = given_input(graph, logits);
        Value *target = given_input(graph, labels);
        Value *mean = build_loss(graph, &loss, output, target);
        Sums all = plain_cross_entropy(&loss, &logits, &labels, SAMPLES);
        near(number(graph, mean), all.loss / all.weight);

        Value *counts = given_input(graph, tensor_of(DTYPE_BOOL, SHAPE(SAMPLES), (double[]){1, 1, 0}));
        Metrics metrics = build_metrics(graph, &loss, output, target, counts);
        Sums counted = plain_cross_entropy(&loss, &logits, &labels, 2);
        near(number(graph, metrics.loss), counted.loss);
        near(number(graph, metrics.weight), counted.weight);
        near(number(graph, metrics.correct), counted.correct);
        near(number(graph, metrics.scored), counted.scored);
        CHECK(gradient_error(graph, &dice, mean) < 1e-6);
    }
}

TEST(loss, one_hot_probabilities_score_like_labels) {
    Dice dice = {2};
    Graph *graph = test_graph();
    Loss loss = chosen_cross_entropy(4);
    Value *logits = random_input(graph, &dice, DTYPE_F64, SHAPE(2, 3));
    Value *labels = given_input(graph, tensor_of(DTYPE_I64, SHAPE(2), (double[]){2, 0}));
    Value *one_hot = given_input(graph, tensor_of(DTYPE_F64, SHAPE(2, 3), (double[]){0, 0, 1, 1, 0, 0}));
    near(number(graph, build_loss(graph, &loss, logits, one_hot)),
         number(graph, build_loss(graph, &loss, logits, labels)));
}

TEST(loss, is_zero_when_every_label_is_ignored) {
    Graph *graph = test_graph();
    Loss loss = loss_of_kind(LOSS_CROSS_ENTROPY);
    Value *logits = random_input(graph, &(Dice){3}, DTYPE_F64, SHAPE(2, 3));
    Value *labels = given_input(graph, tensor_of(DTYPE_I64, SHAPE(2), (double[]){IGNORED, IGNORED}));
    CHECK(number(graph, build_loss(graph, &loss, logits, labels)) == 0);
}

TEST(loss, binary_cross_entropy_squashes_once) {
    Graph *graph = test_graph();
    Loss loss = loss_of_kind(LOSS_BCE);
    loss.positive_weight = 3;
    Value *logits = given_input(graph, tensor_of(DTYPE_F64, SHAPE(3, 1), (double[]){0.5, -2, 800}));
    Value *target = given_input(graph, tensor_of(DTYPE_F64, SHAPE(3), (double[]){1, 0, 0}));
    Value *squashed = build_reshape(graph, build_unary(graph, MAP_SIGMOID, logits), SHAPE(3));
    double expected = (3 * log(1 + exp(-0.5)) + log(1 + exp(-2)) + 800) / 3;
    near(number(graph, build_loss(graph, &loss, logits, target)), expected);
    near(number(graph, build_loss(graph, &loss, squashed, target)), expected);
    near(number(graph, build_metrics(graph, &loss, squashed, target, NULL).correct), 2);
}

TEST(loss, a_target_never_broadcasts) {
    Graph *graph = test_graph();
    Loss loss = loss_of_kind(LOSS_MSE);
    Value *column = given_input(graph, tensor_of(DTYPE_F64, SHAPE(2, 1), (double[]){1, 5}));
    Value *row = given_input(graph, tensor_of(DTYPE_F64, SHAPE(2), (double[]){2, 2}));
    near(number(graph, build_loss(graph, &loss, column, row)), (1.0 + 9) / 2);
    build_loss(graph, &loss, given_input(graph, zero_tensor(DTYPE_F64, SHAPE(2, 2))), row);
    CHECK_REFUSED("needs a target of shape [2, 2], but the target has [2]");
}
