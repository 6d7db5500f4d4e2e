/* The norms. */
#include "formats/onnx/operators/lowering.h"

static double epsilon_of(Lowering *node) {
    return attribute_real(node, "epsilon", 1e-5);
}

static Value *inverse_deviation(Lowering *node, Value *variance) {
    Graph *graph = node->graph;
    Value *padded = build_with_scalar(graph, MAP_ADD, variance, epsilon_of(node));
    return build_unary(graph, MAP_RECIPROCAL, build_unary(graph, MAP_SQUARE_ROOT, padded));
}

static Value *trailing_norm(Lowering *node, bool centre) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Axes axes = axes_between(attribute_axis(node, -1, x->shape.rank), x->shape.rank);
    Normalized norm = build_normalize(graph, x, axes, epsilon_of(node), centre);
    node->outputs[1] = norm.mean;
    node->outputs[2] = centre && output_wanted(node, 2) ? inverse_deviation(node, norm.variance) : NULL;
    Value *scaled = build_multiply(graph, norm.normalized, within(node, node->inputs[1], x, "scale"));
    return node->inputs[2] ? build_add(graph, scaled, within(node, node->inputs[2], x, "B")) : scaled;
}

static Value *lower_layer_norm(Lowering *node) {
    return trailing_norm(node, true);
}

static Value *lower_rms_norm(Lowering *node) {
    return trailing_norm(node, false);
}

/* An input with one number for each entry of the second axis of x, shaped to broadcast. */
static Value *per_channel(Lowering *node, int index, const Value *x) {
    expect_shape(node, node->inputs[index], operator_formal(node->op, index).name, SHAPE(x->shape.dims[1]));
    return along_axis(node, node->inputs[index], 1, x->shape.rank);
}

static Value *scale_channels(Lowering *node, Value *x) {
    return build_add(node->graph, build_multiply(node->graph, x, per_channel(node, 1, x)),
                     per_channel(node, 2, x));
}

static Value *normalize_from(Lowering *node, Value *x, int first) {
    return build_normalize(node->graph, x, axes_between(first, x->shape.rank), epsilon_of(node), true)
        .normalized;
}

static Value *lower_instance_norm(Lowering *node) {
    expect_rank(node, node->inputs[0], "input", 3, MAX_RANK);
    return scale_channels(node, normalize_from(node, node->inputs[0], 2));
}

static Value *lower_group_norm(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    attribute_require(node, "num_groups");
    int64_t groups = attribute_between(node, "num_groups", 1, 1, MAX_ELEMENTS);
    if (!expect_rank(node, x, "X", 2, MAX_RANK) || x->shape.dims[1] % groups) {
        return refuse(node, "%" PRId64 " groups do not divide %" PRId64 " channels", groups,
                      x->shape.dims[1]);
    }
    Shape grouped = SHAPE(x->shape.dims[0], groups, x->shape.dims[1] / groups);
    for (int axis = 2; axis < x->shape.rank; axis++) {
        shape_append(node, &grouped, x->shape.dims[axis]);
    }
    Value *normalized = normalize_from(node, build_reshape(graph, x, grouped), 2);
    if (shape_count(&node->inputs[1]->shape) != x->shape.dims[1]) { /* Opset 18 has one scale for a group. */
        return build_reshape(graph, scale_channels(node, normalized), x->shape);
    }
    return scale_channels(node, build_reshape(graph, normalized, x->shape));
}

/* The buffer that a batch norm's input is, or NULL. */
static Value *running_buffer(Lowering *node, int index) {
    Value *source = behind_copies(node->inputs[index]);
    return source->variable && source->variable->role == ROLE_BUFFER ? source : NULL;
}

static bool uses_batch_statistics(Lowering *node) {
    const ImportOptions *options = node->importer->options;
    if (options->mode == IMPORT_AS_WRITTEN || !running_buffer(node, 3) || !running_buffer(node, 4)) {
        return attribute_integer(node, "training_mode", output_wanted(node, 1));
    }
    return options->mode == IMPORT_TRAINING && !options->frozen_statistics;
}

static Value *moving_average(Lowering *node, Value *running, Value *statistic, double correction) {
    Graph *graph = node->graph;
    double momentum = attribute_real(node, "momentum", 0.9);
    Value *vector = squeeze(node, statistic, axes_between(0, statistic->shape.rank) & ~axis_bit(1));
    Value *fresh = build_cast(graph, build_stop_gradient(graph, vector), running->dtype);
    return build_add(graph, build_scale(graph, running, momentum),
                     build_scale(graph, fresh, (1 - momentum) * correction));
}

/* A module that runs twice in a step moves its statistics twice. */
static void update_buffer(Lowering *node, Value *buffer, Value *statistic, double correction) {
    Update *update = import_update(node->importer, buffer);
    update->value = moving_average(node, update->value, statistic, correction);
}

static Value *normalize_by_batch(Lowering *node) {
    Value *x = node->inputs[0];
    Axes axes = axes_between(0, x->shape.rank) & ~axis_bit(1);
    Normalized norm = build_normalize(node->graph, x, axes, epsilon_of(node), true);
    Value *mean = running_buffer(node, 3);
    Value *variance = running_buffer(node, 4);
    if (node->importer->options->mode == IMPORT_TRAINING && mean && variance) {
        double count = (double)(x->shape.dims[0] * shape_product(&x->shape, 2, x->shape.rank));
        count *= node->importer->batch_ratio;
        update_buffer(node, mean, norm.mean, 1);
        update_buffer(node, variance, norm.variance,
                      count > 1 ? count / (count - 1) : 1); /* As PyTorch does. */
    } else if (output_wanted(node, 1) || output_wanted(node, 2)) {
        node->outputs[1] = moving_average(node, node->inputs[3], norm.mean, 1);
        node->outputs[2] = moving_average(node, node->inputs[4], norm.variance, 1);
    }
    return scale_channels(node, norm.normalized);
}

static Value *lower_batch_norm(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    if (!expect_rank(node, x, "X", 2, MAX_RANK) ||
        !expect_shape(node, node->inputs[3], "input_mean", SHAPE(x->shape.dims[1])) ||
        !expect_shape(node, node->inputs[4], "input_var", SHAPE(x->shape.dims[1]))) {
        return NULL;
    }
    attribute_between(node, "spatial", 1, 1, 1);
    for (int index = 1; index < node->output_count; index++) {
        node->outputs[index] = node->inputs[4 - index % 2];
    }
    if (uses_batch_statistics(node)) {
        return normalize_by_batch(node);
    }
    Value *gain =
        build_multiply(graph, per_channel(node, 1, x), inverse_deviation(node, per_channel(node, 4, x)));
    Value *centred = build_subtract(graph, x, per_channel(node, 3, x));
    return build_add(graph, build_multiply(graph, centred, gain), per_channel(node, 2, x));
}

static Value *lower_mean_variance_norm(Lowering *node) {
    const double epsilon = 1e-18; /* The square of what the definition adds to the deviation. */
    Integers axes = attribute_integers(node, "axes");
    axes = axes.count ? axes : (Integers){3, (const int64_t[]){0, 2, 3}};
    Value *x = node->inputs[0];
    return build_normalize(node->graph, x, checked_axes(node, axes, x->shape.rank), epsilon, true).normalized;
}

static Value *lower_lp_norm(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Axes axes = axis_bit(attribute_axis(node, -1, x->shape.rank));
    bool squared = attribute_between(node, "p", 2, 1, 2) == 2;
    Value *sizes = squared ? build_multiply(graph, x, x) : build_unary(graph, MAP_ABSOLUTE, x);
    Value *total = build_reduce(graph, REDUCE_SUM, sizes, axes, true);
    total = build_where(graph, build_with_scalar(graph, MAP_EQUAL, total, 0), scalar_like(node, x, 1), total);
    return build_divide(graph, x, squared ? build_unary(graph, MAP_SQUARE_ROOT, total) : total);
}

static Value *lower_local_response_norm(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    attribute_require(node, "size");
    int64_t size = attribute_between(node, "size", 1, 1, MAX_LOWERED_NODES);
    if (!expect_rank(node, x, "X", 2, MAX_RANK) || !spend_nodes(node, size)) {
        return NULL;
    }
    int64_t channels = x->shape.dims[1];
    Value *squares =
        build_embed(graph, build_multiply(graph, x, x), 1, (size - 1) / 2, channels + size - 1, 1);
    Value *sum = build_slice(graph, squares, 1, 0, channels, 1);
    for (int64_t tap = 1; tap < size; tap++) {
        sum = build_add(graph, sum, build_slice(graph, squares, 1, tap, channels, 1));
    }
    Value *scaled = build_scale(graph, sum, attribute_real(node, "alpha", 1e-4) / (double)size);
    Value *base = build_with_scalar(graph, MAP_ADD, scaled, attribute_real(node, "bias", 1));
    return build_divide(graph, x,
                        build_with_scalar(graph, MAP_POWER, base, attribute_real(node, "beta", 0.75)));
}

const Operator NORM_OPERATORS[] = {
    {"BatchNormalization", lower_batch_norm, 7, "X scale B input_mean input_var",
     "epsilon momentum spatial training_mode", "Training uses the global batch's statistics."},
    {"GroupNormalization", lower_group_norm, 1, "X scale bias", "epsilon num_groups stash_type"},
    {"InstanceNormalization", lower_instance_norm, 1, "input scale B", "epsilon"},
    {"LayerNormalization", lower_layer_norm, 1, "X scale B?", "axis epsilon stash_type"},
    {"LpNormalization", lower_lp_norm, 1, "input", "axis p"},
    {"LRN", lower_local_response_norm, 1, "X", "alpha beta bias size"},
    {"MeanVarianceNormalization", lower_mean_variance_norm, 1, "X", "axes"},
    {"RMSNormalization", lower_rms_norm, 1, "X scale", "axis epsilon stash_type"},
    {0},
};
