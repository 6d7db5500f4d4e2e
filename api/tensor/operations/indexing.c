#include "api/tensor/operations/indexing.h"

#include "core/integer.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>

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

bool select_from(const Shape *shape, int count, const WeftIndex *indices, Selection *selection) {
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

Tensor selected_view(const Tensor *tensor, const Selection *selection) {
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

Value *build_selected(Graph *graph, Value *const *operands, const void *attributes) {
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

WeftTensor *apply_selection(const char *name, Builder *build, WeftTensor *x, const Selection *selection,
                            WeftTensor *value) {
    WeftTensor *operands[MAX_RANK + 2] = {x};
    memcpy(operands + 1, selection->picks, (size_t)selection->pick_count * sizeof *operands);
    operands[selection->pick_count + 1] = value;
    Operation operation = {name, build, selection};
    return operation_apply(&operation, selection->pick_count + 1 + (value != NULL), operands);
}

bool picks_rows(const Selection *selection) {
    return selection->pick_count == 1 && selection->pick_spans[0] == 1 &&
           selection->place == selection->pick_axes[0];
}

static WeftTensor *selected(WeftTensor *x, const Selection *selection) {
    if (handle_is_traced(x) || !handle_elements("index", x) ||
        (selection->pick_count && (!picks_rows(selection) || handle_is_traced(selection->picks[0])))) {
        return apply_selection("index", build_selected, x, selection, NULL);
    }
    WeftTensor *view = handle_view((Tensor[]){selected_view(&x->tensor, selection)}, x);
    return selection->pick_count ? weft_take(view, selection->picks[0], selection->place) : view;
}

WeftTensor *weft_index(WeftTensor *x, int count, const WeftIndex *indices) {
    WeftScope scope = weft_scope_begin();
    Selection selection;
    WeftTensor *result = NULL;
    if (x && select_from(&x->tensor.shape, count, indices, &selection)) {
        result = selected(x, &selection);
    }
    return weft_scope_return(scope, result);
}
