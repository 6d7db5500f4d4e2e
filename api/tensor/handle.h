/* What stands behind a public tensor. */
#ifndef WEFT_API_TENSOR_HANDLE_H
#define WEFT_API_TENSOR_HANDLE_H

#include "api/tensor/object.h"
#include "core/graph.h"

struct WeftTensor {
    Object object;
    Tensor tensor; /* Has no data if it is traced, sparse, or a parameter that nobody has read yet. */
    bool weak;     /* A number that gives way in promotion. */
    void *owner;   /* The object whose memory it views, or NULL. */
    Value *value;  /* In the trace of this number. */
    int64_t trace;
    Variable *parameter;
    WeftFormat format;
    WeftTensor *indices;
    WeftTensor *values;
};

/* Refuses one that is not valid. With `free_axis`, a dimension may be -1. */
bool shape_from_public(const char *operation, const WeftShape *given, bool free_axis, Shape *shape);
WeftShape shape_to_public(const Shape *shape);
bool dtype_check(const char *operation, WeftDType dtype);

/* Makes a negative axis count from the end, or refuses it. */
bool axis_settle(const char *operation, int rank, int64_t given, int *axis);

/* With memory that is not initialised. */
WeftTensor *handle_allocate(DType dtype, const Shape *shape);

/* Keeps the owner, which may be NULL. */
WeftTensor *handle_view(const Tensor *tensor, void *owner);

WeftTensor *handle_copy(const Tensor *tensor, DType dtype);

/* The elements, which a parameter gets now. NULL, and a failure, if there are none. */
const Tensor *handle_elements(const char *operation, WeftTensor *x);

/* Whether operations on it add nodes. */
bool handle_is_traced(const WeftTensor *x);

/* Whether it is there, has elements, and is not traced. */
bool handle_is_plain(const WeftTensor *x);

/* NumPy's result type. */
DType promote_types(WeftTensor *const *operands, int count);
DType promote_to_float(DType dtype);

/* x itself if it has the type. A weak integer must fit. */
WeftTensor *handle_as(WeftTensor *x, DType dtype);

/* An i64 vector: the row-major places of a mask's true elements. */
WeftTensor *handle_true_places(const char *operation, WeftTensor *mask);

/* For weft_matmul, where an operand is sparse. */
WeftTensor *sparse_product(WeftTensor *x, WeftTensor *y);

/* With the format, shape and indices of `model`. */
WeftTensor *sparse_like(const WeftTensor *model, WeftTensor *values);

#endif
