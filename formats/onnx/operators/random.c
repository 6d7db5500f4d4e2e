/* Dropout and random numbers. A node's name is its stream, so its numbers do not depend on any layout. */
#include "formats/onnx/operators/lowering.h"

#include <math.h>

static Value *draw(Lowering *node, Distribution distribution, Shape shape) {
    return build_random(node->graph, distribution, shape, node->origin->name);
}

/* PyTorch exports the dropout in attention without `training_mode`, so training reads its absence as on. */
static bool dropout_is_on(Lowering *node, ImportMode mode) {
    return mode != IMPORT_EVALUATION && input_integer(node, 2, mode == IMPORT_TRAINING);
}

static Value *lower_dropout(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    double ratio = input_real(node, 1, 0.5);
    if (!(ratio >= 0 && ratio <= 1)) {
        return refuse(node, "its ratio is %g, and must be from 0 to 1", ratio);
    }
    node->importer->imported->dropouts += ratio > 0 && dropout_is_on(node, IMPORT_TRAINING);
    if (ratio == 0 || !dropout_is_on(node, node->importer->options->mode)) {
        node->outputs[1] = output_wanted(node, 1) ? build_fill(graph, DTYPE_BOOL, x->shape, 1) : NULL;
        return x;
    }
    Value *kept = build_with_scalar(graph, MAP_GREATER_EQUAL, draw(node, RANDOM_UNIFORM, x->shape), ratio);
    node->outputs[1] = kept;
    return build_multiply(graph, x,
                          keep_where(node, kept, scalar_like(node, x, ratio < 1 ? 1 / (1 - ratio) : 0), 0));
}

static bool is_one_number(const Value *x) {
    return x->constant && shape_count(&x->shape) == 1;
}

/* Channel dropout and stochastic depth are exported as (uniform < chance) / chance. */
bool is_dropout_multiplier(Value *mask, const Value *chance) {
    const double tolerance = 1e-6;
    const Node *comparison = behind_copies(mask)->node;
    if (!is_one_number(chance) || node_map(comparison) != MAP_LESS ||
        !is_one_number(comparison->operands[1])) {
        return false;
    }
    const Origin *source = behind_copies(comparison->operands[0])->node->origin;
    return source && name_index(source->op, NAMES("RandomUniform", "RandomUniformLike")) >= 0 &&
           fabs(tensor_real(comparison->operands[1]->constant, 0) - tensor_real(chance->constant, 0)) <
               tolerance;
}

/* The input is a tensor to resemble, or the shape itself. */
static Value *stretched(Lowering *node, Distribution distribution, double offset, double factor) {
    Graph *graph = node->graph;
    bool like = operator_formal(node->op, 0).only_shape;
    DType dtype = attribute_dtype(node, "dtype", like ? node->inputs[0]->dtype : DTYPE_F32);
    Value *numbers = draw(node, distribution, like ? node->inputs[0]->shape : input_as_shape(node, 0));
    numbers = build_scale(graph, numbers, factor);
    return build_cast(graph, offset == 0 ? numbers : build_with_scalar(graph, MAP_ADD, numbers, offset),
                      dtype);
}

static Value *lower_uniform(Lowering *node) {
    double low = attribute_real(node, "low", 0);
    return stretched(node, RANDOM_UNIFORM, low, attribute_real(node, "high", 1) - low);
}

static Value *lower_normal(Lowering *node) {
    return stretched(node, RANDOM_NORMAL, attribute_real(node, "mean", 0), attribute_real(node, "scale", 1));
}

static Value *lower_bernoulli(Lowering *node) {
    Graph *graph = node->graph;
    Value *chances = node->inputs[0];
    Value *hits = build_binary(graph, MAP_LESS, draw(node, RANDOM_UNIFORM, chances->shape),
                               build_cast(graph, chances, DTYPE_F32));
    return build_cast(graph, hits, attribute_dtype(node, "dtype", chances->dtype));
}

#define SEEDED "The job's seed stands in for `seed`."

const Operator RANDOM_OPERATORS[] = {
    {"Bernoulli", lower_bernoulli, 1, "input", "dtype seed", SEEDED},
    {"Dropout", lower_dropout, 7, "data ratio!? training_mode!?", "seed",
     "On in training unless `training_mode` is false. Off in evaluation."},
    {"RandomNormal", lower_normal, 1, "shape!", "dtype mean scale seed", SEEDED},
    {"RandomNormalLike", lower_normal, 1, "input^", "dtype mean scale seed", SEEDED},
    {"RandomUniform", lower_uniform, 1, "shape!", "dtype high low seed", SEEDED},
    {"RandomUniformLike", lower_uniform, 1, "input^", "dtype high low seed", SEEDED},
    {0},
};
