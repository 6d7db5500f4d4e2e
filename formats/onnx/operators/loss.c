/* Losses that a model computes itself. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

enum { CLASS_AXIS = 1, SMOOTHING_ARGUMENT = 5 };

typedef struct {
    Value *classes; /* With 0 for those that are ignored. */
    Value *counted; /* NULL if all count. */
    Value *weights; /* Of their classes, or NULL. */
} Labels;

static Value *class_weights(Lowering *node) {
    Value *weights = node->inputs[2];
    return weights && expect_shape(node, weights, "weights", SHAPE(node->inputs[0]->shape.dims[CLASS_AXIS]))
               ? weights
               : NULL;
}

static Labels read_labels(Lowering *node) {
    Graph *graph = node->graph;
    const Value *scores = node->inputs[0];
    Labels labels = {.classes = node->inputs[1]};
    expect_rank(node, scores, "scores", 2, MAX_RANK);
    expect_integers(node, labels.classes, "labels");
    Shape shape = SHAPE(scores->shape.dims[0]);
    for (int axis = CLASS_AXIS + 1; axis < scores->shape.rank; axis++) {
        shape_append(node, &shape, scores->shape.dims[axis]);
    }
    expect_shape(node, labels.classes, "labels", shape);
    if (proto_attribute(node->proto, "ignore_index")) {
        double ignored = (double)attribute_integer(node, "ignore_index", 0);
        labels.counted =
            build_unary(graph, MAP_NOT, build_with_scalar(graph, MAP_EQUAL, labels.classes, ignored));
        labels.classes = keep_where(node, labels.counted, labels.classes, 0);
    }
    Value *weights = class_weights(node);
    labels.weights = weights ? build_take(graph, weights, labels.classes, 0) : NULL;
    return labels;
}

static Value *sum_all(Lowering *node, Value *x) {
    return build_reduce(node->graph, REDUCE_SUM, x, axes_between(0, x->shape.rank), false);
}

/* The losses still have the class axis as 1. */
static Value *weigh(Lowering *node, Value *losses, Labels labels) {
    losses = squeeze(node, losses, axis_bit(CLASS_AXIS));
    return labels.weights ? build_multiply(node->graph, losses, labels.weights) : losses;
}

/* Masks and reduces the losses. */
static Value *finish_loss(Lowering *node, Value *losses, Labels labels) {
    enum { MEAN, SUM, NONE };
    Graph *graph = node->graph;
    int reduction = attribute_choice(node, "reduction", NAMES("mean", "sum", "none"));
    Value *weights = labels.weights;
    if (labels.counted) {
        losses = keep_where(node, labels.counted, losses, 0);
        weights = keep_where(node, labels.counted, weights ? weights : scalar_like(node, losses, 1), 0);
    }
    if (reduction != MEAN) {
        return reduction == SUM ? sum_all(node, losses) : losses;
    }
    if (weights) {
        return build_divide(graph, sum_all(node, losses), sum_all(node, weights));
    }
    double count = (double)shape_count(&losses->shape) * node->importer->batch_ratio;
    return build_with_scalar(graph, MAP_DIVIDE, sum_all(node, losses), count);
}

static Value *lower_negative_log_likelihood(Lowering *node) {
    Labels labels = read_labels(node);
    Value *classes = unsqueeze(node, labels.classes, axis_bit(CLASS_AXIS));
    Value *chosen = build_take_along(node->graph, node->inputs[0], classes, CLASS_AXIS);
    return finish_loss(node, weigh(node, build_unary(node->graph, MAP_NEGATE, chosen), labels), labels);
}

/* Against a probability for each class, or one for all. */
static Value *spread_losses(Lowering *node, Value *probabilities) {
    Graph *graph = node->graph;
    Value *scores = node->inputs[0];
    Value *weights = class_weights(node);
    Value *terms =
        build_multiply(graph, build_log_softmax(graph, scores, axis_bit(CLASS_AXIS)), probabilities);
    if (weights) {
        terms = build_multiply(graph, terms, along_axis(node, weights, CLASS_AXIS, scores->shape.rank));
    }
    return build_unary(graph, MAP_NEGATE,
                       build_reduce(graph, REDUCE_SUM, terms, axis_bit(CLASS_AXIS), false));
}

/* ONNX has neither label smoothing nor probabilities as labels. PyTorch exports both with this operator. */
static Value *lower_cross_entropy(Lowering *node) {
    Graph *graph = node->graph;
    Value *scores = node->inputs[0];
    Value *targets = node->inputs[1];
    if (!expect_rank(node, scores, "scores", 2, MAX_RANK)) {
        return NULL;
    }
    if (output_wanted(node, 1)) {
        node->outputs[1] = build_log_softmax(graph, scores, axis_bit(CLASS_AXIS));
    }
    Labels labels = {0};
    Value *losses = NULL;
    if (dtype_is_float(targets->dtype) && shape_equal(&targets->shape, &scores->shape)) {
        losses = spread_losses(node, build_cast(graph, targets, scores->dtype));
    } else {
        labels = read_labels(node);
        Value *classes = unsqueeze(node, labels.classes, axis_bit(CLASS_AXIS));
        losses = weigh(node, build_cross_entropy(graph, scores, classes, CLASS_AXIS), labels);
    }
    double smoothing = pytorch_argument(node->proto, "cross_entropy_loss", SMOOTHING_ARGUMENT, 0);
    if (smoothing != 0) {
        Value *even = scalar_like(node, scores, smoothing / (double)scores->shape.dims[CLASS_AXIS]);
        losses = build_add(graph, build_scale(graph, losses, 1 - smoothing), spread_losses(node, even));
    }
    return finish_loss(node, losses, labels);
}

const Operator LOSS_OPERATORS[] = {
    {"NegativeLogLikelihoodLoss", lower_negative_log_likelihood, 1, "input target weight?",
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, 1, "scores labels weights?", "ignore_index reduction",
     "The labels may be probabilities."},
    {0},
};
