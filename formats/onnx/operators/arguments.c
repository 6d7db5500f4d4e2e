/* Reading a node's attributes and constant inputs. */
#include "formats/onnx/operators/lowering.h"
#include "ops/evaluate.h"

#include <string.h>

static const Onnx__Attribute *typed_attribute(Lowering *node, const char *name, AttributeType type,
                                              const char *description) {
    const Onnx__Attribute *attribute = proto_attribute(node->proto, name);
    if (attribute && attribute->type != (int32_t)type) {
        refuse(node, "its attribute '%s' must be %s", name, description);
        return NULL;
    }
    return attribute;
}

static bool has_type(const Onnx__Attribute *attribute, AttributeType type) {
    return attribute && attribute->type == (int32_t)type;
}

bool attribute_require(Lowering *node, const char *name) {
    if (!proto_attribute(node->proto, name)) {
        refuse(node, "its attribute '%s' is missing", name);
    }
    return !failed(node);
}

int64_t attribute_integer(Lowering *node, const char *name, int64_t otherwise) {
    const Onnx__Attribute *attribute = typed_attribute(node, name, ATTRIBUTE_INTEGER, "an integer");
    return attribute ? attribute->i : otherwise;
}

int64_t attribute_between(Lowering *node, const char *name, int64_t otherwise, int64_t low, int64_t high) {
    int64_t integer = attribute_integer(node, name, otherwise);
    if (integer < low || integer > high) {
        refuse(node, "its attribute '%s' is %" PRId64 ", and must be from %" PRId64 " to %" PRId64, name,
               integer, low, high);
        return low;
    }
    return integer;
}

double attribute_real(Lowering *node, const char *name, double otherwise) {
    if (has_type(proto_attribute(node->proto, name), ATTRIBUTE_INTEGER)) {
        return (double)attribute_integer(node, name, 0);
    }
    const Onnx__Attribute *attribute = typed_attribute(node, name, ATTRIBUTE_REAL, "a number");
    return attribute ? attribute->f : otherwise;
}

const char *attribute_text(Lowering *node, const char *name, const char *otherwise) {
    const Onnx__Attribute *attribute = typed_attribute(node, name, ATTRIBUTE_TEXT, "text");
    if (!attribute) {
        return otherwise;
    }
    return attribute->s.len ? arena_format(node->scratch, "%.*s", (int)attribute->s.len, attribute->s.data)
                            : "";
}

int attribute_choice(Lowering *node, const char *name, const char *const *choices) {
    const char *text = attribute_text(node, name, choices[0]);
    int choice = name_index(text, choices);
    if (choice >= 0) {
        return choice;
    }
    const char *all = choices[0];
    for (int index = 1; choices[index]; index++) {
        all = arena_format(node->scratch, "%s, %s", all, choices[index]);
    }
    refuse(node, "its attribute '%s' is '%s', and must be one of %s", name, text, all);
    return 0;
}

Integers attribute_integers(Lowering *node, const char *name) {
    const Onnx__Attribute *attribute = typed_attribute(node, name, ATTRIBUTE_INTEGERS, "a list of integers");
    return attribute ? (Integers){(int)attribute->n_ints, attribute->ints} : (Integers){0};
}

void attribute_settings(Lowering *node, const char *name, int count, int64_t least, int64_t *settings) {
    Integers given = attribute_integers(node, name);
    if (given.count && given.count != count) {
        refuse(node, "its attribute '%s' must have %d numbers, and has %d", name, count, given.count);
    }
    for (int index = 0; index < given.count && !failed(node); index++) {
        if (given.items[index] < least || given.items[index] > LARGEST_SETTING) {
            refuse(node, "its attribute '%s' has %" PRId64 ", which is not from %" PRId64 " to %d", name,
                   given.items[index], least, LARGEST_SETTING);
            return;
        }
        settings[index] = given.items[index];
    }
}

DType attribute_dtype(Lowering *node, const char *name, DType otherwise) {
    DType dtype = otherwise;
    bool known = has_type(proto_attribute(node->proto, name), ATTRIBUTE_TEXT)
                     ? dtype_from_name(attribute_text(node, name, ""), &dtype)
                     : proto_dtype(attribute_integer(node, name, proto_dtype_code(otherwise)), &dtype);
    if (!known) {
        refuse(node, "its attribute '%s' is not an element type that is supported", name);
    }
    return dtype_widened(dtype);
}

const Onnx__Graph *attribute_graph(Lowering *node, const char *name) {
    const Onnx__Attribute *attribute = proto_attribute(node->proto, name);
    if (!attribute || !attribute->g) {
        refuse(node, "its attribute '%s' must be a graph", name);
        return NULL;
    }
    return attribute->g;
}

static Value *copied_constant(Graph *graph, const void *items, DType dtype, Shape shape) {
    size_t bytes = shape_count(&shape) * dtype_size(dtype);
    void *copy = bytes ? arena_copy(graph->arena, items, bytes) : ARENA_NEW(graph->arena, int64_t);
    Tensor tensor = tensor_dense(copy, dtype, shape);
    return build_constant(graph, arena_copy(graph->arena, &tensor, sizeof tensor));
}

Value *attribute_value(Lowering *node, const Onnx__Attribute *attribute) {
    Graph *graph = node->graph;
    if (attribute->t) {
        return import_constant(graph, model_tensor(node->importer->model, attribute->t));
    }
    switch (attribute->type) {
    case ATTRIBUTE_REAL:
        return build_scalar(graph, DTYPE_F32, attribute->f);
    case ATTRIBUTE_INTEGER:
        return copied_constant(graph, &attribute->i, DTYPE_I64, SCALAR_SHAPE);
    case ATTRIBUTE_REALS:
        return copied_constant(graph, attribute->floats, DTYPE_F32, SHAPE((int64_t)attribute->n_floats));
    case ATTRIBUTE_INTEGERS:
        return copied_constant(graph, attribute->ints, DTYPE_I64, SHAPE((int64_t)attribute->n_ints));
    default:
        return refuse(node, "its attribute '%s' must hold numbers", attribute->name);
    }
}

const Tensor *input_constant(Lowering *node, int index) {
    Value *input = node->inputs[index];
    if (!input || failed(node)) {
        return NULL;
    }
    if (shape_count(&input->shape) > MAX_TABLE_LENGTH) {
        refuse(node, "its input '%s' has more than %d elements", operator_formal(node->op, index).name,
               MAX_TABLE_LENGTH);
        return NULL;
    }
    if (!input->constant && !value_is_static(input)) {
        refuse(node,
               "its input '%s' depends on data or weights, and must be known when the model is compiled",
               operator_formal(node->op, index).name);
        return NULL;
    }
    return input->constant ? input->constant : evaluate_constant(node->graph, input);
}

Integers input_integers(Lowering *node, int index) {
    const Tensor *tensor = input_constant(node, index);
    int count = tensor ? (int)shape_count(&tensor->shape) : 0;
    if (!count || !expect_integers(node, node->inputs[index], operator_formal(node->op, index).name)) {
        return (Integers){0};
    }
    int64_t *items = table_allocate(node, count);
    if (!items) {
        return (Integers){0};
    }
    Tensor copy = tensor_dense(items, DTYPE_I64, tensor->shape);
    tensor_copy(&copy, tensor);
    return (Integers){count, items};
}

static const Tensor *input_scalar(Lowering *node, int index) {
    const Tensor *tensor = input_constant(node, index);
    if (tensor && shape_count(&tensor->shape) != 1) {
        refuse(node, "its input '%s' must be one number, and has the shape %s",
               operator_formal(node->op, index).name, shape_text(&tensor->shape).text);
        return NULL;
    }
    return tensor;
}

int64_t input_integer(Lowering *node, int index, int64_t otherwise) {
    const Tensor *tensor = input_scalar(node, index);
    return tensor ? tensor_integer(tensor, 0) : otherwise;
}

double input_real(Lowering *node, int index, double otherwise) {
    const Tensor *tensor = input_scalar(node, index);
    return tensor ? tensor_real(tensor, 0) : otherwise;
}

Shape input_as_shape(Lowering *node, int index) {
    Integers extents = input_integers(node, index);
    Shape shape = {0};
    for (int axis = 0; axis < extents.count && !failed(node); axis++) {
        shape_append(node, &shape, extents.items[axis]);
    }
    if (!shape_is_valid(&shape)) {
        refuse(node, "the shape %s is negative or too large", shape_text(&shape).text);
        return SCALAR_SHAPE;
    }
    return shape;
}

bool output_wanted(const Lowering *node, int index) {
    return proto_output(node->proto, index)[0] != '\0';
}
