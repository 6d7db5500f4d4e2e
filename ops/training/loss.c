#include "ops/training/loss.h"

#include "ops/build.h"

#include <inttypes.h>
#include <math.h>

enum { PYTORCH_IGNORE_INDEX = -100 };

/* A loss before it is summed. All have one shape. */
typedef struct {
    Value *terms;
    Value *weights; /* What each term adds to the divisor. NULL stands for ones. */
    Value *mask;    /* Which terms count. NULL stands for all. */
    Value *truth;   /* A classifier's right answers. */
    Value *scores;  /* And its logits, which keep their class axis. */
} Terms;

Loss loss_of_kind(LossKind kind) {
    return (Loss){.kind = kind,
                  .axis = -1,
                  .ignores = true,
                  .ignore_index = PYTORCH_IGNORE_INDEX,
                  .positive_weight = 1};
}

static int class_axis(const Loss *loss, const Value *logits) {
    return loss->axis < 0 ? loss->axis + logits->shape.rank : loss->axis;
}

static Shape without_ones(Shape shape) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        shape = shape.dims[axis] == 1 ? shape_without(&shape, axis) : shape;
    }
    return shape;
}

static bool takes_labels(const Loss *loss, const Value *output, const Shape *given) {
    return loss->kind == LOSS_CROSS_ENTROPY && !(given && shape_equal(given, &output->shape));
}

DType loss_target_type(const Loss *loss, const Value *output, const Shape *given) {
    return takes_labels(loss, output, given) ? DTYPE_I64 : output->dtype;
}

Shape loss_target_shape(const Loss *loss, const Value *output, const Shape *given) {
    if (given) {
        return *given;
    }
    return takes_labels(loss, output, NULL) ? shape_without(&output->shape, class_axis(loss, output))
                                            : output->shape;
}

int64_t loss_class_count(const Loss *loss, const Value *output) {
    int axis = class_axis(loss, output);
    return axis >= 0 && axis < output->shape.rank ? output->shape.dims[axis] : 0;
}

bool loss_is_by_sample(const Loss *loss, const Value *output, int64_t batch) {
    bool classes_first = loss->kind == LOSS_CROSS_ENTROPY && class_axis(loss, output) == 0;
    return output->shape.rank && output->shape.dims[0] == batch && !classes_first;
}

static Value *reshaped(Graph *graph, Value *x, Shape shape) {
    return shape_equal(&x->shape, &shape) ? x : build_reshape(graph, x, shape);
}

static Value *fit_target(Graph *graph, Value *target, const Value *output, Shape needed) {
    Shape has = without_ones(target->shape);
    Shape wants = without_ones(needed);
    if (!shape_equal(&has, &wants)) {
        return graph_refuse(graph, "an output of shape %s needs a target of shape %s, but the target has %s",
                            shape_text(&output->shape).text, shape_text(&needed).text,
                            shape_text(&target->shape).text);
    }
    return reshaped(graph, target, needed);
}

static Value *both(Graph *graph, Value *mask, Value *other) {
    return mask ? build_binary(graph, MAP_AND, mask, other) : other;
}

static Value *zero_unless(Graph *graph, Value *mask, Value *x) {
    return mask ? build_where(graph, mask, x, build_scalar(graph, x->dtype, 0)) : x;
}

static Value *total(Graph *graph, Value *x) {
    return x->shape.rank ? build_reduce(graph, REDUCE_SUM, x, axes_between(0, x->shape.rank), false) : x;
}

/* A vector, along one axis of a tensor of this rank. */
static Value *along(Graph *graph, Value *vector, int axis, int rank) {
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        shape.dims[i] = i == axis ? shape_count(&vector->shape) : 1;
    }
    return reshaped(graph, vector, shape);
}

static Value *class_weights(Graph *graph, const Loss *loss, const Value *logits) {
    int64_t classes = logits->shape.dims[class_axis(loss, logits)];
    if (loss->class_weights.count != classes) {
        return graph_refuse(graph, "there are %d class weights for %" PRId64 " classes",
                            loss->class_weights.count, classes);
    }
    Tensor weights;
    if (!tensor_allocate(graph->arena, logits->dtype, SHAPE(classes), &weights, graph->error)) {
        return graph->poison;
    }
    tensor_copy(&weights, (Tensor[]){tensor_dense(loss->class_weights.items, DTYPE_F64, SHAPE(classes))});
    return build_constant(graph, &weights);
}

/* -sum(class weight * probability * log softmax). NULL probabilities stand for ones. */
static Value *expected_surprise(Graph *graph, const Loss *loss, Value *logits, Value *probabilities) {
    int axis = class_axis(loss, logits);
    Value *terms = build_log_softmax(graph, logits, axis_bit(axis));
    if (probabilities) {
        terms = build_multiply(graph, terms, probabilities);
    }
    if (loss->class_weights.count) {
        Value *weights = class_weights(graph, loss, logits);
        terms = build_multiply(graph, terms, along(graph, weights, axis, logits->shape.rank));
    }
    return build_unary(graph, MAP_NEGATE, build_reduce(graph, REDUCE_SUM, terms, axis_bit(axis), true));
}

static Terms probability_terms(Graph *graph, const Loss *loss, Value *logits, Value *target) {
    int axis = class_axis(loss, logits);
    Value *probabilities = build_cast(graph, target, logits->dtype);
    if (loss->shift) {
        return (Terms){.terms =
                           graph_refuse(graph, "`shift` needs a target of labels, not of probabilities")};
    }
    if (loss->label_smoothing > 0) {
        probabilities =
            build_with_scalar(graph, MAP_ADD, build_scale(graph, probabilities, 1 - loss->label_smoothing),
                              loss->label_smoothing / (double)logits->shape.dims[axis]);
    }
    return (Terms){.terms = expected_surprise(graph, loss, logits, probabilities),
                   .truth = build_arg_extreme(graph, REDUCE_MAX, target, axis, false),
                   .scores = logits};
}

/* Moves the labels and masks the positions that have none, since slicing the logits would copy them. */
static void shift_labels(Graph *graph, int64_t shift, int axis, Terms *terms) {
    Value *labels = terms->truth;
    int64_t length = axis < 0 ? 0 : labels->shape.dims[axis];
    if (shift >= length) {
        terms->truth =
            graph_refuse(graph, "a shift of %" PRId64 " leaves none of %" PRId64 " positions", shift, length);
        return;
    }
    terms->truth =
        build_embed(graph, build_slice(graph, labels, axis, shift, length - shift, 1), axis, 0, length, 1);
    Value *positions = build_iota(graph, DTYPE_I64, length, axis, labels->shape.rank);
    terms->mask = build_with_scalar(graph, MAP_LESS, positions, (double)(length - shift));
}

static Terms label_terms(Graph *graph, const Loss *loss, Value *logits, Value *target) {
    int axis = class_axis(loss, logits);
    int last = logits->shape.rank - 1;
    Shape kept = logits->shape;
    kept.dims[axis] = 1;
    Value *labels = fit_target(graph, target, logits, shape_without(&logits->shape, axis));
    Terms terms = {.truth = reshaped(graph, build_cast(graph, labels, DTYPE_I64), kept), .scores = logits};
    if (loss->shift && !graph_failed(graph)) {
        shift_labels(graph, loss->shift, axis == last ? last - 1 : last, &terms);
    }
    if (loss->ignores) {
        Value *ignored = build_with_scalar(graph, MAP_EQUAL, terms.truth, (double)loss->ignore_index);
        terms.mask = both(graph, terms.mask, build_unary(graph, MAP_NOT, ignored));
        terms.truth = zero_unless(graph, terms.mask, terms.truth);
    }
    terms.terms = build_cross_entropy(graph, logits, terms.truth, axis);
    if (loss->class_weights.count) {
        terms.weights = build_take(graph, class_weights(graph, loss, logits), terms.truth, 0);
        terms.terms = build_multiply(graph, terms.terms, terms.weights);
    }
    if (loss->label_smoothing > 0) {
        Value *uniform = build_scale(graph, expected_surprise(graph, loss, logits, NULL),
                                     loss->label_smoothing / (double)logits->shape.dims[axis]);
        terms.terms = build_add(graph, build_scale(graph, terms.terms, 1 - loss->label_smoothing), uniform);
    }
    return terms;
}

static Terms cross_entropy_terms(Graph *graph, const Loss *loss, Value *logits, Value *target) {
    int axis = class_axis(loss, logits);
    if (axis < 0 || axis >= logits->shape.rank) {
        return (Terms){.terms = graph_refuse(graph, "an output of shape %s has no class axis %d",
                                             shape_text(&logits->shape).text, loss->axis)};
    }
    if (logits->shape.dims[axis] < 2) {
        return (Terms){.terms = graph_refuse(graph,
                                             "an output of shape %s has fewer than two classes on axis %d; "
                                             "for one logit a sample, use the kind `bce`",
                                             shape_text(&logits->shape).text, loss->axis)};
    }
    return takes_labels(loss, logits, &target->shape) ? label_terms(graph, loss, logits, target)
                                                      : probability_terms(graph, loss, logits, target);
}

/* The same views of what went into a sigmoid, or NULL if the value is no view of one. */
static Value *before_sigmoid(Graph *graph, Value *value) {
    LIST(const Node *) views = {0};
    while (value->node->op->view && value->node->rule->operand_count == 1) {
        LIST_PUSH(graph->arena, &views, value->node);
        value = value->node->operands[0];
    }
    if (node_map(value->node) != MAP_SIGMOID) {
        return NULL;
    }
    value = value->node->operands[0];
    for (int i = views.count - 1; i >= 0; i--) {
        value = graph_append_copy(graph, views.items[i], &value)->results[0];
        value->name = NULL;
    }
    return value;
}

/* (1 - t) x + (1 + (positive weight - 1) t) softplus(-x) */
static Terms binary_terms(Graph *graph, const Loss *loss, Value *output, Value *target) {
    Value *unsquashed = before_sigmoid(graph, output);
    Value *logits = unsquashed ? unsquashed : output;
    Value *one = build_scalar(graph, logits->dtype, 1);
    Value *surprise = build_unary(graph, MAP_SOFTPLUS, build_unary(graph, MAP_NEGATE, logits));
    if (loss->positive_weight != 1) {
        Value *weight = build_add(graph, build_scale(graph, target, loss->positive_weight - 1), one);
        surprise = build_multiply(graph, surprise, weight);
    }
    return (Terms){.terms = build_add(
                       graph, build_multiply(graph, build_subtract(graph, one, target), logits), surprise),
                   .truth = build_with_scalar(graph, MAP_GREATER, target, 0.5),
                   .scores = logits};
}

static Terms build_terms(Graph *graph, const Loss *loss, Value *output, Value *target) {
    if (!dtype_is_float(output->dtype)) {
        return (Terms){.terms =
                           graph_refuse(graph, "the output has the type %s, but a loss needs a floating one",
                                        dtype_name(output->dtype))};
    }
    if (loss->kind == LOSS_OUTPUT) {
        return (Terms){.terms = output};
    }
    if (loss->kind == LOSS_CROSS_ENTROPY) {
        return cross_entropy_terms(graph, loss, output, target);
    }
    target = build_cast(graph, fit_target(graph, target, output, output->shape), output->dtype);
    if (loss->kind == LOSS_BCE) {
        return binary_terms(graph, loss, output, target);
    }
    Value *difference = build_subtract(graph, output, target);
    return (Terms){.terms = build_multiply(graph, difference, difference)};
}

/* The sum of the weights, or the number, of the terms that count. */
static Value *total_weight(Graph *graph, const Terms *terms, Value *weights) {
    DType dtype = terms->terms->dtype;
    int64_t count = shape_count(&terms->terms->shape);
    if (weights) {
        return total(graph, zero_unless(graph, terms->mask, weights));
    }
    if (!terms->mask || !count) {
        return build_scalar(graph, dtype, (double)count);
    }
    int64_t repeats = count / shape_count(&terms->mask->shape);
    return build_scale(graph, total(graph, build_cast(graph, terms->mask, dtype)), (double)repeats);
}

Value *build_loss(Graph *graph, const Loss *loss, Value *output, Value *target) {
    Terms terms = build_terms(graph, loss, output, target);
    Value *sum = total(graph, zero_unless(graph, terms.mask, terms.terms));
    if (!terms.mask && !terms.weights) {
        return build_scale(graph, sum, 1 / (double)shape_count(&terms.terms->shape));
    }
    Value *weight = total_weight(graph, &terms, terms.weights);
    Value *nothing = build_with_scalar(graph, MAP_EQUAL, weight, 0);
    return build_divide(graph, sum, build_where(graph, nothing, build_scalar(graph, sum->dtype, 1), weight));
}

static Value *scores_where(Graph *graph, const Terms *terms, Value *condition) {
    Value *scores = build_cast(graph, terms->scores, DTYPE_F32);
    return build_where(graph, both(graph, terms->mask, condition), scores,
                       build_scalar(graph, DTYPE_F32, NAN));
}

Metrics build_metrics(Graph *graph, const Loss *loss, Value *output, Value *target, Value *counts) {
    Terms terms = build_terms(graph, loss, output, target);
    if (counts) {
        terms.mask = both(graph, terms.mask, along(graph, counts, 0, terms.terms->shape.rank));
    }
    Metrics metrics = {.loss = total(graph, zero_unless(graph, terms.mask, terms.terms)),
                       .weight = total_weight(graph, &terms, terms.weights)};
    if (!terms.scores) {
        return metrics;
    }
    Value *answers = loss->kind == LOSS_BCE ? build_with_scalar(graph, MAP_GREATER, terms.scores, 0)
                                            : build_arg_extreme(graph, REDUCE_MAX, terms.scores,
                                                                class_axis(loss, output), false);
    Value *right = both(graph, terms.mask, build_binary(graph, MAP_EQUAL, answers, terms.truth));
    metrics.correct = total(graph, build_cast(graph, right, output->dtype));
    metrics.scored = total_weight(graph, &terms, NULL);
    if (loss->kind == LOSS_BCE) {
        metrics.positives = scores_where(graph, &terms, terms.truth);
        metrics.negatives = scores_where(graph, &terms, build_unary(graph, MAP_NOT, terms.truth));
    }
    return metrics;
}
