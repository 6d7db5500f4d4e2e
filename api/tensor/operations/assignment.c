/* Assignment by index, slice and mask. */
#include "api/tensor/operations/indexing.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>

/* Drops the leading dimensions of 1 that a value has beyond `rank`. */
static Shape trimmed(Shape shape, int rank) {
    while (shape.rank > rank && shape.dims[0] == 1) {
        shape = shape_without(&shape, 0);
    }
    return shape;
}

/* The operands are the tensor, the picks and the value. Each element finds the last value that is meant for
 * it. */
static Value *build_assigned(Graph *graph, Value *const *operands, const void *attributes) {
    const Selection *selection = attributes;
    Value *x = operands[0];
    Value *value = operands[selection->pick_count + 1];
    const int64_t size = shape_count(&x->shape);
    Value *numbered[MAX_RANK + 1];
    memcpy(numbered, operands, (size_t)(selection->pick_count + 1) * sizeof *operands);
    numbered[0] = build_reshape(graph, build_iota(graph, DTYPE_I64, size, 0, 1), x->shape);
    Value *places = build_selected(graph, numbered, selection);
    const int64_t count = shape_count(&places->shape);
    value = build_broadcast(graph, build_reshape(graph, value, trimmed(value->shape, places->shape.rank)),
                            places->shape);
    if (count == 0) {
        return x;
    }
    Value *last = build_scatter_along(graph, REDUCE_MAX, build_iota(graph, DTYPE_I64, count, 0, 1),
                                      build_reshape(graph, places, SHAPE(count)), 0, size);
    last = build_reshape(graph, last, x->shape);
    Value *taken = build_take(graph, build_reshape(graph, value, SHAPE(count)),
                              build_with_scalar(graph, MAP_MAXIMUM, last, 0), 0);
    return build_where(graph, build_with_scalar(graph, MAP_GREATER_EQUAL, last, 0), taken, x);
}

/* x[mask] = number, which needs no count of the mask's elements, and so takes a traced one too. */
static bool is_masked_fill(const WeftTensor *x, const WeftTensor *value, int count,
                           const WeftIndex *indices) {
    const WeftTensor *mask = count == 1 && indices[0].kind == WEFT_INDEX_BY ? indices[0].tensor : NULL;
    return mask && mask->tensor.dtype == DTYPE_BOOL && shape_equal(&mask->tensor.shape, &x->tensor.shape) &&
           value->tensor.shape.rank == 0;
}

WeftTensor *weft_assigned(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices) {
    WeftScope scope = weft_scope_begin();
    Selection selection;
    WeftTensor *result = NULL;
    value = x ? handle_as(value, x->tensor.dtype) : NULL;
    if (value && is_masked_fill(x, value, count, indices)) {
        result = weft_where(indices[0].tensor, value, x);
    } else if (value && select_from(&x->tensor.shape, count, indices, &selection)) {
        result = apply_selection("assign", build_assigned, x, &selection, value);
    }
    return weft_scope_return(scope, result);
}

static bool can_be_written(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->strides[axis] == 0 && tensor->shape.dims[axis] > 1) {
            return REFUSE_CALL("assign: the tensor is expanded, so its elements share memory");
        }
    }
    return true;
}

/* A copy, since the value may overlap the tensor that it is assigned to. */
static const Tensor *fitted(WeftTensor *value, DType dtype, const Shape *shape) {
    const Shape own = trimmed(value->tensor.shape, shape->rank);
    WeftTensor *copy = weft_cast(handle_as(value, dtype), (WeftDType)dtype);
    return handle_elements("assign",
                           weft_expand(weft_view(copy, shape_to_public(&own)), shape_to_public(shape)));
}

static bool write_whole(const Tensor *target, WeftTensor *value) {
    const Tensor *source =
        value && can_be_written(target) ? fitted(value, target->dtype, &target->shape) : NULL;
    if (source) {
        tensor_copy(target, source);
    }
    return source != NULL;
}

/* It takes time by the rows, however large the target is. A bad index leaves them all as they were. */
static bool write_rows(const Tensor *target, int axis, const Tensor *picks, WeftTensor *value) {
    const int64_t extent = target->shape.dims[axis];
    Shape shape = target->shape;
    shape.dims[axis] = picks->shape.dims[0];
    const Tensor *source = can_be_written(target) ? fitted(value, target->dtype, &shape) : NULL;
    const WeftTensor *copy = source ? handle_copy(picks, DTYPE_I64) : NULL;
    if (!copy) {
        return false;
    }
    const int64_t *rows = copy->tensor.data;
    for (int64_t index = 0; index < shape.dims[axis]; index++) {
        if (rows[index] < -extent || rows[index] >= extent) {
            return REFUSE_CALL("assign: the index %" PRId64 " is out of range for a dimension of %" PRId64,
                               rows[index], extent);
        }
    }
    for (int64_t index = 0; index < shape.dims[axis]; index++) {
        Tensor row = tensor_select(target, axis, rows[index] < 0 ? rows[index] + extent : rows[index]);
        tensor_copy(&row, (Tensor[]){tensor_select(source, axis, index)});
    }
    return true;
}

static bool assign(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices) {
    Selection selection;
    if (!value || !handle_elements("assign", x) ||
        !select_from(&x->tensor.shape, count, indices, &selection) || !trace_preserve(&x->tensor)) {
        return false;
    }
    const Tensor view = selected_view(&x->tensor, &selection);
    if (!selection.pick_count) {
        return write_whole(&view, value);
    }
    const WeftTensor *picks = selection.picks[0];
    if (picks_rows(&selection) && handle_is_plain(picks) && picks->tensor.shape.rank == 1 &&
        !dtype_is_float(picks->tensor.dtype) && !is_masked_fill(x, value, count, indices)) {
        return write_rows(&view, selection.place, &picks->tensor, value);
    }
    return write_whole(&x->tensor, weft_assigned(x, value, count, indices));
}

WeftStatus weft_assign(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices) {
    WeftScope scope = weft_scope_begin();
    const bool assigned = assign(x, value, count, indices);
    weft_scope_end(scope);
    return assigned ? WEFT_OK : failed_status();
}
