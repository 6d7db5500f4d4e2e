/* Convolutions and pools. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

typedef enum { PADS_GIVEN, PADS_SAME_UPPER, PADS_SAME_LOWER, PADS_NONE } AutoPad;

typedef struct {
    int count; /* Of spatial axes. */
    AutoPad auto_pad;
    int64_t taps[MAX_SPATIAL];
    int64_t pads_after[MAX_SPATIAL];
    Sliding sliding;
} Geometry;

/* All but the result's extents. A pool has no weights. */
static bool read_geometry(Lowering *node, const Value *weights, Geometry *geometry) {
    int rank = node->inputs[0]->shape.rank;
    if (!expect_rank(node, node->inputs[0], "X", 3, 2 + MAX_SPATIAL) ||
        !(weights ? expect_rank(node, weights, "W", rank, rank) : attribute_require(node, "kernel_shape"))) {
        return false;
    }
    int count = rank - 2;
    *geometry = (Geometry){
        .count = count,
        .auto_pad = attribute_choice(node, "auto_pad", NAMES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")),
        .sliding = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}}};
    int64_t pads[2 * MAX_SPATIAL] = {0};
    attribute_settings(node, "kernel_shape", count, 1, geometry->taps);
    attribute_settings(node, "strides", count, 1, geometry->sliding.strides);
    attribute_settings(node, "dilations", count, 1, geometry->sliding.dilations);
    attribute_settings(node, "pads", 2 * count, 0, pads);
    for (int axis = 0; axis < count; axis++) {
        int64_t taps = weights ? weights->shape.dims[2 + axis] : geometry->taps[axis];
        if (taps < 1 || (geometry->taps[axis] && geometry->taps[axis] != taps)) {
            refuse(node, "its kernel is empty, or 'kernel_shape' is not that of the weights");
        }
        geometry->taps[axis] = taps;
        geometry->sliding.pads[axis] = geometry->auto_pad ? 0 : pads[axis];
        geometry->pads_after[axis] = geometry->auto_pad ? 0 : pads[count + axis];
    }
    return !failed(node);
}

static int64_t window_span(const Geometry *geometry, int axis) {
    return (geometry->taps[axis] - 1) * geometry->sliding.dilations[axis] + 1;
}

static bool pads_to_same(const Geometry *geometry) {
    return geometry->auto_pad == PADS_SAME_UPPER || geometry->auto_pad == PADS_SAME_LOWER;
}

static void share_padding(Geometry *geometry, int axis, int64_t total) {
    int64_t before = geometry->auto_pad == PADS_SAME_UPPER ? total / 2 : total - total / 2;
    geometry->sliding.pads[axis] = before;
    geometry->pads_after[axis] = total - before;
}

static bool slide(Lowering *node, const Value *weights, Geometry *geometry) {
    if (!read_geometry(node, weights, geometry)) {
        return false;
    }
    const Shape *shape = &node->inputs[0]->shape;
    bool ceiling = attribute_integer(node, "ceil_mode", 0) && geometry->auto_pad == PADS_GIVEN;
    Sliding *sliding = &geometry->sliding;
    for (int axis = 0; axis < geometry->count; axis++) {
        int64_t extent = shape->dims[2 + axis];
        int64_t stride = sliding->strides[axis];
        int64_t span = window_span(geometry, axis);
        if (pads_to_same(geometry)) {
            share_padding(geometry, axis,
                          larger((ceil_divide(extent, stride) - 1) * stride + span - extent, 0));
        }
        int64_t room = sliding->pads[axis] + extent + geometry->pads_after[axis] - span;
        int64_t steps = ceiling ? ceil_divide(room, stride) : floor_divide(room, stride);
        steps -=
            ceiling && steps * stride >= sliding->pads[axis] + extent; /* No window starts past the input. */
        if (steps < 0) {
            refuse(node,
                   "its window spans %" PRId64 ", which is more than dimension %d of %s with its padding",
                   span, 2 + axis, shape_text(shape).text);
        }
        sliding->extents[axis] = steps + 1;
    }
    return !failed(node);
}

static Value *add_bias(Lowering *node, Value *x) {
    Value *bias = node->inputs[2];
    if (!bias || !expect_shape(node, bias, "B", SHAPE(x->shape.dims[1]))) {
        return x;
    }
    return build_add(node->graph, x, along_axis(node, bias, 1, x->shape.rank));
}

static int64_t group_count(Lowering *node) {
    return attribute_between(node, "group", 1, 1, LARGEST_SETTING);
}

static Value *lower_convolution(Lowering *node) {
    Geometry geometry;
    if (!slide(node, node->inputs[1], &geometry)) {
        return NULL;
    }
    return add_bias(node, build_convolution(node->graph, node->inputs[0], node->inputs[1], group_count(node),
                                            &geometry.sliding));
}

static Value *lower_transposed_convolution(Lowering *node) {
    Value *x = node->inputs[0];
    Geometry geometry;
    if (!read_geometry(node, node->inputs[1], &geometry)) {
        return NULL;
    }
    Sliding *sliding = &geometry.sliding;
    int64_t extra[MAX_SPATIAL] = {0};
    int64_t asked[MAX_SPATIAL] = {0};
    attribute_settings(node, "output_padding", geometry.count, 0, extra);
    attribute_settings(node, "output_shape", geometry.count, 1, asked);
    for (int axis = 0; axis < geometry.count; axis++) {
        int64_t extent = x->shape.dims[2 + axis];
        int64_t full = (extent - 1) * sliding->strides[axis] + window_span(&geometry, axis) + extra[axis];
        int64_t *result = &sliding->extents[axis];
        *result = full - sliding->pads[axis] - geometry.pads_after[axis];
        if (asked[axis] || pads_to_same(&geometry)) {
            *result = asked[axis] ? asked[axis] : extent * sliding->strides[axis];
            share_padding(&geometry, axis, larger(full - *result, 0));
        }
        if (*result < 1) {
            return refuse(node, "its padding leaves nothing of dimension %d", 2 + axis);
        }
    }
    return add_bias(
        node, build_transposed_convolution(node->graph, x, node->inputs[1], group_count(node), sliding));
}

/* Where each maximum lies in the flattened input, from its tap within the window. */
static Value *maximum_places(Lowering *node, const Geometry *geometry, Value *tap) {
    Graph *graph = node->graph;
    const Shape *shape = &node->inputs[0]->shape;
    const Sliding *sliding = &geometry->sliding;
    int rank = shape->rank;
    bool column_major = attribute_integer(node, "storage_order", 0);
    Value *rest = build_cast(graph, tap, DTYPE_I64);
    Value *places = build_scalar(graph, DTYPE_I64, 0);
    for (int axis = rank - 1; axis >= 0; axis--) {
        Value *place = build_iota(graph, DTYPE_I64, tap->shape.dims[axis], axis, rank);
        int64_t stride = shape_product(shape, axis + 1, rank);
        if (axis >= 2) {
            double taps = (double)geometry->taps[axis - 2];
            Value *offset = build_scale(graph, build_with_scalar(graph, MAP_MODULO, rest, taps),
                                        (double)sliding->dilations[axis - 2]);
            place = build_add(graph, build_scale(graph, place, (double)sliding->strides[axis - 2]), offset);
            place = build_with_scalar(graph, MAP_SUBTRACT, place, (double)sliding->pads[axis - 2]);
            rest = build_with_scalar(graph, MAP_FLOOR_DIVIDE, rest, taps);
            stride = column_major ? shape_product(shape, 2, axis) : stride;
        }
        places = build_add(graph, places, build_scale(graph, place, (double)stride));
    }
    return places;
}

static Value *lower_max_pool(Lowering *node) {
    Geometry geometry;
    if (!slide(node, NULL, &geometry)) {
        return NULL;
    }
    Value *tap = NULL;
    Value *maxima = build_max_pool(node->graph, node->inputs[0], geometry.taps, &geometry.sliding,
                                   output_wanted(node, 1) ? &tap : NULL);
    if (tap && !failed(node)) {
        node->outputs[1] = maximum_places(node, &geometry, tap);
    }
    return maxima;
}

/* How many of a window's taps count towards its average. */
static int64_t counted_taps(const Geometry *geometry, int axis, int64_t window, Interval counted) {
    int64_t start = window * geometry->sliding.strides[axis] - geometry->sliding.pads[axis];
    int64_t dilation = geometry->sliding.dilations[axis];
    int64_t first = larger(ceil_divide(counted.start - start, dilation), 0);
    return larger(smaller(ceil_divide(counted.end - start, dilation), geometry->taps[axis]) - first, 1);
}

static Value *lower_average_pool(Lowering *node) {
    enum { DIVISOR_OVERRIDE = 6 };
    Geometry geometry;
    if (!slide(node, NULL, &geometry)) {
        return NULL;
    }
    bool with_padding = attribute_integer(node, "count_include_pad", 0);
    Value *result = build_sum_pool(node->graph, node->inputs[0], geometry.taps, &geometry.sliding);
    double divisor = pytorch_argument(node->proto, "avg_pool", DIVISOR_OVERRIDE, 0);
    if (divisor != 0) {
        return build_scale(node->graph, result, 1 / divisor);
    }
    double share = 1;
    for (int axis = 0; axis < geometry.count && !failed(node); axis++) {
        int64_t windows = geometry.sliding.extents[axis];
        int64_t taps = geometry.taps[axis];
        Interval counted = {with_padding ? -geometry.sliding.pads[axis] : 0,
                            node->inputs[0]->shape.dims[2 + axis] +
                                (with_padding ? geometry.pads_after[axis] : 0)};
        if (counted_taps(&geometry, axis, 0, counted) == taps &&
            counted_taps(&geometry, axis, windows - 1, counted) == taps) {
            share /= (double)taps;
            continue;
        }
        double *shares = table_allocate(node, windows);
        for (int64_t window = 0; shares && window < windows; window++) {
            shares[window] = 1 / (double)counted_taps(&geometry, axis, window, counted);
        }
        result =
            build_multiply(node->graph, result, table_along_axis(node, shares, windows, 2 + axis, result));
    }
    return build_scale(node->graph, result, share);
}

static double norm_order(Lowering *node) {
    return (double)attribute_between(node, "p", 2, 1, LARGEST_SETTING);
}

static Value *powered_input(Lowering *node) {
    Value *sizes = build_unary(node->graph, MAP_ABSOLUTE, node->inputs[0]);
    return build_with_scalar(node->graph, MAP_POWER, sizes, norm_order(node));
}

static Value *lower_lp_pool(Lowering *node) {
    Geometry geometry;
    if (!slide(node, NULL, &geometry)) {
        return NULL;
    }
    Value *sums = build_sum_pool(node->graph, powered_input(node), geometry.taps, &geometry.sliding);
    return build_with_scalar(node->graph, MAP_POWER, sums, 1 / norm_order(node));
}

static Axes spatial_axes(Lowering *node) {
    expect_rank(node, node->inputs[0], "X", 3, MAX_RANK);
    return axes_between(2, node->inputs[0]->shape.rank);
}

static Value *lower_global_average_pool(Lowering *node) {
    return build_mean(node->graph, node->inputs[0], spatial_axes(node), true);
}

static Value *lower_global_max_pool(Lowering *node) {
    return build_reduce(node->graph, REDUCE_MAX, node->inputs[0], spatial_axes(node), true);
}

static Value *lower_global_lp_pool(Lowering *node) {
    Value *sums = build_reduce(node->graph, REDUCE_SUM, powered_input(node), spatial_axes(node), true);
    return build_with_scalar(node->graph, MAP_POWER, sums, 1 / norm_order(node));
}

#define SLIDING "auto_pad dilations kernel_shape pads strides"

const Operator WINDOW_OPERATORS[] = {
    {"AveragePool", lower_average_pool, 1, "X", SLIDING " ceil_mode count_include_pad", "1-D to 3-D."},
    {"Conv", lower_convolution, 1, "X W B?", SLIDING " group", "1-D to 3-D."},
    {"ConvTranspose", lower_transposed_convolution, 1, "X W B?", SLIDING " group output_padding output_shape",
     "1-D to 3-D."},
    {"GlobalAveragePool", lower_global_average_pool, 1, "X", ""},
    {"GlobalLpPool", lower_global_lp_pool, 2, "X", "p"},
    {"GlobalMaxPool", lower_global_max_pool, 1, "X", ""},
    {"LpPool", lower_lp_pool, 2, "X", SLIDING " ceil_mode p", "1-D to 3-D."},
    {"MaxPool", lower_max_pool, 1, "X", SLIDING " ceil_mode storage_order", "1-D to 3-D."},
    {0},
};
