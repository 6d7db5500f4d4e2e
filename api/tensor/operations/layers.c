/* Products, lookups, and the other operations that networks are made of. */
#include "api/tensor/trace.h"
#include "core/integer.h"
#include "ops/build.h"
#include "ops/kernels/gemm.h"
#include "ops/kernels/lookup.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_PROMOTED = 4, FIRST_SPATIAL = 2 };

static WeftTensor *apply_promoted(const Operation *operation, int count, WeftTensor *const *given) {
    for (int index = 0; index < count; index++) {
        if (!given[index]) {
            return NULL;
        }
    }
    WeftScope scope = weft_scope_begin();
    WeftTensor *operands[MOST_PROMOTED];
    for (int index = 0; index < count; index++) {
        operands[index] = handle_as(given[index], promote_types(given, count));
    }
    return weft_scope_return(scope, operation_apply(operation, count, operands));
}

static Value *build_product(Graph *graph, Value *const *operands, const void *equation) {
    return equation ? build_contract(graph, operands[0], operands[1], equation)
                    : build_matmul(graph, operands[0], operands[1]);
}

static bool is_plain_matrix(const WeftTensor *x) {
    return handle_is_plain(x) && x->tensor.dtype == DTYPE_F32 && x->tensor.shape.rank == 2;
}

static Matrix matrix_of(const WeftTensor *x) {
    return (Matrix){x->tensor.data, x->tensor.strides[0], x->tensor.strides[1]};
}

/* The commonest product needs no graph to find its kernel. */
static WeftTensor *multiply_directly(const WeftTensor *x, const WeftTensor *y, const Shape *shape) {
    WeftTensor *result = handle_allocate(DTYPE_F32, shape);
    WeftScope scope = weft_scope_begin();
    const WeftTensor *scratch = result ? handle_allocate(DTYPE_U8, &SHAPE(GEMM_SCRATCH_BYTES)) : NULL;
    if (scratch) {
        gemm_run(&(Gemm){.rows = shape->dims[0],
                         .columns = shape->dims[1],
                         .depth = x->tensor.shape.dims[1],
                         .left = matrix_of(x),
                         .right = matrix_of(y),
                         .result = matrix_of(result)},
                 scratch->tensor.data);
    }
    weft_scope_end(scope);
    return scratch ? result : NULL;
}

WeftTensor *weft_matmul(WeftTensor *x, WeftTensor *y) {
    if (is_plain_matrix(x) && is_plain_matrix(y) && x->tensor.shape.dims[1] == y->tensor.shape.dims[0]) {
        const Shape shape = SHAPE(x->tensor.shape.dims[0], y->tensor.shape.dims[1]);
        if (shape_is_valid(&shape)) {
            return multiply_directly(x, y, &shape);
        }
    }
    if (x && y && (x->format || y->format)) {
        WeftScope scope = weft_scope_begin();
        return weft_scope_return(scope, sparse_product(x, y));
    }
    return apply_promoted(&(Operation){"matmul", build_product, NULL}, 2, (WeftTensor *[]){x, y});
}

WeftTensor *weft_einsum(const char *equation, WeftTensor *x, WeftTensor *y) {
    return apply_promoted(&(Operation){"einsum", build_product, equation ? equation : ""}, 2,
                          (WeftTensor *[]){x, y});
}

static Value *build_lookup(Graph *graph, Value *const *operands, const void *axis) {
    return build_take(graph, operands[0], operands[1], *(const int *)axis);
}

static WeftTensor *take_directly(const Tensor *table, const Tensor *indices, int axis) {
    const int64_t extent = table->shape.dims[axis];
    Lookup lookup = {.table = {.data = table->data, .dtype = table->dtype},
                     .indices = {.data = indices->data, .dtype = indices->dtype},
                     .row_stride = table->strides[axis],
                     .rows = {0, extent},
                     .extent = extent,
                     .wraps = true};
    Shape shape = {.rank = table->shape.rank - 1 + indices->shape.rank};
    for (int made = 0; made < shape.rank; made++) {
        const bool indexed = made >= axis && made < axis + indices->shape.rank;
        const Tensor *source = indexed ? indices : table;
        const int own = indexed ? made - axis : made < axis ? made : made + 1 - indices->shape.rank;
        shape.dims[made] = source->shape.dims[own];
        (indexed ? lookup.indices.strides : lookup.table.strides)[made] = source->strides[own];
    }
    WeftTensor *result = shape_is_valid(&shape)
                             ? handle_allocate(table->dtype, &shape)
                             : REFUSE_CALL("take: the result would have more than 2^44 elements");
    if (!result) {
        return NULL;
    }
    int64_t bad = 0;
    lookup.dense = result->tensor;
    lookup.table.shape = lookup.indices.shape = shape;
    return lookup_gather(&lookup, &bad)
               ? result
               : REFUSE_CALL("take: the index %" PRId64 " is out of range for a dimension of %" PRId64, bad,
                             extent);
}

WeftTensor *weft_take(WeftTensor *table, WeftTensor *indices, int axis) {
    if (!table || !axis_settle("take", table->tensor.shape.rank, axis, &axis)) {
        return NULL;
    }
    if (handle_is_plain(table) && handle_is_plain(indices) && !dtype_is_float(indices->tensor.dtype) &&
        indices->tensor.dtype != DTYPE_BOOL &&
        table->tensor.shape.rank + indices->tensor.shape.rank <= MAX_RANK) {
        return take_directly(&table->tensor, &indices->tensor, axis);
    }
    return APPLY("take", build_lookup, &axis, table, indices);
}

static Value *build_label_losses(Graph *graph, Value *const *operands, const void *attributes) {
    const int axis = *(const int *)attributes;
    const Shape *logits = &operands[0]->shape;
    const Shape needed = shape_without(logits, axis);
    if (!shape_equal(&needed, &operands[1]->shape)) {
        return graph_refuse(graph, "the labels have the shape %s, not %s",
                            shape_text(&operands[1]->shape).text, shape_text(&needed).text);
    }
    Value *labels = build_reshape(graph, operands[1], shape_keep(logits, ~axis_bit(axis)));
    return build_reshape(graph, build_cross_entropy(graph, operands[0], labels, axis), needed);
}

WeftTensor *weft_cross_entropy(WeftTensor *logits, WeftTensor *labels, int axis) {
    return logits && axis_settle("cross_entropy", logits->tensor.shape.rank, axis, &axis)
               ? APPLY("cross_entropy", build_label_losses, &axis, logits, labels)
               : NULL;
}

static Value *build_attended(Graph *graph, Value *const *operands, const void *has_bias) {
    const Shape *query = &operands[0]->shape;
    const double depth = (double)(query->rank ? larger(query->dims[query->rank - 1], 1) : 1);
    return build_attention(graph, &(Attention){.query = operands[0],
                                               .key = operands[1],
                                               .value = operands[2],
                                               .bias = *(const bool *)has_bias ? operands[3] : NULL,
                                               .scale = 1 / sqrt(depth)});
}

WeftTensor *weft_attention(WeftTensor *query, WeftTensor *key, WeftTensor *value, WeftTensor *bias) {
    const bool has_bias = !bias || !bias->weak || weft_item(bias) != 0;
    return apply_promoted(&(Operation){"attention", build_attended, &has_bias}, 3 + has_bias,
                          (WeftTensor *[]){query, key, value, bias});
}

typedef struct {
    WeftWindow window;
    Shape taps;
    bool pools;
} Windowing;

static bool settle_window(Graph *graph, const Shape *x, const Windowing *windowing, Sliding *sliding) {
    const WeftWindow *window = &windowing->window;
    const int spatial = windowing->taps.rank;
    bool fits = spatial >= 1 && spatial <= MAX_SPATIAL && x->rank == FIRST_SPATIAL + spatial;
    for (int axis = 0; fits && axis < spatial; axis++) {
        const int64_t taps = windowing->taps.dims[axis];
        const int64_t stride = window->strides[axis] ? window->strides[axis] : windowing->pools ? taps : 1;
        const int64_t dilation = window->dilations[axis] ? window->dilations[axis] : 1;
        const int64_t pad = window->padding[axis];
        fits = smaller(smaller(taps, stride), dilation) > 0 && pad >= 0 &&
               larger(larger(taps, stride), larger(dilation, pad)) <= INT32_MAX;
        const int64_t room = fits ? x->dims[FIRST_SPATIAL + axis] + 2 * pad - dilation * (taps - 1) - 1 : -1;
        fits = room >= 0;
        sliding->strides[axis] = stride;
        sliding->dilations[axis] = dilation;
        sliding->pads[axis] = pad;
        sliding->extents[axis] = fits ? room / stride + 1 : 0;
    }
    if (!fits) {
        graph_refuse(graph, "a window of %s with these strides, padding and dilations does not fit %s",
                     shape_text(&windowing->taps).text, shape_text(x).text);
    }
    return fits;
}

static Value *build_windowed(Graph *graph, Value *const *operands, const void *attributes) {
    const Windowing *windowing = attributes;
    const int64_t groups = windowing->window.groups;
    Sliding sliding = {0};
    if (!settle_window(graph, &operands[0]->shape, windowing, &sliding)) {
        return graph->poison;
    }
    return windowing->pools
               ? build_max_pool(graph, operands[0], windowing->taps.dims, &sliding, NULL)
               : build_convolution(graph, operands[0], operands[1], groups ? groups : 1, &sliding);
}

WeftTensor *weft_convolution(WeftTensor *x, WeftTensor *weights, WeftWindow window) {
    Windowing windowing = {.window = window};
    for (int axis = FIRST_SPATIAL; weights && axis < weights->tensor.shape.rank; axis++) {
        windowing.taps.dims[windowing.taps.rank++] = weights->tensor.shape.dims[axis];
    }
    return apply_promoted(&(Operation){"convolution", build_windowed, &windowing}, 2,
                          (WeftTensor *[]){x, weights});
}

WeftTensor *weft_max_pool(WeftTensor *x, WeftShape taps, WeftWindow window) {
    Windowing windowing = {.window = window, .pools = true};
    return x && shape_from_public("max_pool", &taps, false, &windowing.taps)
               ? APPLY("max_pool", build_windowed, &windowing, x)
               : NULL;
}

static Value *build_dropped(Graph *graph, Value *const *operands, const void *attributes) {
    const double probability = *(const double *)attributes;
    Value *x = operands[0];
    Value *numbers = build_random(graph, RANDOM_UNIFORM, x->shape, graph->stamp.origin->name);
    return build_where(graph, build_with_scalar(graph, MAP_GREATER_EQUAL, numbers, probability),
                       build_scale(graph, x, 1 / (1 - probability)), build_scalar(graph, x->dtype, 0));
}

WeftTensor *weft_dropout(WeftTensor *x, double probability) {
    Trace *trace = trace_current();
    if (x && !(probability >= 0 && probability < 1 && dtype_is_float(x->tensor.dtype))) {
        return REFUSE_CALL("dropout: it takes a floating tensor, and a probability from 0 up to 1");
    }
    if (!x || !trace || !trace->training || probability == 0) {
        return x;
    }
    return APPLY("dropout", build_dropped, &probability,
                 trace_tensor(trace, "dropout", trace_value(trace, x)));
}
