/* The core of every norm. Its results are the normalised tensor, the variance and, if it centres, the mean.
 */
#include "ops/composites/normalize.h"

#include "ops/build.h"
#include "ops/composites/inner.h"
#include "ops/rewrite.h"

enum { NORMALIZED, VARIANCE, MEAN };

static bool centres(const Node *node) {
    return node->rule->result_count > MEAN;
}

static Value *inverse_deviation(Graph *graph, const Node *node, Value *variance) {
    Value *padded = build_with_scalar(graph, MAP_ADD, variance, *(const double *)node->attributes);
    return build_unary(graph, MAP_RECIPROCAL, build_unary(graph, MAP_SQUARE_ROOT, padded));
}

static void normalize_decompose(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    Value *x = operands[0];
    if (centres(node)) {
        results[MEAN] = build_mean(graph, x, inner_axes(node), true);
        x = build_subtract(graph, x, results[MEAN]);
    }
    results[VARIANCE] = build_mean(graph, build_multiply(graph, x, x), inner_axes(node), true);
    results[NORMALIZED] = build_multiply(graph, x, inverse_deviation(graph, node, results[VARIANCE]));
}

/* The gradient is scale * (cotangent + slope * normalized + offset), with one slope and offset for each
 * group. It needs only the normalised tensor, so the operand need not be kept. */
static void normalize_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    const Axes axes = inner_axes(node);
    Value *normalized = node->results[NORMALIZED];
    const Shape group = shape_keep(&normalized->shape, axes);
    const double share = 1 / (double)shape_count(&group);
    Value *cotangent = pullback->cotangents[NORMALIZED];
    cotangent = cotangent ? cotangent : build_fill(graph, normalized->dtype, normalized->shape, 0);

    Value *along = build_reduce(graph, REDUCE_SUM, build_multiply(graph, cotangent, normalized), axes, true);
    Value *total = centres(node) ? build_reduce(graph, REDUCE_SUM, cotangent, axes, true) : NULL;
    Value *scale = inverse_deviation(graph, node, node->results[VARIANCE]);
    if (pullback->cotangents[VARIANCE]) {
        Value *pull =
            build_divide(graph, pullback->cotangents[VARIANCE], build_multiply(graph, scale, scale));
        along = build_subtract(graph, along, build_scale(graph, pull, 2));
    }
    if (total && pullback->cotangents[MEAN]) {
        total = build_subtract(graph, total, build_divide(graph, pullback->cotangents[MEAN], scale));
    }
    Value *slope = build_scale(graph, along, -share);
    Value *offset = total ? build_scale(graph, total, -share) : NULL;
    Value *sum = build_ternary(graph, MAP_MULTIPLY_ADD, normalized, slope, cotangent);
    pullback->gradients[0] = build_multiply(graph, offset ? build_add(graph, sum, offset) : sum, scale);
}

static const Op op_normalize = {
    .name = "normalize", .gradient = normalize_gradient, .decompose = normalize_decompose};

Normalized build_normalize(Graph *graph, Value *x, Axes axes, double epsilon, bool centre) {
    Rule rule = {.operand_count = 1, .result_count = centre ? 3 : 2, .flops = 5};
    inner_rule(graph, &rule, x, axes, &rule.results[VARIANCE]);
    rule.results[NORMALIZED] = rule.operands[0];
    rule.results[MEAN] = rule.results[VARIANCE];
    Value *const *results = op_apply(graph, &(NodeSpec){.op = &op_normalize,
                                                        .rule = &rule,
                                                        .operands = {x},
                                                        .dtypes = {x->dtype, x->dtype, x->dtype},
                                                        .attributes = &epsilon,
                                                        .attributes_size = sizeof epsilon});
    return (Normalized){.normalized = results[NORMALIZED],
                        .variance = results[VARIANCE],
                        .mean = centre ? results[MEAN] : NULL};
}

static bool normalize_by_group(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                               void *context) {
    if (node->op != &op_normalize || !(inner_axes(node) & 1)) {
        return false;
    }
    Graph *graph = rewrite->target;
    const int groups = *(const int *)context;
    const Shape *shape = &operands[0]->shape;
    Shape grouped = {.rank = shape->rank + 1, .dims = {groups, shape->dims[0] / groups}};
    for (int axis = 1; axis < shape->rank && axis + 1 < MAX_RANK; axis++) {
        grouped.dims[axis + 1] = shape->dims[axis];
    }
    if (shape->dims[0] % groups != 0 || grouped.rank > MAX_RANK) {
        graph_refuse(graph,
                     "statistics by micro-batch need equal micro-batches, and %s does not divide into %d",
                     shape_text(shape).text, groups);
        return false;
    }
    const Normalized parts =
        build_normalize(graph, build_reshape(graph, operands[0], grouped), inner_axes(node) << 1,
                        *(const double *)node->attributes, centres(node));
    results[NORMALIZED] = build_reshape(graph, parts.normalized, *shape);
    results[VARIANCE] = build_mean(graph, parts.variance, 1, false);
    results[MEAN] = parts.mean ? build_mean(graph, parts.mean, 1, false) : NULL;
    return true;
}

Graph *graph_normalize_by_group(const Graph *graph, int groups) {
    return graph_rewrite(graph, normalize_by_group, &groups).target;
}
