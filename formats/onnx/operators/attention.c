/* Attention and rotary position embeddings. */
#include "formats/onnx/operators/lowering.h"

#include <math.h>

enum { BATCH_AXIS, HEAD_AXIS, TIME_AXIS, DEPTH_AXIS };
enum { INPUT_MASK = 3, INPUT_PAST_KEY, INPUT_PAST_VALUE };
enum { OUTPUT_PRESENT_KEY = 1, OUTPUT_PRESENT_VALUE, OUTPUT_SCORES };

/* [batch, time, heads * depth] as [batch, time, heads, depth]. */
static Value *split_heads(Lowering *node, Value *x, const char *attribute) {
    attribute_require(node, attribute);
    int64_t heads = attribute_between(node, attribute, 1, 1, MAX_ELEMENTS);
    const int64_t *dims = x->shape.dims;
    return build_reshape(node->graph, x, SHAPE(dims[0], dims[1], heads, dims[2] / heads));
}

static Value *by_head(Lowering *node, int index, const char *attribute) {
    Value *x = node->inputs[index];
    expect_rank(node, x, operator_formal(node->op, index).name, 3, 4);
    return x->shape.rank == 4 ? x : swap_axes(node, split_heads(node, x, attribute), HEAD_AXIS, TIME_AXIS);
}

static Value *after_past(Lowering *node, int past, Value *x) {
    return node->inputs[past] ? build_concat(node->graph, (Value *[]){node->inputs[past], x}, 2, TIME_AXIS)
                              : x;
}

/* The mask and causality as one term for the scores, or NULL. */
static Value *attention_bias(Lowering *node, Value *query, int64_t keys) {
    Value *bias = node->inputs[INPUT_MASK];
    Value *zero = scalar_like(node, query, 0);
    if (bias) {
        const int64_t *dims = query->shape.dims;
        within(node, bias, &(Value){.shape = SHAPE(dims[0], dims[1], dims[2], keys)}, "attn_mask");
        bias = bias->dtype == DTYPE_BOOL ? keep_where(node, bias, zero, -INFINITY)
                                         : build_cast(node->graph, bias, query->dtype);
    }
    if (attribute_integer(node, "is_causal", 0)) {
        int64_t past = node->inputs[INPUT_PAST_KEY] ? node->inputs[INPUT_PAST_KEY]->shape.dims[TIME_AXIS] : 0;
        Value *seen = lower_triangle(node, query->shape.dims[TIME_AXIS], keys, past);
        bias = keep_where(node, seen, bias ? bias : zero, -INFINITY);
    }
    return bias;
}

/* Splits the head axis into the key heads and the queries that share each, so that no key is repeated. */
static Value *by_group(Lowering *node, Value *x, int64_t groups) {
    if (!x || x->shape.rank < 3) {
        return x;
    }
    const int64_t *dims = &x->shape.dims[x->shape.rank - 3];
    int64_t outer = dims[0] == 1 ? 1 : groups;
    int64_t batch = x->shape.rank == 4 ? x->shape.dims[0] : 1;
    return build_reshape(node->graph, x, SHAPE(batch, outer, dims[0] / outer, dims[1], dims[2]));
}

/* Step by step, for a cap on the scores or for a caller that wants them. */
static Value *spell_out(Lowering *node, const Attention *attention, double cap, Value **scores) {
    Graph *graph = node->graph;
    int last = attention->query->shape.rank - 1;
    Value *product = build_matmul(graph, attention->query, swap_axes(node, attention->key, last - 1, last));
    Value *scaled = build_scale(graph, product, attention->scale);
    Value *capped =
        cap > 0 ? build_scale(graph, build_unary(graph, MAP_TANH, build_scale(graph, scaled, 1 / cap)), cap)
                : scaled;
    Value *masked = attention->bias ? build_add(graph, capped, attention->bias) : capped;
    Value *weights = build_softmax(graph, masked, axis_bit(last), true);
    int64_t stage = attribute_between(node, "qk_matmul_output_mode", 0, 0, 3);
    if (stage == 1 && attention->bias) {
        *scores = build_add(graph, scaled, attention->bias);
    } else {
        *scores = stage <= 1 ? scaled : stage == 2 ? masked : weights;
    }
    return build_matmul(graph, weights, attention->value);
}

static Value *lower_attention(Lowering *node) {
    Graph *graph = node->graph;
    Value *query = by_head(node, 0, "q_num_heads");
    Value *key = after_past(node, INPUT_PAST_KEY, by_head(node, 1, "kv_num_heads"));
    Value *value = after_past(node, INPUT_PAST_VALUE, by_head(node, 2, "kv_num_heads"));
    const int64_t *dims = query->shape.dims;
    int64_t groups = key->shape.dims[HEAD_AXIS];
    if (failed(node) || !groups || dims[HEAD_AXIS] % groups || value->shape.dims[HEAD_AXIS] != groups) {
        return refuse(node, "the heads of K and V must be as many, and divide those of Q");
    }
    node->outputs[OUTPUT_PRESENT_KEY] = key;
    node->outputs[OUTPUT_PRESENT_VALUE] = value;
    int64_t keys = key->shape.dims[TIME_AXIS];
    Attention attention = {query, key, value, attention_bias(node, query, keys),
                           attribute_real(node, "scale", 1 / sqrt((double)dims[DEPTH_AXIS]))};
    if (groups != dims[HEAD_AXIS] && groups != 1) {
        attention = (Attention){by_group(node, query, groups), by_group(node, key, groups),
                                by_group(node, value, groups), by_group(node, attention.bias, groups),
                                attention.scale};
    }
    double cap = attribute_real(node, "softcap", 0);
    Value *scores = NULL;
    Value *mixed = !failed(node) && (cap > 0 || output_wanted(node, OUTPUT_SCORES))
                       ? spell_out(node, &attention, cap, &scores)
                       : build_attention(graph, &attention);
    if (scores) {
        node->outputs[OUTPUT_SCORES] = build_reshape(graph, scores, SHAPE(dims[0], dims[1], dims[2], keys));
    }
    int64_t width = value->shape.dims[DEPTH_AXIS];
    mixed = build_reshape(graph, mixed, SHAPE(dims[0], dims[1], dims[2], width));
    if (node->inputs[0]->shape.rank == 4) {
        return mixed;
    }
    return build_reshape(graph, swap_axes(node, mixed, HEAD_AXIS, TIME_AXIS),
                         SHAPE(dims[BATCH_AXIS], dims[TIME_AXIS], extent_product(dims[HEAD_AXIS], width)));
}

/* Cosines or sines for each position, shaped to broadcast over the heads. */
static Value *rotation(Lowering *node, int index, int64_t half, int head_axis) {
    Value *cache = node->inputs[index];
    Value *angles = node->inputs[3] ? build_take(node->graph, cache, node->inputs[3], 0) : cache;
    expect_rank(node, angles, operator_formal(node->op, index).name, 3, 3);
    return unsqueeze(node, build_slice(node->graph, angles, 2, 0, half, 1), axis_bit(head_axis));
}

static Value *lower_rotary_embedding(Lowering *node) {
    Graph *graph = node->graph;
    Value *input = node->inputs[0];
    expect_rank(node, input, "X", 3, 4);
    Value *x = input->shape.rank == 4 ? input : split_heads(node, input, "num_heads");
    int head_axis = input->shape.rank == 4 ? 1 : 2;
    int64_t depth = x->shape.dims[DEPTH_AXIS];
    int64_t asked = attribute_between(node, "rotary_embedding_dim", 0, 0, depth);
    int64_t half = (asked ? asked : depth) / 2;
    bool interleaved = attribute_integer(node, "interleaved", 0);
    Value *first = build_slice(graph, x, DEPTH_AXIS, 0, half, 1 + interleaved);
    Value *second = build_slice(graph, x, DEPTH_AXIS, interleaved ? 1 : half, half, 1 + interleaved);
    Value *cosine = within(node, rotation(node, 1, half, head_axis), first, "cos_cache");
    Value *sine = within(node, rotation(node, 2, half, head_axis), first, "sin_cache");
    Value *parts[3] = {
        build_subtract(graph, build_multiply(graph, first, cosine), build_multiply(graph, second, sine)),
        build_add(graph, build_multiply(graph, first, sine), build_multiply(graph, second, cosine)),
    };
    int count = 2;
    if (interleaved) {
        const int64_t *dims = x->shape.dims;
        parts[0] = build_reshape(graph, stack(node, parts, 2, DEPTH_AXIS + 1),
                                 SHAPE(dims[0], dims[1], dims[2], 2 * half));
        count = 1;
    }
    if (2 * half < depth) {
        parts[count++] = build_slice(graph, x, DEPTH_AXIS, 2 * half, depth - 2 * half, 1);
    }
    return build_reshape(graph, build_concat(graph, parts, count, DEPTH_AXIS), input->shape);
}

const Operator ATTENTION_OPERATORS[] = {
    {"Attention", lower_attention, 1, "Q K V attn_mask? past_key? past_value?",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
     "A wholly masked row gives zeros. `softcap` comes before the mask."},
    {"RotaryEmbedding", lower_rotary_embedding, 1, "X cos_cache sin_cache position_ids?",
     "interleaved num_heads rotary_embedding_dim"},
    {0},
};
