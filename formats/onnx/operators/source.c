/* Operators that make a tensor from constants and shapes. Large results are computed when the graph runs. */
#include "formats/onnx/operators/lowering.h"

#include <math.h>
#include <string.h>

static Value *lower_constant(Lowering *node) {
    if (node->proto->n_attribute != 1) {
        return refuse(node, "it takes exactly one attribute");
    }
    const Onnx__Attribute *attribute = node->proto->attribute[0];
    Value *value = attribute_value(node, attribute);
    return strstr(attribute->name, "float") ? build_cast(node->graph, value, DTYPE_F32) : value;
}

static Value *lower_constant_of_shape(Lowering *node) {
    Graph *graph = node->graph;
    const Onnx__Attribute *attribute = proto_attribute(node->proto, "value");
    Value *element = attribute ? attribute_value(node, attribute) : build_scalar(graph, DTYPE_F32, 0);
    return build_broadcast(graph, build_reshape(graph, element, SCALAR_SHAPE), input_as_shape(node, 0));
}

static int shape_bound(Lowering *node, const char *name, int otherwise) {
    int rank = node->inputs[0]->shape.rank;
    int64_t bound = attribute_integer(node, name, otherwise);
    return (int)clamp(bound < 0 ? bound + rank : bound, 0, rank);
}

static Value *lower_shape(Lowering *node) {
    const Shape *shape = &node->inputs[0]->shape;
    int start = shape_bound(node, "start", 0);
    int end = shape_bound(node, "end", shape->rank);
    return build_integers(node->graph, shape->dims + start, larger(end - start, 0));
}

static Value *lower_size(Lowering *node) {
    return build_scalar(node->graph, DTYPE_I64, (double)shape_count(&node->inputs[0]->shape));
}

static Value *lower_range(Lowering *node) {
    Graph *graph = node->graph;
    double start = input_real(node, 0, 0);
    double step = input_real(node, 2, 1);
    double count = ceil((input_real(node, 1, 0) - start) / step);
    if (step == 0 || !(count <= (double)MAX_ELEMENTS)) {
        return refuse(node, "a step of %g gives too many elements", step);
    }
    DType dtype = dtype_is_float(node->inputs[2]->dtype) ? node->inputs[2]->dtype : node->inputs[0]->dtype;
    Value *steps = build_scale(graph, build_iota(graph, dtype, (int64_t)fmax(count, 0), 0, 1), step);
    return start == 0 ? steps : build_with_scalar(graph, MAP_ADD, steps, start);
}

static Value *lower_eye_like(Lowering *node) {
    Graph *graph = node->graph;
    const Value *like = node->inputs[0];
    expect_rank(node, like, "input", 2, 2);
    Value *rows = build_iota(graph, DTYPE_I64, like->shape.dims[0], 0, 2);
    Value *columns = build_iota(graph, DTYPE_I64, like->shape.dims[1], 1, 2);
    Value *diagonal = build_with_scalar(graph, MAP_ADD, rows, (double)attribute_integer(node, "k", 0));
    return build_cast(graph, build_binary(graph, MAP_EQUAL, diagonal, columns),
                      attribute_dtype(node, "dtype", like->dtype));
}

static Value *lower_non_zero(Lowering *node) {
    const Tensor *x = input_constant(node, 0);
    if (!x || !expect_rank(node, node->inputs[0], "X", 1, MAX_RANK)) {
        return NULL;
    }
    LIST(int64_t) places = {0};
    int64_t count = shape_count(&x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t inner = shape_product(&x->shape, axis + 1, x->shape.rank);
        for (int64_t index = 0; index < count; index++) {
            if (tensor_real(x, index) != 0) {
                LIST_PUSH(node->scratch, &places, index / inner % x->shape.dims[axis]);
            }
        }
    }
    Shape shape = SHAPE(x->shape.rank, places.count / x->shape.rank);
    return places.count
               ? build_reshape(node->graph, build_integers(node->graph, places.items, places.count), shape)
               : build_fill(node->graph, DTYPE_I64, shape, 0);
}

const Operator SOURCE_OPERATORS[] = {
    {"Constant", lower_constant, 1, "", "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", lower_constant_of_shape, 1, "shape!", "value"},
    {"EyeLike", lower_eye_like, 1, "input^", "dtype k"},
    {"NonZero", lower_non_zero, 1, "X!", ""},
    {"Range", lower_range, 1, "start! limit! delta!", ""},
    {"Shape", lower_shape, 1, "data^", "start end"},
    {"Size", lower_size, 1, "data^", ""},
    {0},
};
