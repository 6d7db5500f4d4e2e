/* Operators that rearrange or repeat all of a tensor's elements. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

static Value *lower_reshape(Lowering *node) {
    Value *x = node->inputs[0];
    Integers asked = input_integers(node, 1);
    bool literal_zero = attribute_integer(node, "allowzero", 0);
    Shape written = {0};
    for (int axis = 0; axis < asked.count && !failed(node); axis++) {
        shape_append(node, &written, asked.items[axis]);
    }
    Shape shape = written;
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && !literal_zero) {
            shape.dims[axis] = axis < x->shape.rank ? x->shape.dims[axis] : -1;
        } else if (shape.dims[axis] == -1 && inferred < 0) {
            shape.dims[axis] = 1;
            inferred = axis;
        }
    }
    int64_t count = shape_count(&x->shape);
    if (inferred >= 0 && shape_is_valid(&shape) && shape_count(&shape)) {
        shape.dims[inferred] = count / shape_count(&shape);
    }
    if (!shape_is_valid(&shape) || shape_count(&shape) != count) {
        return refuse(node, "the %" PRId64 " elements of %s cannot take the shape %s", count,
                      shape_text(&x->shape).text, shape_text(&written).text);
    }
    return build_reshape(node->graph, x, shape);
}

static Value *lower_flatten(Lowering *node) {
    Value *x = node->inputs[0];
    int rank = x->shape.rank;
    int axis = (int)attribute_between(node, "axis", 1, -rank, rank);
    axis += axis < 0 ? rank : 0;
    return build_reshape(node->graph, x,
                         SHAPE(shape_product(&x->shape, 0, axis), shape_product(&x->shape, axis, rank)));
}

static Value *lower_squeeze(Lowering *node) {
    Value *x = node->inputs[0];
    Axes axes = checked_axes(node, input_integers(node, 1), x->shape.rank);
    for (int axis = 0; !node->inputs[1] && axis < x->shape.rank; axis++) {
        axes |= x->shape.dims[axis] == 1 ? axis_bit(axis) : 0;
    }
    return squeeze(node, x, axes);
}

static Value *lower_unsqueeze(Lowering *node) {
    Value *x = node->inputs[0];
    Integers axes = input_integers(node, 1);
    if (x->shape.rank + axes.count > MAX_RANK) {
        return refuse(node, "it needs a tensor of more than %d dimensions", MAX_RANK);
    }
    return unsqueeze(node, x, checked_axes(node, axes, x->shape.rank + axes.count));
}

static Value *lower_transpose(Lowering *node) {
    Value *x = node->inputs[0];
    int rank = x->shape.rank;
    Integers given = attribute_integers(node, "perm");
    if (given.count && checked_axes(node, given, rank) != axes_between(0, rank)) {
        return refuse(node, "'perm' must name each of the %d axes once", rank);
    }
    int permutation[MAX_RANK] = {0};
    for (int axis = 0; axis < rank && !failed(node); axis++) {
        permutation[axis] = given.count ? checked_axis(node, given.items[axis], rank) : rank - 1 - axis;
    }
    return build_transpose(node->graph, x, permutation);
}

static Value *lower_expand(Lowering *node) {
    Value *x = node->inputs[0];
    Shape asked = input_as_shape(node, 1);
    Shape shape;
    if (!shape_broadcast(&x->shape, &asked, &shape)) {
        return refuse(node, "%s does not broadcast against %s", shape_text(&x->shape).text,
                      shape_text(&asked).text);
    }
    return build_broadcast(node->graph, x, shape);
}

static Value *tile_axis(Lowering *node, Value *x, int axis, int64_t repeats) {
    Shape tiled = x->shape;
    tiled.dims[axis] = extent_product(repeats, x->shape.dims[axis]);
    if (x->shape.dims[axis] == 1) {
        return build_broadcast(node->graph, x, tiled);
    }
    Value *raised = unsqueeze(node, x, axis_bit(axis));
    Shape repeated = raised->shape;
    repeated.dims[axis] = repeats;
    return build_reshape(node->graph, build_broadcast(node->graph, raised, repeated), tiled);
}

static Value *lower_tile(Lowering *node) {
    Value *x = node->inputs[0];
    Shape repeats = input_as_shape(node, 1);
    if (repeats.rank != x->shape.rank) {
        return refuse(node, "'repeats' must have a number for each of the %d axes", x->shape.rank);
    }
    for (int axis = 0; axis < repeats.rank; axis++) {
        x = repeats.dims[axis] == 1 ? x : tile_axis(node, x, axis, repeats.dims[axis]);
    }
    return x;
}

static int64_t block_size(Lowering *node) {
    enum { LARGEST_BLOCK = 1 << 16 }; /* Its square times any extent fits 64 bits, or is refused. */
    expect_rank(node, node->inputs[0], "input", 4, 4);
    attribute_require(node, "blocksize");
    return attribute_between(node, "blocksize", 1, 1, LARGEST_BLOCK);
}

static Value *shuffle(Lowering *node, Shape split, const int *permutation, Shape merged) {
    Graph *graph = node->graph;
    return build_reshape(
        graph, build_transpose(graph, build_reshape(graph, node->inputs[0], split), permutation), merged);
}

static Value *lower_depth_to_space(Lowering *node) {
    const int64_t *dims = node->inputs[0]->shape.dims;
    int64_t block = block_size(node);
    int64_t depth = dims[1] / (block * block);
    Shape merged = SHAPE(dims[0], depth, dims[2] * block, dims[3] * block);
    if (attribute_choice(node, "mode", NAMES("DCR", "CRD"))) {
        return shuffle(node, SHAPE(dims[0], depth, block, block, dims[2], dims[3]), (int[]){0, 1, 4, 2, 5, 3},
                       merged);
    }
    return shuffle(node, SHAPE(dims[0], block, block, depth, dims[2], dims[3]), (int[]){0, 3, 4, 1, 5, 2},
                   merged);
}

static Value *lower_space_to_depth(Lowering *node) {
    const int64_t *dims = node->inputs[0]->shape.dims;
    int64_t block = block_size(node);
    int64_t height = dims[2] / block;
    int64_t width = dims[3] / block;
    bool by_channel = pytorch_is_call(node->proto, "pixel_unshuffle"); /* It has another order than ONNX. */
    return shuffle(node, SHAPE(dims[0], dims[1], height, block, width, block),
                   by_channel ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4},
                   SHAPE(dims[0], extent_product(dims[1], block * block), height, width));
}

const Operator SHAPE_OPERATORS[] = {
    {"DepthToSpace", lower_depth_to_space, 1, "input", "blocksize mode"},
    {"Expand", lower_expand, 1, "input shape!", ""},
    {"Flatten", lower_flatten, 1, "input", "axis"},
    {"Reshape", lower_reshape, 1, "data shape!", "allowzero"},
    {"SpaceToDepth", lower_space_to_depth, 1, "input", "blocksize"},
    {"Squeeze", lower_squeeze, 1, "data axes!?", ""},
    {"Tile", lower_tile, 6, "input repeats!", ""},
    {"Transpose", lower_transpose, 1, "data", "perm"},
    {"Unsqueeze", lower_unsqueeze, 1, "data axes!", ""},
    {0},
};
