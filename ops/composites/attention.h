/* Attention and its backward pass. The attribute of both is the scale. Their last operands are the bias and
 * the kept weights, either of which may be missing. */
#ifndef WEFT_OPS_COMPOSITES_ATTENTION_H
#define WEFT_OPS_COMPOSITES_ATTENTION_H

#include "ops/op.h"

extern const Op op_attention;
extern const Op op_attention_backward; /* Its results are the gradients of its first three operands. */

/* The forward pass has the first three, and the backward pass all. */
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_COTANGENT,
    ATTENTION_SAVED_PEAK,
    ATTENTION_SAVED_SUM,
    ATTENTION_MEAN, /* For each query, the weighted mean of its weights' cotangents. */
};

/* The forward results. A query's weights are exp(scores - peak) / sum. One logarithm could not stand for both
 * numbers: beside a peak near -FLT_MAX, the sum would be rounded away. */
enum { ATTENTION_OUTPUT, ATTENTION_PEAK, ATTENTION_SUM };

static inline double attention_scale(const Node *node) {
    return *(const double *)node->attributes;
}

/* Which operand says what weights are kept, or -1. */
static inline int attention_kept(const Node *node) {
    const int last = node->rule->operand_count - 1;
    return node->operands[last]->dtype == DTYPE_BOOL ? last : -1;
}

/* Which operand the bias is, or -1. */
static inline int attention_bias(const Node *node) {
    int place = 1 + (node->op == &op_attention ? ATTENTION_VALUE : ATTENTION_MEAN);
    return place < node->rule->operand_count && place != attention_kept(node) ? place : -1;
}

#endif
