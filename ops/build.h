/* Building graphs. Each function checks its arguments, and on failure records why and returns the graph's
 * poison. Axes count from 0, and operands that meet must have one type: nothing is promoted. */
#ifndef WEFT_OPS_BUILD_H
#define WEFT_OPS_BUILD_H

#include "core/graph.h"
#include "ops/primitives/elementwise/elementwise.h"

/* Sources */

/* The variable is copied. Its name is not. */
Value *build_variable(Graph *graph, const Variable *variable, DType dtype, Shape shape);

/* The tensor's memory is not copied, and must outlive the graph. It must be aligned and not swapped. */
Value *build_constant(Graph *graph, const Tensor *tensor);
Value *build_scalar(Graph *graph, DType dtype, double value);
Value *build_integers(Graph *graph, const int64_t *items, int64_t count); /* A copy, as an i64 vector. */
Value *build_fill(Graph *graph, DType dtype, Shape shape, double value);

/* 0, 1, 2 and so on along `axis`, in a tensor of `rank` dimensions whose others are 1. */
Value *build_iota(Graph *graph, DType dtype, int64_t count, int axis, int rank);

typedef enum { RANDOM_UNIFORM, RANDOM_NORMAL } Distribution; /* On [0, 1), and the standard normal. */

/* f32 numbers that depend only on the run's key, on the text of `stream` and on the element's place. */
Value *build_random(Graph *graph, Distribution distribution, Shape shape, const char *stream);

/* The i64 input of shape [2] that holds the seed and the step. The first build_random adds it to the graph.
 */
#define RANDOM_KEY_NAME "weft.random_key"

/* Elementwise, with NumPy's broadcasting */

Value *build_map(Graph *graph, Map map, Value *const *operands);
Value *build_unary(Graph *graph, Map map, Value *x);
Value *build_binary(Graph *graph, Map map, Value *x, Value *y);
Value *build_ternary(Graph *graph, Map map, Value *x, Value *y, Value *z);
Value *build_with_scalar(Graph *graph, Map map, Value *x, double y); /* The scalar takes the type of x. */
Value *build_add(Graph *graph, Value *x, Value *y);
Value *build_subtract(Graph *graph, Value *x, Value *y);
Value *build_multiply(Graph *graph, Value *x, Value *y);
Value *build_divide(Graph *graph, Value *x, Value *y);
Value *build_scale(Graph *graph, Value *x, double factor); /* Adds no node for a factor of 1. */
Value *build_where(Graph *graph, Value *condition, Value *x, Value *y);
Value *build_cast(Graph *graph, Value *x, DType dtype); /* Adds no node if x has the type. */

/* Views */

Value *build_identity(Graph *graph, Value *x); /* Always a new value, unless x is a small constant. */
Value *build_stop_gradient(Graph *graph, Value *x);
Value *build_transpose(Graph *graph, Value *x, const int *permutation);
Value *build_broadcast(Graph *graph, Value *x, Shape shape);
Value *build_reshape(Graph *graph, Value *x, Shape shape);

/* Axis i of the result is axis sources[i] of x, or, for -1, repeats x. Axes of x that are not named must
 * be 1. */
Value *build_arrange(Graph *graph, Value *x, Shape shape, const int *sources);

/* `count` elements along an axis, from `start`, `step` apart. The step may be negative. */
Value *build_slice(Graph *graph, Value *x, int axis, int64_t start, int64_t count, int64_t step);
Value *build_concat(Graph *graph, Value *const *parts, int count, int axis);

/* The transpose of a slice: zeros of `extent` along the axis, with x at `start`, `step` apart. */
Value *build_embed(Graph *graph, Value *x, int axis, int64_t start, int64_t extent, int64_t step);

/* Reductions and contractions */

/* With `keep`, the axes stay as 1. Tied maxima and minima share the gradient evenly. */
Value *build_reduce(Graph *graph, Reduction reduction, Value *x, Axes axes, bool keep);
Value *build_mean(Graph *graph, Value *x, Axes axes, bool keep);

/* Sums away what broadcasting `shape` to the shape of x added. */
Value *build_sum_to(Graph *graph, Value *x, Shape shape);

/* The i64 place of the first, or last, maximum or minimum. The axis stays as 1. */
Value *build_arg_extreme(Graph *graph, Reduction reduction, Value *x, int axis, bool last);

/* Einstein summation of two operands, as in "mk,kn->mn": one character for each dimension, none twice in one
 * operand. A dimension of 1 broadcasts against a longer one of the same letter. */
Value *build_contract(Graph *graph, Value *x, Value *y, const char *equation);
Value *build_matmul(Graph *graph, Value *x, Value *y); /* As in NumPy. */

Value *build_cumulative_sum(Graph *graph, Value *x, int axis, bool reverse);

/* The i64 indices that sort x along an axis. The sort is stable. */
Value *build_argsort(Graph *graph, Value *x, int axis, bool descending);

/* Lookups. Indices have an integer type, and negative ones count from the end. */

/* The indices' dimensions take the place of the axis. */
Value *build_take(Graph *graph, Value *table, Value *indices, int axis);

/* Table and indices have one rank. Their other dimensions broadcast. */
Value *build_take_along(Graph *graph, Value *table, Value *indices, int axis);

/* The transpose of take_along: combines the updates into a tensor of `extent` along the axis that starts as
 * the reduction's identity. The indices broadcast to the updates. */
Value *build_scatter_along(Graph *graph, Reduction reduction, Value *updates, Value *indices, int axis,
                           int64_t extent);

/* A take with known indices, such as a resize or a mirrored border. Cut along the axis, it needs only a halo.
 */
Value *build_resample(Graph *graph, Value *x, int axis, const int64_t *indices, int64_t count);

/* Windows, over 1 to 3 spatial axes */

enum { MAX_SPATIAL = 3 };

/* Output index j and tap k read input index j * stride - pad + k * dilation, and nothing outside the input.
 */
typedef struct {
    int64_t strides[MAX_SPATIAL];
    int64_t dilations[MAX_SPATIAL];
    int64_t pads[MAX_SPATIAL];    /* Before the first element. What lies after follows from the extents. */
    int64_t extents[MAX_SPATIAL]; /* Of the result. */
} Sliding;

/* x is [samples, groups * C, space...] and the weights are [groups * M, C, taps...]. */
Value *build_convolution(Graph *graph, Value *x, Value *weights, int64_t groups, const Sliding *sliding);

/* The transpose of that convolution: x is [samples, groups * M, space...], with the same weights. */
Value *build_transposed_convolution(Graph *graph, Value *x, Value *weights, int64_t groups,
                                    const Sliding *sliding);

/* x is [samples, channels, space...]. The first maximum takes the gradient. `tap`, unless NULL, gets its
 * row-major number within the window, as i32. */
Value *build_max_pool(Graph *graph, Value *x, const int64_t *taps, const Sliding *sliding, Value **tap);
Value *build_sum_pool(Graph *graph, Value *x, const int64_t *taps, const Sliding *sliding);

/* Composites */

/* With `safe`, a row that is all minus infinity gives zeros, and a gradient of zeros, instead of NaN. */
Value *build_softmax(Graph *graph, Value *x, Axes axes, bool safe);
Value *build_log_softmax(Graph *graph, Value *x, Axes axes);

typedef struct {
    Value *normalized;
    Value *mean;     /* The statistics keep the axes as 1. This one is NULL without `centre`. */
    Value *variance; /* Biased. Without `centre`, the mean square. */
} Normalized;

/* (x - mean) / sqrt(variance + epsilon), the core of every norm. */
Normalized build_normalize(Graph *graph, Value *x, Axes axes, double epsilon, bool centre);

/* -log softmax(logits)[label], with the class axis kept as 1, as the integer labels have it too. A label
 * outside the classes is an error when the graph runs, so replace ignored ones first. */
Value *build_cross_entropy(Graph *graph, Value *logits, Value *labels, int axis);

typedef struct {
    Value *query; /* [batch..., queries, depth]. The batch dimensions of all operands broadcast. */
    Value *key;   /* [batch..., keys, depth] */
    Value *value; /* [batch..., keys, width] */
    Value
        *bias; /* NULL, or added to the scaled scores, to whose shape it broadcasts. Minus infinity masks. */
    double scale;
    Value *kept; /* NULL, or bools that broadcast to the scores: the weights that dropout leaves. */
} Attention;

/* (softmax(scale * query key' + bias) * kept) value. A row that is wholly masked gives zeros. */
Value *build_attention(Graph *graph, const Attention *attention);

#endif
