/* The factors of both passes are the batch dimensions, then queries, keys, depth and width. */
#include "ops/composites/attention.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/composites/softmax.h"
#include "ops/kernels/attention.h"

enum { QUERIES, KEYS, DEPTH, WIDTH }; /* The factors' numbers, counted from the end of the batch. */

/* A contraction whose letters name the last two dimensions. The others broadcast. */
static Value *build_product(Graph *graph, Value *x, Value *y, const char *const letters[3]) {
    static const char BATCH[] = "abcefg";
    const char *end = BATCH + sizeof BATCH - 1;
    const char *x_batch = end - larger(x->shape.rank - 2, 0);
    const char *y_batch = end - larger(y->shape.rank - 2, 0);
    return build_contract(graph, x, y,
                          arena_format(graph->arena, "%s%s,%s%s->%s%s", x_batch, letters[0], y_batch,
                                       letters[1], x_batch < y_batch ? x_batch : y_batch, letters[2]));
}

#define PRODUCT(graph, x, y, ...) build_product(graph, x, y, (const char *const[]){__VA_ARGS__})

static Value *build_scores(Graph *graph, const Node *node, Value *const *operands) {
    Value *products = PRODUCT(graph, operands[ATTENTION_QUERY], operands[ATTENTION_KEY], "qd", "kd", "qk");
    Value *scores = build_scale(graph, products, attention_scale(node));
    return attention_bias(node) < 0 ? scores : build_add(graph, scores, operands[attention_bias(node)]);
}

static Value *kept_of(const Node *node, Value *const *operands) {
    return attention_kept(node) < 0 ? NULL : operands[attention_kept(node)];
}

static Value *build_dropped(Graph *graph, Value *x, Value *kept) {
    return kept ? build_where(graph, kept, x, build_scalar(graph, x->dtype, 0)) : x;
}

static void decompose_forward(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    Value *scores = build_scores(graph, node, operands);
    Exponentials parts =
        build_exponentials(graph, scores, axes_between(scores->shape.rank - 1, scores->shape.rank), true);
    Value *masked = build_with_scalar(graph, MAP_EQUAL, parts.sum, 0);
    Value *sum = build_where(graph, masked, build_scalar(graph, scores->dtype, 1), parts.sum);
    Value *powers = build_dropped(graph, parts.powers, kept_of(node, operands));
    Value *mixed = PRODUCT(graph, powers, operands[ATTENTION_VALUE], "qk", "kw", "qw");
    results[ATTENTION_OUTPUT] = build_divide(graph, mixed, sum);
    results[ATTENTION_PEAK] = build_broadcast(graph, parts.peak, node->results[ATTENTION_PEAK]->shape);
    results[ATTENTION_SUM] = build_broadcast(graph, sum, node->results[ATTENTION_SUM]->shape);
}

/* The backward pass in primitives, for a node of either pass with these operands. `saved` are the backward
 * pass's own. Returns the gradient of the scores. */
static Value *build_backward(Graph *graph, const Node *node, Value *const *operands, Value *const *saved,
                             Value **gradients) {
    Value *scores = build_scores(graph, node, operands);
    Value *kept = kept_of(node, operands);
    Value *powers = build_unary(graph, MAP_EXP, build_subtract(graph, scores, saved[ATTENTION_SAVED_PEAK]));
    Value *weights = build_divide(graph, powers, saved[ATTENTION_SAVED_SUM]);
    Value *of_weights = PRODUCT(graph, saved[ATTENTION_COTANGENT], saved[ATTENTION_VALUE], "qw", "kw", "qk");
    of_weights = build_dropped(graph, of_weights, kept);
    Value *of_scores =
        build_multiply(graph, weights, build_subtract(graph, of_weights, saved[ATTENTION_MEAN]));
    Value *of_products = build_scale(graph, of_scores, attention_scale(node));
    gradients[ATTENTION_QUERY] = PRODUCT(graph, of_products, saved[ATTENTION_KEY], "qk", "kd", "qd");
    gradients[ATTENTION_KEY] = PRODUCT(graph, of_products, saved[ATTENTION_QUERY], "qk", "qd", "kd");
    gradients[ATTENTION_VALUE] =
        PRODUCT(graph, build_dropped(graph, weights, kept), saved[ATTENTION_COTANGENT], "qk", "qw", "kw");
    for (int index = ATTENTION_QUERY; index <= ATTENTION_VALUE; index++) {
        gradients[index] = build_sum_to(graph, gradients[index], saved[index]->shape);
    }
    return of_scores;
}

static void decompose_backward(Graph *graph, const Node *node, Value *const *operands, Value **results) {
    build_backward(graph, node, operands, operands, results);
}

/* For each point of the factors' space, where each score takes so many products along the depth and the
 * width. */
static float flops_of(const Rule *rule, int along_depth, int along_width) {
    const Factor *own = &rule->factors[rule->factor_count - 1 - WIDTH];
    return 2 * ((float)along_depth / (float)larger(own[WIDTH].extent, 1) +
                (float)along_width / (float)larger(own[DEPTH].extent, 1));
}

static Value *const *apply_backward(Graph *graph, const Node *forward, NodeSpec *spec) {
    Rule rule = *forward->rule;
    rule.operand_count = ATTENTION_MEAN + 1;
    rule.flops = flops_of(&rule, 3, 2);
    rule.operands[ATTENTION_COTANGENT] = rule.results[ATTENTION_OUTPUT];
    for (int index = ATTENTION_SAVED_PEAK; index <= ATTENTION_MEAN; index++) {
        rule.operands[index] = rule.results[ATTENTION_SUM];
    }
    for (int index = ATTENTION_VALUE + 1; index < forward->rule->operand_count; index++) {
        spec->operands[rule.operand_count] = forward->operands[index];
        rule.operands[rule.operand_count++] = forward->rule->operands[index];
    }
    for (int index = ATTENTION_QUERY; index <= ATTENTION_VALUE; index++) {
        rule.results[index] = rule.operands[index];
        spec->dtypes[index] = forward->operands[index]->dtype;
    }
    NodeSpec whole = *spec;
    whole.rule = &rule;
    return op_apply(graph, &whole);
}

/* The peak counts as a constant: nothing that is made from it and the sum depends on its value. */
static void attention_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    Value *output = node->results[ATTENTION_OUTPUT];
    Value *sum = node->results[ATTENTION_SUM];
    Value *cotangent = pullback->cotangents[ATTENTION_OUTPUT];
    cotangent = cotangent ? cotangent : build_fill(graph, output->dtype, output->shape, 0);
    Value *mean = build_reduce(graph, REDUCE_SUM, build_multiply(graph, cotangent, output),
                               axis_bit(output->shape.rank - 1), true);
    if (pullback->cotangents[ATTENTION_SUM]) {
        mean = build_subtract(graph, mean, build_multiply(graph, pullback->cotangents[ATTENTION_SUM], sum));
    }
    NodeSpec spec = {.op = &op_attention_backward,
                     .operands = {node->operands[ATTENTION_QUERY], node->operands[ATTENTION_KEY],
                                  node->operands[ATTENTION_VALUE], cotangent, node->results[ATTENTION_PEAK],
                                  sum, mean},
                     .attributes = node->attributes,
                     .attributes_size = node->attributes_size};
    const int bias = attention_bias(node);
    if (bias >= 0 && pullback->wanted[bias]) {
        Value *of_scores = build_backward(graph, node, node->operands, spec.operands, pullback->gradients);
        pullback->gradients[bias] = build_sum_to(graph, of_scores, node->operands[bias]->shape);
        return;
    }
    Value *const *gradients = apply_backward(graph, node, &spec);
    for (int index = ATTENTION_QUERY; index <= ATTENTION_VALUE; index++) {
        pullback->gradients[index] = gradients[index];
    }
}

const Op op_attention = {.name = "attention",
                         .gradient = attention_gradient,
                         .decompose = decompose_forward,
                         .fast = &attention_fast};
const Op op_attention_backward = {
    .name = "attention_backward", .decompose = decompose_backward, .fast = &attention_fast};

static int64_t from_end(const Value *x, int place) {
    return x->shape.dims[x->shape.rank - place];
}

/* The shape of the scores. False if the operands do not fit together. */
static bool scores_shape(Value *const *operands, int count, Shape *scores) {
    for (int index = 0; index < count; index++) {
        if (operands[index]->dtype != operands[0]->dtype ||
            (index <= ATTENTION_VALUE && operands[index]->shape.rank < 2)) {
            return false;
        }
    }
    const int64_t queries = from_end(operands[ATTENTION_QUERY], 2);
    const int64_t keys = from_end(operands[ATTENTION_KEY], 2);
    *scores = SHAPE(queries, keys);
    for (int index = 0; index < count; index++) {
        Shape shape = operands[index]->shape;
        if (index <= ATTENTION_VALUE) {
            shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1] = 1;
        }
        if (!shape_broadcast(scores, &shape, scores)) {
            return false;
        }
    }
    return dtype_is_float(operands[0]->dtype) && scores->dims[scores->rank - 2] == queries &&
           scores->dims[scores->rank - 1] == keys && from_end(operands[ATTENTION_VALUE], 2) == keys &&
           from_end(operands[ATTENTION_QUERY], 1) == from_end(operands[ATTENTION_KEY], 1);
}

/* The batch, then two of the other factors. */
static Mapping ending_in(Mapping scores, int rows, int columns) {
    const int batch = scores.rank - 2;
    scores.factors[batch] = (int8_t)(batch + rows);
    scores.factors[batch + 1] = (int8_t)(batch + columns);
    return scores;
}

Value *build_attention(Graph *graph, const Attention *attention) {
    Rule rule = {.operand_count = attention->bias ? 4 : 3, .result_count = 3};
    const DType dtype = attention->query->dtype;
    NodeSpec spec = {.op = &op_attention,
                     .rule = &rule,
                     .operands = {attention->query, attention->key, attention->value, attention->bias},
                     .dtypes = {dtype, dtype, dtype},
                     .attributes = &attention->scale,
                     .attributes_size = sizeof attention->scale};
    Shape shape;
    if (!scores_shape(spec.operands, rule.operand_count, &shape)) {
        return graph_refuse(graph,
                            "attention needs fitting operands of one floating type, not queries %s, keys %s, "
                            "values %s and bias %s",
                            shape_text(&attention->query->shape).text,
                            shape_text(&attention->key->shape).text,
                            shape_text(&attention->value->shape).text,
                            attention->bias ? shape_text(&attention->bias->shape).text : "none");
    }
    if (attention->kept) {
        spec.operands[rule.operand_count++] = build_broadcast(graph, attention->kept, shape);
    }
    const Mapping scores = rule_add_factors(&rule, &shape);
    rule.factors[shape.rank - 1].kind = FACTOR_INNER;
    rule_add_factor(&rule, from_end(attention->query, 1), FACTOR_INNER);
    rule_add_factor(&rule, from_end(attention->value, 1), FACTOR_INNER);
    const Mapping full[] = {ending_in(scores, QUERIES, DEPTH), ending_in(scores, KEYS, DEPTH),
                            ending_in(scores, KEYS, WIDTH), scores, scores};
    for (int index = 0; index < rule.operand_count; index++) {
        rule.operands[index] = rule_broadcast_mapping(&rule, &full[index], &spec.operands[index]->shape);
    }
    rule.results[ATTENTION_OUTPUT] = rule.results[ATTENTION_SUM] = ending_in(scores, QUERIES, WIDTH);
    rule.results[ATTENTION_SUM].factors[shape.rank - 1] = NO_FACTOR;
    rule.results[ATTENTION_PEAK] = rule.results[ATTENTION_SUM];
    rule.flops = flops_of(&rule, 1, 1);
    return op_apply(graph, &spec)[ATTENTION_OUTPUT];
}
