/* Reductions, and the other operations along axes. */
#include "api/tensor/trace.h"
#include "ops/build.h"

#include <math.h>

enum { MOST_REDUCED_DIRECTLY = 128 }; /* Elements. Up to here, building a graph takes longer than the work. */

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
        return REFUSE_CALL("%s: a tensor of %d dimensions has no %d axes", operation, rank, given->rank);
    }
    for (int index = 0; index < given->rank; index++) {
        int axis = 0;
        if (!axis_settle(operation, rank, given->dims[index], &axis)) {
            return false;
        }
        if (*axes & axis_bit(axis)) {
            return REFUSE_CALL("%s: axis %d is named twice", operation, axis);
        }
        *axes |= axis_bit(axis);
    }
    return true;
}

static WeftTensor *along(const char *name, Builder *build, WeftTensor *x, WeftShape axes, Reducing reducing) {
    return x && settle_axes(name, x, &axes, &reducing.axes) ? APPLY(name, build, &reducing, x) : NULL;
}

static bool is_total(const Reducing *reducing) {
    return reducing->reduction == REDUCE_SUM || reducing->reduction == REDUCE_PRODUCT;
}

/* Integers are added up in 64 bits. */
static DType result_type(const Reducing *reducing, DType dtype) {
    if (reducing->logical || dtype_is_float(dtype) || !is_total(reducing)) {
        return reducing->logical ? DTYPE_BOOL : dtype;
    }
    return reducing->averages                                ? DTYPE_F64
           : dtype_is_unsigned(dtype) && dtype != DTYPE_BOOL ? DTYPE_U64
                                                             : DTYPE_I64;
}

/* Half precision is worked on as f32. */
static Value *build_widened(Graph *graph, Value *x, DType dtype) {
    return build_cast(graph, x, dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? DTYPE_F32 : dtype);
}

static bool check_not_empty(Graph *graph, const Value *x, Axes axes) {
    const Shape reduced = shape_keep(&x->shape, axes);
    if (shape_count(&reduced) == 0) {
        graph_refuse(graph, "there is no element to choose in %s", shape_text(&x->shape).text);
    }
    return !graph_failed(graph);
}

static Value *build_reduction(Graph *graph, Value *const *operands, const void *attributes) {
    const Reducing *reducing = attributes;
    const DType dtype = result_type(reducing, operands[0]->dtype);
    if (!reducing->logical && !is_total(reducing) && !check_not_empty(graph, operands[0], reducing->axes)) {
        return graph->poison;
    }
    Value *x = build_widened(graph, operands[0], dtype);
    return build_cast(graph,
                      reducing->averages
                          ? build_mean(graph, x, reducing->axes, reducing->keep)
                          : build_reduce(graph, reducing->reduction, x, reducing->axes, reducing->keep),
                      dtype);
}

typedef union {
    double real;
    int64_t integer;
} Number;

static bool is_small(const WeftTensor *x) {
    return handle_is_plain(x) && weft_size(x) > 0 && weft_size(x) <= MOST_REDUCED_DIRECTLY;
}

/* Copies x into the numbers, with the axes last, so that each run along them is consecutive. */
static Tensor stage(const Tensor *x, Axes axes, DType dtype, Number *numbers) {
    int order[MAX_RANK];
    for (int axis = 0, front = 0, back = x->shape.rank - __builtin_popcount(axes); axis < x->shape.rank;
         axis++) {
        order[axes & axis_bit(axis) ? back++ : front++] = axis;
    }
    const Tensor staged = tensor_ordered(numbers, dtype, x->shape, order);
    tensor_copy(&staged, x);
    return staged;
}

/* Folds each run with the reduction's own formula. */
static WeftTensor *reduce_directly(const Tensor *x, const Reducing *reducing, DType dtype) {
    const MapInfo *combine = map_info(reducing->logical ? reducing->reduction == REDUCE_MIN ? MAP_AND : MAP_OR
                                                        : reduction_map(reducing->reduction));
    const bool real = dtype_is_float(dtype) || dtype_is_float(x->dtype);
    Number numbers[MOST_REDUCED_DIRECTLY];
    Shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const bool reduced = reducing->axes & axis_bit(axis);
        if (!reduced || reducing->keep) {
            shape.dims[shape.rank++] = reduced ? 1 : x->shape.dims[axis];
        }
    }
    const Tensor staged = stage(x, reducing->axes, real ? DTYPE_F64 : DTYPE_I64, numbers);
    const int64_t count = shape_count(&shape);
    const int64_t run = shape_count(&x->shape) / count;
    for (int64_t index = 0; index < count; index++) {
        Number total = numbers[index * run];
        for (const Number *term = &numbers[index * run + 1]; term < &numbers[(index + 1) * run]; term++) {
            total = real ? (Number){.real = combine->real(total.real, term->real, 0)}
                         : (Number){.integer = combine->integer(total.integer, term->integer, 0)};
        }
        numbers[index] = total;
    }
    /* In that loop Clang would divide integers by 1.0, changing those that look like a signalling NaN. */
    for (int64_t index = 0; reducing->averages && index < count; index++) {
        numbers[index].real /= (double)run;
    }
    WeftTensor *result = handle_allocate(dtype, &shape);
    if (result) {
        row_convert((Row){result->tensor.data, dtype, 1}, (Row){numbers, staged.dtype, 1}, count);
    }
    return result;
}

static WeftTensor *reduce(const char *name, WeftTensor *x, WeftShape axes, Reducing reducing) {
    if (!is_small(x) || x->tensor.dtype == DTYPE_U64) {
        return along(name, build_reduction, x, axes, reducing);
    }
    return settle_axes(name, x, &axes, &reducing.axes)
               ? reduce_directly(&x->tensor, &reducing, result_type(&reducing, x->tensor.dtype))
               : NULL;
}

static Value *build_argmax(Graph *graph, Value *const *operands, const void *attributes) {
    const Axes axes = ((const Reducing *)attributes)->axes;
    if (!check_not_empty(graph, operands[0], axes)) {
        return graph->poison;
    }
    return build_reshape(graph, build_arg_extreme(graph, REDUCE_MAX, operands[0], __builtin_ctz(axes), false),
                         shape_without(&operands[0]->shape, __builtin_ctz(axes)));
}

/* The first NaN wins, as in NumPy. */
static WeftTensor *argmax_directly(const Tensor *x, int axis) {
    Number numbers[MOST_REDUCED_DIRECTLY];
    const int64_t length = stage(x, axis_bit(axis), DTYPE_F64, numbers).shape.dims[axis];
    WeftTensor *result = handle_allocate(DTYPE_I64, (Shape[]){shape_without(&x->shape, axis)});
    for (int64_t index = 0, count = weft_size(result); index < count; index++) {
        const Number *run = numbers + index * length;
        int64_t best = 0;
        for (int64_t place = 1; place < length && !isnan(run[best].real); place++) {
            best = run[place].real <= run[best].real ? best : place;
        }
        ((int64_t *)result->tensor.data)[index] = best;
    }
    return result;
}

static Value *build_running_sum(Graph *graph, Value *const *operands, const void *attributes) {
    const int axis = __builtin_ctz(((const Reducing *)attributes)->axes);
    const DType dtype = result_type(attributes, operands[0]->dtype);
    return build_cast(
        graph, build_cumulative_sum(graph, build_widened(graph, operands[0], dtype), axis, false), dtype);
}

static Value *build_shares(Graph *graph, Value *const *operands, const void *attributes) {
    return build_softmax(graph, operands[0], ((const Reducing *)attributes)->axes, false);
}

static Value *build_log_shares(Graph *graph, Value *const *operands, const void *attributes) {
    return build_log_softmax(graph, operands[0], ((const Reducing *)attributes)->axes);
}

static void share_out(Number *run, int64_t length, bool logarithms) {
    double peak = run[0].real;
    double sum = 0;
    for (int64_t index = 1; index < length; index++) {
        peak = run[index].real > peak ? run[index].real : peak;
    }
    for (int64_t index = 0; index < length; index++) {
        const double power = exp(run[index].real - peak);
        run[index].real = logarithms ? run[index].real - peak : power;
        sum += power;
    }
    const double total = logarithms ? log(sum) : sum;
    for (int64_t index = 0; index < length; index++) {
        run[index].real = logarithms ? run[index].real - total : run[index].real / total;
    }
}

static WeftTensor *softmax(const char *name, WeftTensor *x, int axis, bool logarithms) {
    if (!is_small(x) || !dtype_is_float(x->tensor.dtype)) {
        return along(name, logarithms ? build_log_shares : build_shares, x, WEFT_AXES(axis), (Reducing){0});
    }
    if (!axis_settle(name, x->tensor.shape.rank, axis, &axis)) {
        return NULL;
    }
    Number numbers[MOST_REDUCED_DIRECTLY];
    const Tensor staged = stage(&x->tensor, axis_bit(axis), DTYPE_F64, numbers);
    for (int64_t start = 0, size = weft_size(x); start < size; start += staged.shape.dims[axis]) {
        share_out(numbers + start, staged.shape.dims[axis], logarithms);
    }
    return handle_copy(&staged, x->tensor.dtype);
}

static Value *build_normalized(Graph *graph, Value *const *operands, const void *attributes) {
    const Reducing *reducing = attributes;
    return build_normalize(graph, operands[0], reducing->axes, reducing->epsilon, true).normalized;
}

WeftTensor *weft_sum(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("sum", x, axes, (Reducing){.reduction = REDUCE_SUM, .keep = keep});
}

WeftTensor *weft_product(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("product", x, axes, (Reducing){.reduction = REDUCE_PRODUCT, .keep = keep});
}

WeftTensor *weft_mean(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("mean", x, axes, (Reducing){.averages = true, .keep = keep});
}

WeftTensor *weft_max(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("max", x, axes, (Reducing){.reduction = REDUCE_MAX, .keep = keep});
}

WeftTensor *weft_min(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("min", x, axes, (Reducing){.reduction = REDUCE_MIN, .keep = keep});
}

WeftTensor *weft_all(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("all", x, axes, (Reducing){.reduction = REDUCE_MIN, .logical = true, .keep = keep});
}

WeftTensor *weft_any(WeftTensor *x, WeftShape axes, bool keep) {
    return reduce("any", x, axes, (Reducing){.reduction = REDUCE_MAX, .logical = true, .keep = keep});
}

WeftTensor *weft_argmax(WeftTensor *x, int axis) {
    if (!is_small(x) || !dtype_is_float(x->tensor.dtype)) {
        return along("argmax", build_argmax, x, WEFT_AXES(axis), (Reducing){0});
    }
    return axis_settle("argmax", x->tensor.shape.rank, axis, &axis) ? argmax_directly(&x->tensor, axis)
                                                                    : NULL;
}

WeftTensor *weft_cumsum(WeftTensor *x, int axis) {
    return along("cumsum", build_running_sum, x, WEFT_AXES(axis), (Reducing){0});
}

WeftTensor *weft_softmax(WeftTensor *x, int axis) {
    return softmax("softmax", x, axis, false);
}

WeftTensor *weft_log_softmax(WeftTensor *x, int axis) {
    return softmax("log_softmax", x, axis, true);
}

WeftTensor *weft_normalize(WeftTensor *x, WeftShape axes, double epsilon) {
    return along("normalize", build_normalized, x, axes, (Reducing){.epsilon = epsilon});
}
