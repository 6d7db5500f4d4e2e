#include "formats/onnx/file/proto.h"

#include <inttypes.h>
#include <string.h>

static const int DTYPE_CODES[DTYPE_COUNT] = {
    [DTYPE_F32] = 1,  [DTYPE_U8] = 2,   [DTYPE_I8] = 3,    [DTYPE_U16] = 4,  [DTYPE_I16] = 5,
    [DTYPE_I32] = 6,  [DTYPE_I64] = 7,  [DTYPE_BOOL] = 9,  [DTYPE_F16] = 10, [DTYPE_F64] = 11,
    [DTYPE_U32] = 12, [DTYPE_U64] = 13, [DTYPE_BF16] = 16,
};

bool proto_dtype(int64_t code, DType *dtype) {
    for (DType each = 0; each < DTYPE_COUNT; each++) {
        if (DTYPE_CODES[each] == code) {
            *dtype = each;
            return true;
        }
    }
    return false;
}

int proto_dtype_code(DType dtype) {
    return DTYPE_CODES[dtype];
}

DType dtype_widened(DType dtype) {
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? DTYPE_F32 : dtype;
}

bool proto_tensor_header(const Onnx__Tensor *proto, Tensor *tensor, Error *error) {
    DType dtype = DTYPE_F32;
    if (!proto_dtype(proto->data_type, &dtype)) {
        return REFUSE(error, "element type %d is not supported", proto->data_type);
    }
    if (proto->n_dims > MAX_RANK) {
        return REFUSE(error, "it has %zu dimensions, and the most is %d", proto->n_dims, MAX_RANK);
    }
    Shape shape = {.rank = (int)proto->n_dims};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = proto->dims[axis];
    }
    if (!shape_is_valid(&shape)) {
        return REFUSE(error, "its shape %s is negative or too large", shape_text(&shape).text);
    }
    *tensor = tensor_dense(NULL, dtype, shape);
    return true;
}

typedef struct {
    const void *data;
    uint64_t bytes;
    int width; /* Of an element's cell. Narrow types lie in the low bytes of wider cells. */
} Cells;

#define CELLS(proto, field) \
    ((Cells){(proto)->field, (proto)->n_##field * sizeof *(proto)->field, sizeof *(proto)->field})

static Cells typed_cells(const Onnx__Tensor *proto, DType dtype) {
    switch (dtype) {
    case DTYPE_F32:
        return CELLS(proto, float_data);
    case DTYPE_F64:
        return CELLS(proto, double_data);
    case DTYPE_I64:
        return CELLS(proto, int64_data);
    case DTYPE_U32:
    case DTYPE_U64:
        return CELLS(proto, uint64_data);
    default:
        return CELLS(proto, int32_data);
    }
}

bool proto_tensor(const Onnx__Tensor *proto, const MappedFile *file, Tensor *tensor, Error *error) {
    static const int64_t NOTHING;
    if (!proto_tensor_header(proto, tensor, error)) {
        return false;
    }
    Cells cells = typed_cells(proto, tensor->dtype);
    if (proto->mapped_length) {
        uint64_t size = (uint64_t)file->size;
        if (proto->mapped_offset > size || proto->mapped_length > size - proto->mapped_offset) {
            return REFUSE(error, "its data lies outside the file");
        }
        cells = (Cells){file->data + proto->mapped_offset, proto->mapped_length, dtype_size(tensor->dtype)};
    }
    uint64_t wanted = (uint64_t)shape_count(&tensor->shape) * cells.width;
    if (cells.bytes != wanted) {
        return REFUSE(error, "it has %" PRIu64 " bytes of data, and its shape %s takes %" PRIu64, cells.bytes,
                      shape_text(&tensor->shape).text, wanted);
    }
    tensor->data = (void *)(wanted ? cells.data : &NOTHING);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        tensor->strides[axis] *= cells.width / dtype_size(tensor->dtype);
    }
    return true;
}

const char *proto_property(Onnx__Property *const *properties, size_t count, const char *key) {
    for (size_t index = 0; index < count; index++) {
        if (!strcmp(properties[index]->key, key)) {
            return properties[index]->value;
        }
    }
    return NULL;
}

const Onnx__Attribute *proto_attribute(const Onnx__Node *node, const char *name) {
    for (size_t index = 0; index < node->n_attribute; index++) {
        if (!strcmp(node->attribute[index]->name, name)) {
            return node->attribute[index];
        }
    }
    return NULL;
}

const char *proto_input(const Onnx__Node *node, size_t index) {
    return index < node->n_input ? node->input[index] : "";
}

const char *proto_output(const Onnx__Node *node, size_t index) {
    return index < node->n_output ? node->output[index] : "";
}

int name_index(const char *name, const char *const *names) {
    for (int index = 0; names[index]; index++) {
        if (!strcmp(names[index], name)) {
            return index;
        }
    }
    return -1;
}

bool proto_is_standard(const char *domain) {
    return !domain[0] || !strcmp(domain, "ai.onnx");
}

bool proto_is_op(const Onnx__Node *node, const char *op) {
    return !strcmp(node->op_type, op) && proto_is_standard(node->domain);
}

int64_t proto_opset(Onnx__OperatorSet *const *sets, size_t count, int64_t otherwise) {
    for (size_t index = 0; index < count; index++) {
        if (proto_is_standard(sets[index]->domain)) {
            return sets[index]->version;
        }
    }
    return otherwise;
}
