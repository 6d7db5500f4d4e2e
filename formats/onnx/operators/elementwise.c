/* Elementwise operators that take attributes or more than one primitive. table.c adds the plain ones. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

#include <math.h>

static Value *lower_identity(Lowering *node) {
    node->output_sequences[0] = node->input_sequences[0];
    Value *x = node->inputs[0];
    return x && pytorch_is_call(node->proto, "detach") ? build_stop_gradient(node->graph, x) : x;
}

static Value *lower_cast(Lowering *node) {
    attribute_require(node, "to");
    return build_cast(node->graph, node->inputs[0], attribute_dtype(node, "to", DTYPE_F32));
}

static Value *lower_cast_like(Lowering *node) {
    return build_cast(node->graph, node->inputs[0], node->inputs[1]->dtype);
}

static Value *lower_divide(Lowering *node) {
    Value *x = node->inputs[0];
    if (is_dropout_multiplier(x, node->inputs[1])) {
        node->importer->imported->dropouts++;
        if (node->importer->options->mode == IMPORT_EVALUATION) {
            return build_fill(node->graph, x->dtype, x->shape, 1);
        }
    }
    return build_divide(node->graph, x, node->inputs[1]);
}

static Value *lower_power(Lowering *node) {
    Graph *graph = node->graph;
    Value *base = node->inputs[0];
    Value *exponent = node->inputs[1];
    DType dtype = !dtype_is_float(base->dtype) && dtype_is_float(exponent->dtype) ? DTYPE_F64 : base->dtype;
    Value *power =
        build_binary(graph, MAP_POWER, build_cast(graph, base, dtype), build_cast(graph, exponent, dtype));
    return build_cast(graph, power, base->dtype);
}

static Value *lower_modulo(Lowering *node) {
    return build_map(node->graph, attribute_integer(node, "fmod", 0) ? MAP_REMAINDER : MAP_MODULO,
                     node->inputs);
}

static Value *lower_shift(Lowering *node) {
    attribute_require(node, "direction");
    bool right = attribute_choice(node, "direction", NAMES("LEFT", "RIGHT"));
    return build_map(node->graph, right ? MAP_SHIFT_RIGHT : MAP_SHIFT_LEFT, node->inputs);
}

static Value *combine_inputs(Lowering *node, Map map) {
    Value *result = node->inputs[0];
    for (int index = 1; index < node->input_count; index++) {
        result = build_binary(node->graph, map, result, node->inputs[index]);
    }
    return result;
}

static Value *lower_sum(Lowering *node) {
    return combine_inputs(node, MAP_ADD);
}

static Value *lower_mean(Lowering *node) {
    return build_with_scalar(node->graph, MAP_DIVIDE, lower_sum(node), node->input_count);
}

static Value *lower_max(Lowering *node) {
    return combine_inputs(node, MAP_MAXIMUM);
}

static Value *lower_min(Lowering *node) {
    return combine_inputs(node, MAP_MINIMUM);
}

/* A selection and not a maximum, so that x keeps its whole gradient on the bound, as in PyTorch. */
static Value *bounded(Lowering *node, Value *x, Map beyond, Value *bound) {
    Graph *graph = node->graph;
    if (!bound) {
        return x;
    }
    bound = build_cast(graph, bound, x->dtype);
    return build_where(graph, build_binary(graph, beyond, x, bound), bound, x);
}

static Value *lower_clip(Lowering *node) {
    return bounded(node, bounded(node, node->inputs[0], MAP_LESS, node->inputs[1]), MAP_GREATER,
                   node->inputs[2]);
}

static Value *lower_hard_sigmoid(Lowering *node) {
    Value *x = node->inputs[0];
    Value *scaled = build_scale(node->graph, x, attribute_real(node, "alpha", 0.2));
    Value *line = build_with_scalar(node->graph, MAP_ADD, scaled, attribute_real(node, "beta", 0.5));
    return bounded(node, bounded(node, line, MAP_LESS, scalar_like(node, x, 0)), MAP_GREATER,
                   scalar_like(node, x, 1));
}

static Value *exceeds(Lowering *node, double threshold) {
    return build_with_scalar(node->graph, MAP_GREATER, node->inputs[0], threshold);
}

static Value *lower_leaky_relu(Lowering *node) {
    Value *x = node->inputs[0];
    Value *leak = build_scale(node->graph, x, attribute_real(node, "alpha", 0.01));
    return build_where(node->graph, exceeds(node, 0), x, leak);
}

static Value *lower_parametric_relu(Lowering *node) {
    Value *x = node->inputs[0];
    Value *leak = build_multiply(node->graph, x, within(node, node->inputs[1], x, "slope"));
    return build_where(node->graph, exceeds(node, 0), x, leak);
}

static Value *lower_thresholded_relu(Lowering *node) {
    return keep_where(node, exceeds(node, attribute_real(node, "alpha", 1)), node->inputs[0], 0);
}

/* x if positive, else alpha * (exp(rate * x) - 1). The unused branch sees 0, so that it cannot overflow. */
static Value *exponential_unit(Lowering *node, double alpha, double rate) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Value *positive = exceeds(node, 0);
    Value *rest = build_scale(graph, build_where(graph, positive, scalar_like(node, x, 0), x), rate);
    return build_where(graph, positive, x,
                       build_scale(graph, build_unary(graph, MAP_EXP_MINUS_ONE, rest), alpha));
}

static Value *lower_elu(Lowering *node) {
    return exponential_unit(node, attribute_real(node, "alpha", 1), 1);
}

static Value *lower_celu(Lowering *node) {
    double alpha = attribute_real(node, "alpha", 1);
    return exponential_unit(node, alpha, 1 / alpha);
}

static Value *lower_selu(Lowering *node) {
    Value *unit = exponential_unit(node, attribute_real(node, "alpha", 1.6732632423543772), 1);
    return build_scale(node->graph, unit, attribute_real(node, "gamma", 1.0507009873554805));
}

static Value *lower_gelu(Lowering *node) {
    bool approximate = attribute_choice(node, "approximate", NAMES("none", "tanh"));
    return build_unary(node->graph, approximate ? MAP_GELU_TANH : MAP_GELU, node->inputs[0]);
}

static Value *lower_mish(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    return build_multiply(graph, x, build_unary(graph, MAP_TANH, build_unary(graph, MAP_SOFTPLUS, x)));
}

static Value *lower_swish(Lowering *node) {
    Graph *graph = node->graph;
    Value *scaled = build_scale(graph, node->inputs[0], attribute_real(node, "alpha", 1));
    return build_multiply(graph, node->inputs[0], build_unary(graph, MAP_SIGMOID, scaled));
}

static Value *lower_softsign(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    return build_divide(graph, x, build_with_scalar(graph, MAP_ADD, build_unary(graph, MAP_ABSOLUTE, x), 1));
}

static Value *lower_shrink(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    double threshold = attribute_real(node, "lambd", 0.5);
    double bias = attribute_real(node, "bias", 0);
    Value *below = build_with_scalar(graph, MAP_LESS, x, -threshold);
    Value *rest =
        keep_where(node, exceeds(node, threshold), build_with_scalar(graph, MAP_SUBTRACT, x, bias), 0);
    return build_where(graph, below, build_with_scalar(graph, MAP_ADD, x, bias), rest);
}

static Value *lower_is_infinite(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    double high = attribute_integer(node, "detect_positive", 1) ? INFINITY : NAN;
    double low = attribute_integer(node, "detect_negative", 1) ? -INFINITY : NAN;
    return build_binary(graph, MAP_OR, build_with_scalar(graph, MAP_EQUAL, x, high),
                        build_with_scalar(graph, MAP_EQUAL, x, low));
}

const Operator ELEMENTWISE_OPERATORS[] = {
    {"BitShift", lower_shift, 1, "X Y", "direction"},
    {"Cast", lower_cast, 6, "input", "to saturate round_mode", "f16 and bf16 stay f32."},
    {"CastLike", lower_cast_like, 1, "input target_type^", "saturate round_mode"},
    {"Celu", lower_celu, 1, "X", "alpha"},
    {"Clip", lower_clip, 6, "input min? max?", ""},
    {"Div", lower_divide, 1, "A B", ""},
    {"Elu", lower_elu, 1, "X", "alpha"},
    {"Gelu", lower_gelu, 1, "X", "approximate"},
    {"HardSigmoid", lower_hard_sigmoid, 1, "X", "alpha beta"},
    {"Identity", lower_identity, 1, "input~", "", "Stops the gradient where it was `detach()`."},
    {"IsInf", lower_is_infinite, 1, "X", "detect_negative detect_positive"},
    {"LeakyRelu", lower_leaky_relu, 1, "X", "alpha"},
    {"Max", lower_max, 1, "data*", ""},
    {"Mean", lower_mean, 1, "data*", ""},
    {"Min", lower_min, 1, "data*", ""},
    {"Mish", lower_mish, 1, "X", ""},
    {"Mod", lower_modulo, 1, "A B", "fmod"},
    {"Pow", lower_power, 1, "X Y", ""},
    {"PRelu", lower_parametric_relu, 7, "X slope", ""},
    {"Selu", lower_selu, 6, "X", "alpha gamma"},
    {"Shrink", lower_shrink, 1, "input", "bias lambd"},
    {"Softsign", lower_softsign, 1, "input", ""},
    {"Sum", lower_sum, 1, "data*", ""},
    {"Swish", lower_swish, 1, "X", "alpha"},
    {"ThresholdedRelu", lower_thresholded_relu, 1, "X", "alpha"},
    {0},
};
