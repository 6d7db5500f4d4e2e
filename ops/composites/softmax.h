/* Softmax and the composites that share its sum of exponentials. */
#ifndef WEFT_OPS_COMPOSITES_SOFTMAX_H
#define WEFT_OPS_COMPOSITES_SOFTMAX_H

#include "ops/op.h"

extern const Op op_softmax;
extern const Op op_log_softmax;
extern const Op op_cross_entropy;

bool softmax_is_safe(const Node *node);

typedef struct {
    Value *peak;    /* The maximum. With `safe`, 0 where that is minus infinity. */
    Value *shifted; /* x - peak */
    Value *powers;  /* exp(shifted) */
    Value *sum;     /* Of the powers. It and the peak keep the axes as 1. */
} Exponentials;

Exponentials build_exponentials(Graph *graph, Value *x, Axes axes, bool safe);

#endif
