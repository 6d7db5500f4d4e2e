/* The Gather and Scatter families. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"
#include "ops/evaluate.h"

/* The rows that an embedding looked up at its padding index pass no gradient back. */
static Value *hold_padding(Lowering *node, Value *rows, Value *indices, double padding) {
    Graph *graph = node->graph;
    Value *padded = build_with_scalar(graph, MAP_EQUAL, indices, padding);
    padded = unsqueeze(node, padded, axes_between(indices->shape.rank, rows->shape.rank));
    return build_where(graph, padded, build_stop_gradient(graph, rows), rows);
}

static Value *lower_gather(Lowering *node) {
    Value *table = node->inputs[0];
    Value *indices = node->inputs[1];
    int axis = attribute_axis(node, 0, table->shape.rank);
    if (!expect_integers(node, indices, "indices")) {
        return NULL;
    }
    double padding = pytorch_argument(node->proto, "embedding.", 2, -1);
    if (indices->constant && !indices->shape.rank && padding < 0) {
        int64_t index = tensor_integer(indices->constant, 0);
        int64_t extent = table->shape.dims[axis];
        if (index < -extent || index >= extent) {
            return refuse(node, "index %" PRId64 " is outside an axis of %" PRId64, index, extent);
        }
        return pick(node, table, axis, index < 0 ? index + extent : index);
    }
    Value *rows = build_take(node->graph, table, indices, axis);
    return padding < 0 ? rows : hold_padding(node, rows, indices, padding);
}

/* Off the axis, the indices may cover only the start of the data. */
static bool check_elements(Lowering *node, int axis) {
    const Shape *data = &node->inputs[0]->shape;
    const Shape *indices = &node->inputs[1]->shape;
    expect_integers(node, node->inputs[1], "indices");
    expect_rank(node, node->inputs[1], "indices", data->rank, data->rank);
    for (int other = 0; other < data->rank; other++) {
        if (other != axis && indices->dims[other] > data->dims[other]) {
            refuse(node, "the indices, of shape %s, reach past the data, of shape %s",
                   shape_text(indices).text, shape_text(data).text);
        }
    }
    return !failed(node);
}

static Value *lower_gather_elements(Lowering *node) {
    Value *table = node->inputs[0];
    Value *indices = node->inputs[1];
    int axis = attribute_axis(node, 0, table->shape.rank);
    if (!check_elements(node, axis)) {
        return NULL;
    }
    for (int other = 0; other < indices->shape.rank; other++) {
        if (other != axis && indices->shape.dims[other] < table->shape.dims[other]) {
            table = build_slice(node->graph, table, other, 0, indices->shape.dims[other], 1);
        }
    }
    return build_take_along(node->graph, table, indices, axis);
}

/* Row-major places among the data's axes from `first` on, for the coordinates along the indices' last axis.
 * A coordinate out of range gives a place out of range, which the lookup reports. */
static Value *flat_places(Lowering *node, Value *indices, const Shape *data, int first) {
    Graph *graph = node->graph;
    int last = indices->shape.rank - 1;
    int depth = (int)indices->shape.dims[last];
    if (depth == 1) {
        return squeeze(node, indices, axis_bit(last));
    }
    Value *places = build_scalar(graph, DTYPE_I64, 0);
    Value *inside = build_scalar(graph, DTYPE_BOOL, 1);
    for (int axis = 0; axis < depth; axis++) {
        double extent = (double)data->dims[first + axis];
        Value *given = build_cast(graph, pick(node, indices, last, axis), DTYPE_I64);
        Value *fits =
            build_binary(graph, MAP_AND, build_with_scalar(graph, MAP_GREATER_EQUAL, given, -extent),
                         build_with_scalar(graph, MAP_LESS, given, extent));
        inside = build_binary(graph, MAP_AND, inside, fits);
        places = build_add(graph, build_scale(graph, places, extent),
                           build_with_scalar(graph, MAP_MODULO, given, extent));
    }
    return keep_where(node, inside, places, (double)shape_product(data, first, first + depth));
}

/* How many of the data's axes, after `first`, the indices address. 0 after a failure. */
static int coordinate_count(Lowering *node, int first) {
    const Value *indices = node->inputs[1];
    if (!expect_integers(node, indices, "indices") ||
        !expect_rank(node, indices, "indices", first + 1, MAX_RANK)) {
        return 0;
    }
    int64_t depth = indices->shape.dims[indices->shape.rank - 1];
    if (depth < 1 || first + depth > node->inputs[0]->shape.rank) {
        refuse(node, "an index has %" PRId64 " coordinates, and the data has the shape %s", depth,
               shape_text(&node->inputs[0]->shape).text);
        return 0;
    }
    return (int)depth;
}

/* With the axes from `first` up to, and without, `end` merged into one, which is 1 if there are none. */
static Value *merge_axes(Lowering *node, Value *x, int first, int end) {
    Shape shape = x->shape;
    shape.rank = first;
    shape_append(node, &shape, shape_product(&x->shape, first, end));
    for (int axis = end; axis < x->shape.rank; axis++) {
        shape_append(node, &shape, x->shape.dims[axis]);
    }
    return build_reshape(node->graph, x, shape);
}

/* The shape of the slices that the indices address. */
static Shape addressed_shape(Lowering *node, int end) {
    const Shape *data = &node->inputs[0]->shape;
    Shape shape = node->inputs[1]->shape;
    shape.rank--;
    for (int axis = end; axis < data->rank; axis++) {
        shape_append(node, &shape, data->dims[axis]);
    }
    return shape;
}

/* Whether each sample looks up only its own row, as in x[arange(batch), ...]. Such a lookup can be cut by
 * sample without moving the data, and does not depend on the batch size. */
static bool stays_in_its_row(Lowering *node) {
    enum { LARGEST_EXAMINED = 1 << 20 };
    Value *indices = node->inputs[1];
    const Shape *shape = &indices->shape;
    int64_t count = shape_count(shape);
    if (shape->rank < 2 || shape->dims[0] != node->inputs[0]->shape.dims[0] || !value_is_static(indices) ||
        count > LARGEST_EXAMINED) {
        return false;
    }
    const Tensor *known = evaluate_constant(node->graph, indices);
    bool stays = known != NULL;
    for (int64_t index = 0; stays && index < count; index += shape->dims[shape->rank - 1]) {
        stays = tensor_integer(known, index) == index / (count / shape->dims[0]);
    }
    return stays;
}

static Value *lower_gather_nd(Lowering *node) {
    Value *data = node->inputs[0];
    int batch = (int)attribute_between(node, "batch_dims", 0, 0, MAX_RANK - 1);
    int depth = coordinate_count(node, batch);
    if (!depth) {
        return NULL;
    }
    Value *indices = node->inputs[1];
    if (!batch && depth > 1 && stays_in_its_row(node)) {
        batch = 1;
        indices = build_slice(node->graph, indices, indices->shape.rank - 1, 1, --depth, 1);
    }
    Value *places = flat_places(node, indices, &data->shape, batch);
    Value *table = merge_axes(node, data, batch, batch + depth);
    if (!batch || failed(node)) {
        return build_take(node->graph, table, places, 0);
    }
    places = merge_axes(node, places, batch, places->shape.rank);
    places = unsqueeze(node, places, axes_between(batch + 1, table->shape.rank));
    return build_reshape(node->graph, build_take_along(node->graph, table, places, batch),
                         addressed_shape(node, batch + depth));
}

Value *overwrite(Lowering *node, Value *data, Value *indices, Value *updates, int axis) {
    Graph *graph = node->graph;
    if (!updates->shape.dims[axis]) {
        return data;
    }
    Value *order = build_iota(graph, DTYPE_I64, indices->shape.dims[axis], axis, indices->shape.rank);
    Value *winners = build_scatter_along(graph, REDUCE_MAX, build_broadcast(graph, order, indices->shape),
                                         indices, axis, data->shape.dims[axis]);
    Value *written = build_with_scalar(graph, MAP_GREATER_EQUAL, winners, 0);
    return build_where(graph, written,
                       build_take_along(graph, updates, keep_where(node, written, winners, 0), axis), data);
}

static Value *scatter(Lowering *node, Value *data, Value *indices, Value *updates, int axis) {
    static const Reduction REDUCTIONS[] = {REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN};
    Graph *graph = node->graph;
    for (int other = 0; other < data->shape.rank && !failed(node); other++) {
        int64_t covered = updates->shape.dims[other];
        int64_t rest = data->shape.dims[other] - covered;
        if (other != axis && rest) {
            Value *parts[] = {
                scatter(node, build_slice(graph, data, other, 0, covered, 1), indices, updates, axis),
                build_slice(graph, data, other, covered, rest, 1)};
            return build_concat(graph, parts, 2, other);
        }
    }
    int choice = attribute_choice(node, "reduction", NAMES("none", "add", "mul", "max", "min"));
    if (!choice) {
        return overwrite(node, data, indices, updates, axis);
    }
    Reduction reduction = REDUCTIONS[choice - 1];
    Value *combined = build_scatter_along(graph, reduction, updates, indices, axis, data->shape.dims[axis]);
    return build_binary(graph, reduction_map(reduction), data, combined);
}

static Value *lower_scatter_elements(Lowering *node) {
    int axis = attribute_axis(node, 0, node->inputs[0]->shape.rank);
    if (!check_elements(node, axis) ||
        !expect_shape(node, node->inputs[2], "updates", node->inputs[1]->shape)) {
        return NULL;
    }
    return scatter(node, node->inputs[0], node->inputs[1], node->inputs[2], axis);
}

static Value *lower_scatter_nd(Lowering *node) {
    Value *data = node->inputs[0];
    int depth = coordinate_count(node, 0);
    if (!depth || !expect_shape(node, node->inputs[2], "updates", addressed_shape(node, depth))) {
        return NULL;
    }
    int listed = node->inputs[1]->shape.rank - 1;
    Value *table = merge_axes(node, data, 0, depth);
    Value *places = merge_axes(node, flat_places(node, node->inputs[1], &data->shape, 0), 0, listed);
    places = unsqueeze(node, places, axes_between(1, table->shape.rank));
    Value *updates = merge_axes(node, node->inputs[2], 0, listed);
    return build_reshape(node->graph, scatter(node, table, places, updates, 0), data->shape);
}

static Value *lower_one_hot(Lowering *node) {
    Graph *graph = node->graph;
    Value *indices = build_cast(graph, node->inputs[0], DTYPE_I64);
    Value *values = node->inputs[2];
    int64_t depth = input_integer(node, 1, 1);
    int rank = indices->shape.rank + 1;
    int axis = attribute_axis(node, -1, rank);
    indices = unsqueeze(node, indices, axis_bit(axis));
    if (!expect_shape(node, values, "values", SHAPE(2))) {
        return NULL;
    }
    Value *places = build_where(graph, build_with_scalar(graph, MAP_LESS, indices, 0),
                                build_with_scalar(graph, MAP_ADD, indices, (double)depth), indices);
    Value *hot = build_binary(graph, MAP_EQUAL, places, build_iota(graph, DTYPE_I64, depth, axis, rank));
    return build_where(graph, hot, pick(node, values, 0, 1), pick(node, values, 0, 0));
}

const Operator LOOKUP_OPERATORS[] = {
    {"Gather", lower_gather, 1, "data indices", "axis", "Honours an embedding's `padding_idx`."},
    {"GatherElements", lower_gather_elements, 1, "data indices", "axis"},
    {"GatherND", lower_gather_nd, 1, "data indices", "batch_dims"},
    {"OneHot", lower_one_hot, 1, "indices depth! values", "axis"},
    {"Scatter", lower_scatter_elements, 1, "data indices updates", "axis"},
    {"ScatterElements", lower_scatter_elements, 1, "data indices updates", "axis reduction",
     "The last of equal indices wins."},
    {"ScatterND", lower_scatter_nd, 1, "data indices updates", "reduction",
     "The last of equal indices wins."},
    {0},
};
