/* Losses and evaluation metrics as graphs, with PyTorch's arithmetic. */
#ifndef WEFT_OPS_TRAINING_LOSS_H
#define WEFT_OPS_TRAINING_LOSS_H

#include "core/graph.h"

typedef enum {
    LOSS_CROSS_ENTROPY,
    LOSS_MSE,
    LOSS_BCE,    /* On logits. An output that is a sigmoid is taken from before it. */
    LOSS_OUTPUT, /* The mean of an output of the model. */
} LossKind;

typedef struct {
    LossKind kind;
    int axis;      /* Of the classes. A negative one counts from the end. */
    int64_t shift; /* Position t, on the labels' last axis, is scored against label t + shift. */
    bool ignores;  /* Whether labels may be `ignore_index`. */
    int64_t ignore_index;
    double label_smoothing;
    LIST(double) class_weights; /* None, or one for each class. */
    double positive_weight;     /* Of a binary cross-entropy. */
} Loss;

/* With PyTorch's defaults. */
Loss loss_of_kind(LossKind kind);

/* The type and shape of the target. `given` is NULL, or the shape that the data has, which is kept. Data in
 * the very shape of a cross-entropy's logits holds probabilities, and otherwise labels. */
DType loss_target_type(const Loss *loss, const Value *output, const Shape *given);
Shape loss_target_shape(const Loss *loss, const Value *output, const Shape *given);

/* Of a cross-entropy, or 0 if the output lacks its axis. */
int64_t loss_class_count(const Loss *loss, const Value *output);

/* Whether the loss has terms of each sample's own, along the output's first axis. */
bool loss_is_by_sample(const Loss *loss, const Value *output, int64_t batch);

/* The mean loss, a scalar. It is 0 if every label is ignored. The target's shape may differ from the one that
 * the output asks for by dimensions of 1, and is never broadcast. LOSS_OUTPUT takes no target. */
Value *build_loss(Graph *graph, const Loss *loss, Value *output, Value *target);

/* Sums over the samples that count, which add up over batches. Those that do not apply are NULL. */
typedef struct {
    Value *loss;
    Value *weight; /* The mean loss is loss / weight. */
    Value *correct;
    Value *scored;    /* Accuracy is correct / scored. */
    Value *positives; /* A binary classifier's score where the target is true, and NaN elsewhere. */
    Value *negatives;
} Metrics;

/* `counts` is a bool for each index of the output's first axis, or NULL if all samples count. */
Metrics build_metrics(Graph *graph, const Loss *loss, Value *output, Value *target, Value *counts);

#endif
