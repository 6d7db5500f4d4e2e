/* Operators that put back what windows took from an image. */
#include "formats/onnx/operators/lowering.h"

enum { FIRST_SPATIAL = 2 };

typedef struct {
    int count; /* Of spatial axes. */
    int64_t strides[MAX_SPATIAL];
    int64_t dilations[MAX_SPATIAL];
    int64_t pads[2 * MAX_SPATIAL];
} Steps;

static Steps read_steps(Lowering *node, int count) {
    Steps steps = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}};
    if (count < 1 || count > MAX_SPATIAL) {
        refuse(node, "it takes 1 to %d spatial axes", MAX_SPATIAL);
        return steps;
    }
    steps.count = count;
    attribute_settings(node, "strides", count, 1, steps.strides);
    attribute_settings(node, "dilations", count, 1, steps.dilations);
    attribute_settings(node, "pads", 2 * count, 0, steps.pads);
    return steps;
}

/* Where each tap of each window lies in the flattened space of `padded`, as [taps..., windows...]. */
static Value *tap_places(Lowering *node, const Steps *steps, const Shape *block, const Shape *padded) {
    Graph *graph = node->graph;
    int rank = 2 * steps->count;
    Value *places = build_scalar(graph, DTYPE_I64, 0);
    for (int axis = 0; axis < steps->count; axis++) {
        int64_t extent = padded->dims[FIRST_SPATIAL + axis];
        int64_t room =
            extent - extent_product(block->dims[axis], steps->dilations[axis]) + steps->dilations[axis] - 1;
        if (room < 0 || block->dims[axis] > extent) {
            return refuse(node, "a block of %s does not fit the image", shape_text(block).text);
        }
        Value *taps = build_iota(graph, DTYPE_I64, block->dims[axis], axis, rank);
        Value *windows =
            build_iota(graph, DTYPE_I64, room / steps->strides[axis] + 1, steps->count + axis, rank);
        Value *place = build_add(graph, build_scale(graph, taps, (double)steps->dilations[axis]),
                                 build_scale(graph, windows, (double)steps->strides[axis]));
        places = build_add(graph, build_scale(graph, places, (double)extent), place);
    }
    return places;
}

static Value *lower_columns_to_image(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Shape image = input_as_shape(node, 1);
    Shape block = input_as_shape(node, 2);
    Steps steps = read_steps(node, image.rank);
    if (!expect_rank(node, x, "input", 3, 3) || block.rank != image.rank || !shape_count(&block)) {
        return refuse(node, "'block_shape' must have a positive number for each of 'image_shape'");
    }
    Shape padded = SHAPE(x->shape.dims[0], x->shape.dims[1] / shape_count(&block));
    for (int axis = 0; axis < steps.count; axis++) {
        shape_append(node, &padded, steps.pads[axis] + image.dims[axis] + steps.pads[steps.count + axis]);
    }
    Value *places = tap_places(node, &steps, &block, &padded);
    int64_t count = shape_count(&places->shape);
    if (!expect_shape(
            node, x, "input",
            SHAPE(padded.dims[0], padded.dims[1] * shape_count(&block), count / shape_count(&block)))) {
        return NULL;
    }
    x = build_scatter_along(graph, REDUCE_SUM,
                            build_reshape(graph, x, SHAPE(padded.dims[0], padded.dims[1], count)),
                            build_reshape(graph, places, SHAPE(1, 1, count)), FIRST_SPATIAL,
                            shape_product(&padded, FIRST_SPATIAL, padded.rank));
    x = build_reshape(graph, x, padded);
    for (int axis = 0; axis < steps.count; axis++) {
        x = build_slice(graph, x, FIRST_SPATIAL + axis, steps.pads[axis], image.dims[axis], 1);
    }
    return x;
}

/* The indices count within the shape that the windows imply. A larger `output_shape` only pads the result. */
static Value *lower_max_unpool(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Steps steps = read_steps(node, x->shape.rank - FIRST_SPATIAL);
    int64_t taps[MAX_SPATIAL] = {0};
    attribute_require(node, "kernel_shape");
    attribute_settings(node, "kernel_shape", steps.count, 1, taps);
    Shape shape = x->shape;
    for (int axis = 0; axis < steps.count; axis++) {
        int64_t *extent = &shape.dims[FIRST_SPATIAL + axis];
        *extent = (*extent - 1) * steps.strides[axis] + taps[axis] - steps.pads[axis] -
                  steps.pads[steps.count + axis];
    }
    Shape asked = node->inputs[2] ? input_as_shape(node, 2) : shape;
    if (!expect_shape(node, node->inputs[1], "I", x->shape) || !shape_is_valid(&shape) ||
        asked.rank != shape.rank) {
        return refuse(node, "it cannot give the shape %s", shape_text(&asked).text);
    }
    Shape flat = SHAPE(shape_count(&x->shape));
    x = overwrite(node, build_fill(graph, x->dtype, SHAPE(shape_count(&shape)), 0),
                  build_reshape(graph, node->inputs[1], flat), build_reshape(graph, x, flat), 0);
    x = build_reshape(graph, x, shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        x = asked.dims[axis] == shape.dims[axis] ? x : build_embed(graph, x, axis, 0, asked.dims[axis], 1);
    }
    return x;
}

const Operator SPREADING_OPERATORS[] = {
    {"Col2Im", lower_columns_to_image, 1, "input image_shape! block_shape!", "dilations pads strides",
     "1-D to 3-D."},
    {"MaxUnpool", lower_max_unpool, 1, "X I output_shape!?", "kernel_shape pads strides", "1-D to 3-D."},
    {0},
};
