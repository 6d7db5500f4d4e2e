/* Reductions, and the other operations along axes. */
#include "api/tensor/trace.h"
#include "ops/build.h"

typedef struct {
    Reduction reduction;
    bool averages;
    bool logical;
    bool keep;
    Axes axes;
    double epsilon;
} Reducing;

static bool settle_axes(const char *operation, const WeftTensor *x, const WeftShape *given, Axes *axes) {
    const int rank = x->tensor.shape.rank;
    *axes = given->rank ? 0 : axes_between(0, rank);
    if (given->rank < 0 || given->rank > rank) {
        return refuse_call("%s: a tensor of %d dimensions has no %d axes", operation, rank, given->rank);
    }
    for (int index = 0; index < given->rank; index++) {
        int axis = 0;
        if (!axis_settle(operation, rank, given->dims[index], &axis)) {
            return false;
        }
        if (*axes & axis_bit(axis)) {
            return refuse_call("%s: axis %d is named twice", operation, axis);
        }
        *axes |= axis_bit(axis);
    }
    return true;
}

static WeftTensor *along(const char *name, Builder *build, WeftTensor *x, WeftShape axes, Reducing reducing) {
    return x && settle_axes(name, x, &axes, &reducing.axes) ? APPLY(name, build, &reducing, x) : NULL;
}

/* Integers are added up in 64 bits, and half precision in f32. */
static Value *build_widened(Graph *graph, Value *x) {
    if (dtype_is_float(x->dtype)) {
        return build_cast(graph, x, x->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
    }
    return build_cast(graph, x,
                      dtype_is_unsigned(x->dtype) && x->dtype != DTYPE_BOOL ? DTYPE_U64 : DTYPE_I64);
}

static Value *build_like(Graph *graph, Value *result, const Value *x) {
    return dtype_is_float(x->dtype) ? build_cast(graph, result, x->dtype) : result;
}

static Value *build_total(Graph *graph, Value *const *operands, const void *attributes) {
    const Reducing *reducing = attributes;
    Value *x = operands[0];
    Value *wide = reducing->averages && !dtype_is_float(x->dtype) ? build_cast(graph, x, DTYPE_F64)
                                                                  : build_widened(graph, x);
    return build_like(graph,
                      reducing->averages
                          ? build_mean(graph, wide, reducing->axes, reducing->keep)
                          : build_reduce(graph, reducing->reduction, wide, reducing->axes, reducing->keep),
                      x);
}

static bool check_not_empty(Graph *graph, const Value *x, Axes axes) {
    const Shape reduced = shape_keep(&x->shape, axes);
    if (shape_count(&reduced) == 0) {
        graph_refuse(graph, "there is no element to choose in %s", shape_text(&x->shape).text);
    }
    return !graph_failed(graph);
}

static Value *build_extreme(Graph *graph, Value *const *operands, const void *attributes) {
    const Reducing *reducing = attributes;
    if (!reducing->logical && !check_not_empty(graph, operands[0], reducing->axes)) {
        return graph->poison;
    }
    Value *x = reducing->logical ? build_cast(graph, operands[0], DTYPE_BOOL) : operands[0];
    return build_reduce(graph, reducing->reduction, x, reducing->axes, reducing->keep);
}

static Value *build_argmax(Graph *graph, Value *const *operands, const void *attributes) {
    const Axes axes = ((const Reducing *)attributes)->axes;
    if (!check_not_empty(graph, operands[0], axes)) {
        return graph->poison;
    }
    return build_reshape(graph, build_arg_extreme(graph, REDUCE_MAX, operands[0], __builtin_ctz(axes), false),
                         shape_without(&operands[0]->shape, __builtin_ctz(axes)));
}

static Value *build_running_sum(Graph *graph, Value *const *operands, const void *attributes) {
    const int axis = __builtin_ctz(((const Reducing *)attributes)->axes);
    return build_like(graph, build_cumulative_sum(graph, build_widened(graph, operands[0]), axis, false),
                      operands[0]);
}

static Value *build_shares(Graph *graph, Value *const *operands, const void *attributes) {
    return build_softmax(graph, operands[0], ((const Reducing *)attributes)->axes, false);
}

static Value *build_log_shares(Graph *graph, Value *const *operands, const void *attributes) {
    return build_log_softmax(graph, operands[0], ((const Reducing *)attributes)->axes);
}

static Value *build_normalized(Graph *graph, Value *const *operands, const void *attributes) {
    const Reducing *reducing = attributes;
    return build_normalize(graph, operands[0], reducing->axes, reducing->epsilon, true).normalized;
}

WeftTensor *weft_sum(WeftTensor *x, WeftShape axes, bool keep) {
    return along("sum", build_total, x, axes, (Reducing){.reduction = REDUCE_SUM, .keep = keep});
}

WeftTensor *weft_product(WeftTensor *x, WeftShape axes, bool keep) {
    return along("product", build_total, x, axes, (Reducing){.reduction = REDUCE_PRODUCT, .keep = keep});
}

WeftTensor *weft_mean(WeftTensor *x, WeftShape axes, bool keep) {
    return along("mean", build_total, x, axes, (Reducing){.averages = true, .keep = keep});
}

WeftTensor *weft_max(WeftTensor *x, WeftShape axes, bool keep) {
    return along("max", build_extreme, x, axes, (Reducing){.reduction = REDUCE_MAX, .keep = keep});
}

WeftTensor *weft_min(WeftTensor *x, WeftShape axes, bool keep) {
    return along("min", build_extreme, x, axes, (Reducing){.reduction = REDUCE_MIN, .keep = keep});
}

WeftTensor *weft_all(WeftTensor *x, WeftShape axes, bool keep) {
    return along("all", build_extreme, x, axes,
                 (Reducing){.reduction = REDUCE_MIN, .logical = true, .keep = keep});
}

WeftTensor *weft_any(WeftTensor *x, WeftShape axes, bool keep) {
    return along("any", build_extreme, x, axes,
                 (Reducing){.reduction = REDUCE_MAX, .logical = true, .keep = keep});
}

WeftTensor *weft_argmax(WeftTensor *x, int axis) {
    return along("argmax", build_argmax, x, WEFT_AXES(axis), (Reducing){0});
}

WeftTensor *weft_cumsum(WeftTensor *x, int axis) {
    return along("cumsum", build_running_sum, x, WEFT_AXES(axis), (Reducing){0});
}

WeftTensor *weft_softmax(WeftTensor *x, int axis) {
    return along("softmax", build_shares, x, WEFT_AXES(axis), (Reducing){0});
}

WeftTensor *weft_log_softmax(WeftTensor *x, int axis) {
    return along("log_softmax", build_log_shares, x, WEFT_AXES(axis), (Reducing){0});
}

WeftTensor *weft_normalize(WeftTensor *x, WeftShape axes, double epsilon) {
    return along("normalize", build_normalized, x, axes, (Reducing){.epsilon = epsilon});
}
