/* ONNX's messages: unpacking them safely, and reading their types, tensors and attributes. */
#ifndef WEFT_FORMATS_ONNX_FILE_PROTO_H
#define WEFT_FORMATS_ONNX_FILE_PROTO_H

#include "formats/file.h"

#include <onnx.pb-c.h>

enum {
    PROTO_MAX_DEPTH = 100,        /* Of messages in messages. A subgraph takes three levels. */
    PROTO_MAX_MESSAGES = 8 << 20, /* An exporter writes about ten for a node. */
    PROTO_MAX_BYTES = INT32_MAX,  /* The format's own limit. */
    DATA_LOCATION_EXTERNAL = 1,
};

typedef enum {
    ATTRIBUTE_REAL = 1,
    ATTRIBUTE_INTEGER = 2,
    ATTRIBUTE_TEXT = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_REALS = 6,
    ATTRIBUTE_INTEGERS = 7,
    ATTRIBUTE_TEXTS = 8,
} AttributeType;

/* Unpacks the file into the arena, but for each tensor's raw data, which stays where it is mapped. */
void *proto_unpack(Arena *arena, const MappedFile *file, const ProtobufCMessageDescriptor *descriptor,
                   Error *error);

/* Between element types and ONNX's numbers for them. */
bool proto_dtype(int64_t code, DType *dtype);
int proto_dtype_code(DType dtype);

/* The type that a graph computes in: f32 for f16 and bf16. */
DType dtype_widened(DType dtype);

/* The tensor's type and shape, with no data. */
bool proto_tensor_header(const Onnx__Tensor *proto, Tensor *tensor, Error *error);

/* A view of data that the message holds, or that lies in `file`. */
bool proto_tensor(const Onnx__Tensor *proto, const MappedFile *file, Tensor *tensor, Error *error);

/* Each is NULL if there is none of that name. */
const char *proto_property(Onnx__Property *const *properties, size_t count, const char *key);
const Onnx__Attribute *proto_attribute(const Onnx__Node *node, const char *name);

/* The name of an input or output, which is empty if the node leaves it out. */
const char *proto_input(const Onnx__Node *node, size_t index);
const char *proto_output(const Onnx__Node *node, size_t index);

/* Where the name is in a list that ends with NULL, or -1. */
int name_index(const char *name, const char *const *names);

bool proto_is_standard(const char *domain);
bool proto_is_op(const Onnx__Node *node, const char *op);

/* The version of the standard operators among the sets, or `otherwise`. */
int64_t proto_opset(Onnx__OperatorSet *const *sets, size_t count, int64_t otherwise);

#endif
