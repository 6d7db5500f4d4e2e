/* Losses that a model computes itself. */
#include "formats/onnx/operators/lowering.h"

enum { CLASS_AXIS = 1 };

typedef struct {
    Value *classes; /* With 0 for those that are ignored. */
    Value *counted; /* NULL if all count. */
} Labels;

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
    return labels;
}

static Value *sum_all(Lowering *node, Value *x) {
    return build_reduce(node->graph, REDUCE_SUM, x, axes_between(0, x->shape.rank), false);
}

/* Weighs, masks and reduces the losses, which still have the class axis as 1. */
static Value *finish_loss(Lowering *node, Value *losses, Labels labels) {
    enum { MEAN, SUM, NONE };
    Graph *graph = node->graph;
    int reduction = attribute_choice(node, "reduction", NAMES("mean", "sum", "none"));
    losses = squeeze(node, losses, axis_bit(CLASS_AXIS));
    Value *weights = NULL;
    if (node->inputs[2]) {
        expect_shape(node, node->inputs[2], "weights", SHAPE(node->inputs[0]->shape.dims[CLASS_AXIS]));
        weights = build_take(graph, node->inputs[2], labels.classes, 0);
        losses = build_multiply(graph, losses, weights);
    }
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
    return finish_loss(node, build_unary(node->graph, MAP_NEGATE, chosen), labels);
}

static Value *lower_cross_entropy(Lowering *node) {
    Labels labels = read_labels(node);
    Value *classes = unsqueeze(node, labels.classes, axis_bit(CLASS_AXIS));
    if (output_wanted(node, 1)) {
        node->outputs[1] = build_log_softmax(node->graph, node->inputs[0], axis_bit(CLASS_AXIS));
    }
    return finish_loss(node, build_cross_entropy(node->graph, node->inputs[0], classes, CLASS_AXIS), labels);
}

const Operator LOSS_OPERATORS[] = {
    {"NegativeLogLikelihoodLoss", lower_negative_log_likelihood, 1, "input target weight?",
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, 1, "scores labels weights?", "ignore_index reduction"},
    {0},
};
