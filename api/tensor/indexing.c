/* Indexing and assignment, as in NumPy. Slices come first and give a view. Tensors then pick from that. */
#include "api/tensor/trace.h"
#include "core/integer.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t start;
    int64_t count;
    int64_t step;
} Range;

/* What indices say of a shape. */
typedef struct {
    int rank;
    Range ranges[MAX_RANK]; /* By the tensor's axis. */
    Shape shape;            /* Of the view. */
    int sources[MAX_RANK];  /* By the view's axis: the tensor's, or -1 for a new one. */
    int pick_count;
    WeftTensor *picks[MAX_RANK]; /* Each has the row-major places within so many axes of the view. */
    int pick_axes[MAX_RANK];
    int pick_spans[MAX_RANK];
    int place; /* Where the picks' dimensions go among the others. */
} Selection;

WeftTensor *handle_true_places(const char *operation, WeftTensor *mask) {
    WeftTensor *flags = handle_elements(operation, mask) ? handle_copy(&mask->tensor, DTYPE_BOOL) : NULL;
    if (!flags) {
        return NULL;
    }
    const int64_t size = weft_size(flags);
    const uint8_t *truths = flags->tensor.data;
    int64_t count = 0;
    for (int64_t place = 0; place < size; place++) {
        count += truths[place] != 0;
    }
    WeftTensor *places = handle_allocate(DTYPE_I64, &SHAPE(count));
    for (int64_t place = 0, found = 0; places && found < count; place++) {
        ((int64_t *)places->tensor.data)[found] = place;
        found += truths[place] != 0;
    }
    return places;
}

static int64_t slice_bound(int64_t given, int64_t usual, int64_t extent, bool backward) {
    return given == WEFT_NONE ? usual
                              : clamp(given < 0 ? given + extent : given, -backward, extent - backward);
}

static bool settle_range(const WeftIndex *index, int64_t extent, Range *range) {
    if (index->kind == WEFT_INDEX_AT) {
        *range =
            (Range){.start = index->start < 0 ? index->start + extent : index->start, .count = 1, .step = 1};
        return (range->start >= 0 && range->start < extent) ||
               REFUSE_CALL("index: %" PRId64 " is out of range for a dimension of %" PRId64, index->start,
                           extent);
    }
    if (index->step == 0) {
        return REFUSE_CALL("index: a slice's step is 0");
    }
    const int64_t step = index->step == WEFT_NONE ? 1 : clamp(index->step, -MAX_ELEMENTS, MAX_ELEMENTS);
    const bool backward = step < 0;
    const int64_t start = slice_bound(index->start, backward ? extent - 1 : 0, extent, backward);
    const int64_t count = larger(
        0, ceil_divide(slice_bound(index->stop, backward ? -1 : extent, extent, backward) - start, step));
    *range = (Range){.start = count ? start : 0, .count = count, .step = count > 1 ? step : 1};
    return true;
}

static int axes_taken(const WeftIndex *index) {
    if (index->kind == WEFT_INDEX_BY && index->tensor->tensor.dtype == DTYPE_BOOL) {
        return index->tensor->tensor.shape.rank;
    }
    return index->kind != WEFT_INDEX_NEW_AXIS && index->kind != WEFT_INDEX_ELLIPSIS;
}

static bool add_axis(Selection *selection, int64_t extent, int source) {
    if (selection->shape.rank == MAX_RANK) {
        return REFUSE_CALL("index: the result would have more than %d dimensions", MAX_RANK);
    }
    selection->sources[selection->shape.rank] = source;
    selection->shape.dims[selection->shape.rank++] = extent;
    return true;
}

static bool add_range(Selection *selection, const Shape *shape, const WeftIndex *index) {
    const int axis = selection->rank++;
    return settle_range(index, shape->dims[axis], &selection->ranges[axis]) &&
           (index->kind == WEFT_INDEX_AT || add_axis(selection, selection->ranges[axis].count, axis));
}

static bool add_pick(Selection *selection, const Shape *shape, const WeftIndex *index) {
    WeftTensor *by = index->tensor;
    const bool masks = by->tensor.dtype == DTYPE_BOOL;
    const int span = axes_taken(index);
    const int first = selection->shape.rank;
    if (masks &&
        memcmp(by->tensor.shape.dims, shape->dims + selection->rank, span * sizeof *shape->dims) != 0) {
        return REFUSE_CALL("index: a mask of %s does not fit %s from axis %d on",
                           shape_text(&by->tensor.shape).text, shape_text(shape).text, selection->rank);
    }
    bool added = span > 0 || add_axis(selection, 1, -1);
    for (int axis = 0; added && axis < span; axis++) {
        added = add_range(selection, shape, &WEFT_ALL);
    }
    if (!added) {
        return false;
    }
    selection->pick_axes[selection->pick_count] = first;
    selection->pick_spans[selection->pick_count] = selection->shape.rank - first;
    selection->picks[selection->pick_count] = masks ? handle_true_places("index by mask", by) : by;
    return selection->picks[selection->pick_count++] != NULL;
}

/* How many axes an ellipsis stands for, or -1 after a failure. */
static int spare_axes(const Shape *shape, int count, const WeftIndex *indices) {
    int spare = shape->rank;
    int ellipses = 0;
    for (int place = 0; place < count && spare >= 0; place++) {
        if (indices[place].kind == WEFT_INDEX_BY && !indices[place].tensor) {
            return -1;
        }
        spare -= axes_taken(&indices[place]);
        ellipses += indices[place].kind == WEFT_INDEX_ELLIPSIS;
    }
    if (spare < 0 || ellipses > 1) {
        record_refusal("index: there are too many indices or ellipses for %s", shape_text(shape).text);
    }
    return ellipses > 1 ? -1 : spare;
}

static bool select_from(const Shape *shape, int count, const WeftIndex *indices, Selection *selection) {
    const int spare = spare_axes(shape, count, indices);
    bool fine = spare >= 0;
    *selection = (Selection){0};
    for (int place = 0, last_pick = -1; fine && place < count; place++) {
        const WeftIndex *index = &indices[place];
        if (index->kind == WEFT_INDEX_BY || index->kind == WEFT_INDEX_AT) {
            selection->place = last_pick < 0            ? selection->shape.rank
                               : last_pick == place - 1 ? selection->place
                                                        : 0;
            last_pick = place;
        }
        if (index->kind == WEFT_INDEX_ELLIPSIS) {
            for (int axis = 0; fine && axis < spare; axis++) {
                fine = add_range(selection, shape, &WEFT_ALL);
            }
        } else {
            fine = index->kind == WEFT_INDEX_NEW_AXIS ? add_axis(selection, 1, -1)
                   : index->kind == WEFT_INDEX_BY     ? add_pick(selection, shape, index)
                                                      : add_range(selection, shape, index);
        }
    }
    while (fine && selection->rank < shape->rank) {
        fine = add_range(selection, shape, &WEFT_ALL);
    }
    return fine;
}

static Tensor selected_view(const Tensor *tensor, const Selection *selection) {
    int64_t starts[MAX_RANK];
    for (int axis = 0; axis < selection->rank; axis++) {
        starts[axis] = selection->ranges[axis].start;
    }
    Tensor view = {.data = tensor_at(tensor, starts), .dtype = tensor->dtype, .shape = selection->shape};
    for (int axis = 0; axis < view.shape.rank; axis++) {
        const int source = selection->sources[axis];
        view.strides[axis] = source < 0 ? 0 : tensor->strides[source] * selection->ranges[source].step;
    }
    return view;
}

/* The picks as one index into their axes, merged. Looking each up checks it, and counts it from the end. */
static Value *build_merged_picks(Graph *graph, Value *const *picks, const Selection *selection) {
    Value *merged = NULL;
    for (int pick = 0; pick < selection->pick_count; pick++) {
        const int first = selection->pick_axes[pick];
        const Shape span =
            shape_keep(&selection->shape, axes_between(first, first + selection->pick_spans[pick]));
        Value *places =
            build_take(graph, build_iota(graph, DTYPE_I64, shape_count(&span), 0, 1), picks[pick], 0);
        merged = merged ? build_add(graph, build_scale(graph, merged, (double)shape_count(&span)), places)
                        : places;
    }
    return merged;
}

/* The operands are the tensor, then the picks. */
static Value *build_selected(Graph *graph, Value *const *operands, const void *attributes) {
    const Selection *selection = attributes;
    Value *x = operands[0];
    for (int axis = 0; axis < selection->rank; axis++) {
        const Range *range = &selection->ranges[axis];
        x = build_slice(graph, x, axis, range->start, range->count, range->step);
    }
    x = build_arrange(graph, x, selection->shape, selection->sources);
    if (!selection->pick_count || graph_failed(graph)) {
        return x;
    }
    Axes picked = 0;
    for (int pick = 0; pick < selection->pick_count; pick++) {
        picked |= axes_between(selection->pick_axes[pick],
                               selection->pick_axes[pick] + selection->pick_spans[pick]);
    }
    const Shape merged = shape_keep(&x->shape, picked);
    const Axes before = axes_between(0, selection->place);
    const Axes groups[] = {before, picked, ~(before | picked)};
    int order[MAX_RANK];
    Shape shape = {0};
    for (int group = 0, placed = 0; group < COUNT_OF(groups); group++) {
        if (group == 1) {
            shape.dims[shape.rank++] = shape_count(&merged);
        }
        for (int axis = 0; axis < x->shape.rank; axis++) {
            if (groups[group] & axis_bit(axis)) {
                order[placed++] = axis;
            }
            if (groups[group] & axis_bit(axis) && group != 1) {
                shape.dims[shape.rank++] = x->shape.dims[axis];
            }
        }
    }
    Value *places =
        selection->pick_count == 1 ? operands[1] : build_merged_picks(graph, operands + 1, selection);
    return build_take(graph, build_reshape(graph, build_transpose(graph, x, order), shape), places,
                      selection->place);
}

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

/* Without a value it reads. */
static WeftTensor *apply_selection(WeftTensor *x, const Selection *selection, WeftTensor *value) {
    WeftTensor *operands[MAX_RANK + 2] = {x};
    memcpy(operands + 1, selection->picks, (size_t)selection->pick_count * sizeof *operands);
    operands[selection->pick_count + 1] = value;
    Operation operation = {value ? "assign" : "index", value ? build_assigned : build_selected, selection};
    return operation_apply(&operation, selection->pick_count + 1 + (value != NULL), operands);
}

WeftTensor *weft_index(WeftTensor *x, int count, const WeftIndex *indices) {
    WeftScope scope = weft_scope_begin();
    Selection selection;
    WeftTensor *result = NULL;
    if (x && select_from(&x->tensor.shape, count, indices, &selection)) {
        result = selection.pick_count || handle_is_traced(x) || !handle_elements("index", x)
                     ? apply_selection(x, &selection, NULL)
                     : handle_view((Tensor[]){selected_view(&x->tensor, &selection)}, x);
    }
    return weft_scope_return(scope, result);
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
        result = apply_selection(x, &selection, value);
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

/* The value is copied first, since it may overlap the tensor. */
static bool assign(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices) {
    Selection selection;
    if (!value || !handle_elements("assign", x) ||
        !select_from(&x->tensor.shape, count, indices, &selection)) {
        return false;
    }
    Tensor target = selection.pick_count ? x->tensor : selected_view(&x->tensor, &selection);
    WeftTensor *source = NULL;
    if (selection.pick_count) {
        source = weft_assigned(x, value, count, indices);
    } else {
        const Shape shape = trimmed(value->tensor.shape, target.shape.rank);
        source = weft_cast(handle_as(value, target.dtype), (WeftDType)target.dtype);
        source = weft_expand(weft_view(source, shape_to_public(&shape)), shape_to_public(&target.shape));
    }
    if (!handle_elements("assign", source) || !can_be_written(&target)) {
        return false;
    }
    tensor_copy(&target, &source->tensor);
    return true;
}

WeftStatus weft_assign(WeftTensor *x, WeftTensor *value, int count, const WeftIndex *indices) {
    WeftScope scope = weft_scope_begin();
    const bool assigned = assign(x, value, count, indices);
    weft_scope_end(scope);
    return assigned ? WEFT_OK : failed_status();
}
