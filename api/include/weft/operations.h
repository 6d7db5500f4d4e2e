/* Operations on tensors, with NumPy's broadcasting and type promotion. They run at once on tensors that have
 * elements, and add nodes where a function is being traced. Negative axes count from the end. */
#ifndef WEFT_OPERATIONS_H
#define WEFT_OPERATIONS_H

#include "weft/tensor.h"

/* Elementwise. Integers wrap, and dividing one by zero gives zero. */

WEFT_API WeftTensor *weft_add(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_subtract(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_multiply(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_divide(WeftTensor *x, WeftTensor *y); /* Integers give f64. */
WEFT_API WeftTensor *weft_floor_divide(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_mod(WeftTensor *x, WeftTensor *y); /* Has the sign of y. */
WEFT_API WeftTensor *weft_power(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_maximum(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_minimum(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_equal(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_not_equal(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_less(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_less_equal(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_greater(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_greater_equal(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_logical_and(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_logical_or(WeftTensor *x, WeftTensor *y);
WEFT_API WeftTensor *weft_logical_not(WeftTensor *x);
WEFT_API WeftTensor *weft_negative(WeftTensor *x);
WEFT_API WeftTensor *weft_abs(WeftTensor *x);
WEFT_API WeftTensor *weft_sqrt(WeftTensor *x);
WEFT_API WeftTensor *weft_exp(WeftTensor *x);
WEFT_API WeftTensor *weft_log(WeftTensor *x);
WEFT_API WeftTensor *weft_sin(WeftTensor *x);
WEFT_API WeftTensor *weft_cos(WeftTensor *x);
WEFT_API WeftTensor *weft_tanh(WeftTensor *x);
WEFT_API WeftTensor *weft_sigmoid(WeftTensor *x);
WEFT_API WeftTensor *weft_relu(WeftTensor *x);
WEFT_API WeftTensor *weft_gelu(WeftTensor *x);
WEFT_API WeftTensor *weft_where(WeftTensor *condition, WeftTensor *x, WeftTensor *y);

/* Any other elementwise function, by its name in docs/c-api.md, such as "Erf" or "log1p". */
WEFT_API WeftTensor *weft_map(const char *name, int count, WeftTensor *const *operands);
#define WEFT_MAP(name, ...) weft_map((name), WEFT_ARRAY(WeftTensor *, __VA_ARGS__))

WEFT_API WeftTensor *weft_cast(WeftTensor *x, WeftDType dtype); /* Always a row-major copy. */
WEFT_API WeftTensor *weft_stop_gradient(WeftTensor *x);

/* Shapes. Where x has elements, all but the last two share them. One dimension of a new shape may be -1. */

WEFT_API WeftTensor *weft_view(WeftTensor *x, WeftShape shape);     /* Fails where only a copy would do. */
WEFT_API WeftTensor *weft_expand(WeftTensor *x, WeftShape shape);   /* -1 keeps a dimension. */
WEFT_API WeftTensor *weft_transpose(WeftTensor *x, WeftShape axes); /* WEFT_ALL_AXES reverses them. */
WEFT_API WeftTensor *weft_reshape(WeftTensor *x, WeftShape shape);  /* A view if it can be. */
WEFT_API WeftTensor *weft_concat(const WeftList *parts, int axis);

/* Indexing, as in NumPy */

typedef struct {
    enum { WEFT_INDEX_AT, WEFT_INDEX_SLICE, WEFT_INDEX_NEW_AXIS, WEFT_INDEX_ELLIPSIS, WEFT_INDEX_BY } kind;
    int64_t start;
    int64_t stop;
    int64_t step;
    WeftTensor *tensor;
} WeftIndex;

#define WEFT_NONE INT64_MIN /* A slice's start or stop that is left out. */
#define WEFT_AT(index) ((WeftIndex){WEFT_INDEX_AT, (index), 0, 0, 0})
#define WEFT_SLICE(start, stop, step) ((WeftIndex){WEFT_INDEX_SLICE, (start), (stop), (step), 0})
#define WEFT_ALL WEFT_SLICE(WEFT_NONE, WEFT_NONE, 1)
#define WEFT_NEW_AXIS ((WeftIndex){WEFT_INDEX_NEW_AXIS, 0, 0, 0, 0})
#define WEFT_ELLIPSIS ((WeftIndex){WEFT_INDEX_ELLIPSIS, 0, 0, 0, 0})
#define WEFT_BY(tensor) \
    ((WeftIndex){WEFT_INDEX_BY, 0, 0, 0, (tensor)}) /* Integers, or a mask with elements. */

/* x[indices], which is a view unless a tensor is among them. */
WEFT_API WeftTensor *weft_index(WeftTensor *x, int count, const WeftIndex *indices);

/* x[indices] = value. The value is broadcast and takes the type of x. Of a repeated index, the last counts.
 */
WEFT_API WeftStatus weft_assign(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices);

/* The same on a copy of x, which is how a traced tensor is assigned to. */
WEFT_API WeftTensor *weft_assigned(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices);

#define WEFT_INDEX(x, ...) weft_index((x), WEFT_ARRAY(WeftIndex, __VA_ARGS__))
#define WEFT_ASSIGN(x, value, ...) weft_assign((x), (value), WEFT_ARRAY(WeftIndex, __VA_ARGS__))
#define WEFT_ASSIGNED(x, value, ...) weft_assigned((x), (value), WEFT_ARRAY(WeftIndex, __VA_ARGS__))

/* A table lookup: the indices' dimensions take the place of the axis. */
WEFT_API WeftTensor *weft_take(WeftTensor *table, WeftTensor *indices, int axis);

/* Reductions. With `keep`, the axes stay as 1. */

#define WEFT_AXES WEFT_SHAPE
#define WEFT_ALL_AXES WEFT_SCALAR

WEFT_API WeftTensor *weft_sum(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_product(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_mean(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_max(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_min(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_all(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_any(WeftTensor *x, WeftShape axes, bool keep);
WEFT_API WeftTensor *weft_argmax(WeftTensor *x, int axis);
WEFT_API WeftTensor *weft_cumsum(WeftTensor *x, int axis);

/* Layers */

/* One of the two may be sparse. */
WEFT_API WeftTensor *weft_matmul(WeftTensor *x, WeftTensor *y);

/* As in "bmk,kn->bmn", with a letter for every dimension. */
WEFT_API WeftTensor *weft_einsum(const char *equation, WeftTensor *x, WeftTensor *y);

WEFT_API WeftTensor *weft_softmax(WeftTensor *x, int axis);
WEFT_API WeftTensor *weft_log_softmax(WeftTensor *x, int axis);

/* (x - mean) / sqrt(variance + epsilon) */
WEFT_API WeftTensor *weft_normalize(WeftTensor *x, WeftShape axes, double epsilon);

/* One loss for each label. The labels have the logits' shape without the classes' axis. */
WEFT_API WeftTensor *weft_cross_entropy(WeftTensor *logits, WeftTensor *labels, int axis);

/* softmax(query key' / sqrt(depth) + bias) value, on [..., positions, depth]. weft_real(0) is no bias. */
WEFT_API WeftTensor *weft_attention(WeftTensor *query, WeftTensor *key, WeftTensor *value, WeftTensor *bias);

/* One number for each spatial axis, and 0 for PyTorch's default. */
typedef struct {
    int64_t strides[3];
    int64_t padding[3];
    int64_t dilations[3];
    int64_t groups;
} WeftWindow;

/* On [samples, channels, space...], as in PyTorch. */
WEFT_API WeftTensor *weft_convolution(WeftTensor *x, WeftTensor *weights, WeftWindow window);
WEFT_API WeftTensor *weft_max_pool(WeftTensor *x, WeftShape taps, WeftWindow window);

/* Zeroes elements with this probability and scales the rest, in a job's training steps. Elsewhere it is x. */
WEFT_API WeftTensor *weft_dropout(WeftTensor *x, double probability);

#endif
