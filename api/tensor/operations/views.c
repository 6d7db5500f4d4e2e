/* Operations that change a tensor's shape, and leave its elements where they are if they can. */
#include "api/tensor/trace.h"
#include "ops/build.h"

static Value *build_reshaped(Graph *graph, Value *const *operands, const void *shape) {
    return build_reshape(graph, operands[0], *(const Shape *)shape);
}

static bool settle_reshape(const char *operation, const Shape *from, const WeftShape *given, Shape *shape) {
    if (!shape_from_public(operation, given, true, shape)) {
        return false;
    }
    const Shape asked = *shape;
    int free_axis = -1;
    int64_t known = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        known *= shape->dims[axis] < 0 ? 1 : shape->dims[axis];
        free_axis = shape->dims[axis] < 0 ? axis : free_axis;
    }
    if (free_axis >= 0 && known > 0) {
        shape->dims[free_axis] = shape_count(from) / known;
    }
    return (shape_is_valid(shape) && shape_count(shape) == shape_count(from)) ||
           REFUSE_CALL("%s: cannot reshape %s to %s", operation, shape_text(from).text,
                       shape_text(&asked).text);
}

static WeftTensor *reshape(const char *operation, WeftTensor *x, const WeftShape *given, bool may_copy) {
    Shape shape;
    Tensor view;
    if (!x || !settle_reshape(operation, &x->tensor.shape, given, &shape)) {
        return NULL;
    }
    if (handle_is_traced(x)) {
        return APPLY(operation, build_reshaped, &shape, x);
    }
    if (!handle_elements(operation, x)) {
        return NULL;
    }
    if (tensor_reshape(&x->tensor, &shape, &view)) {
        return handle_view(&view, x);
    }
    return may_copy ? APPLY(operation, build_reshaped, &shape, x)
                    : REFUSE_CALL("view: the tensor's strides do not allow the shape %s; use weft_reshape",
                                  shape_text(&shape).text);
}

WeftTensor *weft_reshape(WeftTensor *x, WeftShape shape) {
    return reshape("reshape", x, &shape, true);
}

WeftTensor *weft_view(WeftTensor *x, WeftShape shape) {
    return reshape("view", x, &shape, false);
}

static Value *build_expanded(Graph *graph, Value *const *operands, const void *shape) {
    return build_broadcast(graph, operands[0], *(const Shape *)shape);
}

WeftTensor *weft_expand(WeftTensor *x, WeftShape shape) {
    Shape wide;
    Shape both;
    if (!x || !shape_from_public("expand", &shape, true, &wide)) {
        return NULL;
    }
    const Shape *own = &x->tensor.shape;
    for (int back = 1; back <= own->rank && back <= wide.rank; back++) {
        int64_t *extent = &wide.dims[wide.rank - back];
        *extent = *extent < 0 ? own->dims[own->rank - back] : *extent;
    }
    if (!shape_is_valid(&wide) || !shape_broadcast(own, &wide, &both) || !shape_equal(&both, &wide)) {
        return REFUSE_CALL("expand: cannot broadcast %s to %s", shape_text(own).text, shape_text(&wide).text);
    }
    if (handle_is_traced(x)) {
        return APPLY("expand", build_expanded, &wide, x);
    }
    return handle_elements("expand", x) ? handle_view((Tensor[]){tensor_broadcast(&x->tensor, &wide)}, x)
                                        : NULL;
}

static Value *build_transposed(Graph *graph, Value *const *operands, const void *permutation) {
    return build_transpose(graph, operands[0], permutation);
}

WeftTensor *weft_transpose(WeftTensor *x, WeftShape axes) {
    if (!x || (!handle_is_traced(x) && !handle_elements("transpose", x))) {
        return NULL;
    }
    const int rank = x->tensor.shape.rank;
    int permutation[MAX_RANK];
    Axes seen = 0;
    Tensor view = x->tensor;
    for (int axis = 0; axis < rank && (axes.rank == 0 || axes.rank == rank); axis++) {
        if (!axis_settle("transpose", rank, axes.rank ? axes.dims[axis] : rank - 1 - axis,
                         &permutation[axis])) {
            return NULL;
        }
        seen |= axis_bit(permutation[axis]);
        view.shape.dims[axis] = x->tensor.shape.dims[permutation[axis]];
        view.strides[axis] = x->tensor.strides[permutation[axis]];
    }
    if (seen != axes_between(0, rank)) {
        return REFUSE_CALL("transpose: the axes must name each of %d once", rank);
    }
    return handle_is_traced(x) ? APPLY("transpose", build_transposed, permutation, x) : handle_view(&view, x);
}

static Value *build_stopped(Graph *graph, Value *const *operands, const void *unused) {
    (void)unused;
    return build_stop_gradient(graph, operands[0]);
}

WeftTensor *weft_stop_gradient(WeftTensor *x) {
    if (x && x->format) {
        return sparse_like(x, weft_stop_gradient(x->values));
    }
    if (x && handle_is_traced(x)) {
        return APPLY("stop_gradient", build_stopped, NULL, x);
    }
    return handle_elements("stop_gradient", x) ? handle_view(&x->tensor, x) : NULL;
}

typedef struct {
    int count;
    int axis;
    DType dtype;
} Joining;

static Value *build_joined(Graph *graph, Value *const *operands, const void *attributes) {
    const Joining *joining = attributes;
    Value **parts = ARENA_ARRAY(graph->arena, Value *, joining->count);
    for (int index = 0; index < joining->count; index++) {
        parts[index] = build_cast(graph, operands[index], joining->dtype);
    }
    return build_concat(graph, parts, joining->count, joining->axis);
}

/* False unless all parts have elements, and fit one another. */
static bool joined_shape(const WeftList *parts, int axis, Shape *shape) {
    *shape = parts->items[0]->tensor.shape;
    int64_t extent = 0;
    for (int index = 0; index < parts->count && extent <= MAX_ELEMENTS; index++) {
        const Shape *own = &parts->items[index]->tensor.shape;
        shape->dims[axis] = own->dims[axis];
        if (!handle_is_plain(parts->items[index]) || !shape_equal(shape, own)) {
            return false;
        }
        extent += own->dims[axis];
    }
    shape->dims[axis] = extent;
    return shape_is_valid(shape);
}

static WeftTensor *join_directly(const WeftList *parts, const Joining *joining, const Shape *shape) {
    WeftTensor *result = handle_allocate(joining->dtype, shape);
    int64_t start = 0;
    for (int index = 0; result && index < parts->count; index++) {
        const Tensor *part = &parts->items[index]->tensor;
        const Tensor place =
            tensor_slice(&result->tensor, joining->axis, start, part->shape.dims[joining->axis]);
        tensor_copy(&place, part);
        start += part->shape.dims[joining->axis];
    }
    return result;
}

WeftTensor *weft_concat(const WeftList *parts, int axis) {
    const WeftTensor *first = weft_list_item(parts, 0);
    if (!first || !axis_settle("concat", first->tensor.shape.rank, axis, &axis)) {
        return NULL;
    }
    Joining joining = {
        .count = parts->count, .axis = axis, .dtype = promote_types(parts->items, parts->count)};
    Shape shape;
    if (joined_shape(parts, axis, &shape)) {
        return join_directly(parts, &joining, &shape);
    }
    return operation_apply(&(Operation){"concat", build_joined, &joining}, parts->count, parts->items);
}
