/* A strided view of memory that someone else owns. */
#ifndef WEFT_CORE_TENSOR_H
#define WEFT_CORE_TENSOR_H

#include "core/arena.h"
#include "core/dtype.h"
#include "core/shape.h"

typedef struct {
    void *data;
    DType dtype;
    bool swapped; /* Big-endian, as some files are. Only tensor_copy's source may be so, or be unaligned. */
    Shape shape;
    int64_t strides[MAX_RANK]; /* In elements. 0 repeats an element, and a stride may be negative. */
} Tensor;

/* Row-major over `data`. */
Tensor tensor_dense(void *data, DType dtype, Shape shape);

/* Dense, with the axes laid out in `order`, outermost first. */
Tensor tensor_ordered(void *data, DType dtype, Shape shape, const int *order);

/* The axes from the widest stride to the narrowest. */
void tensor_order(const Tensor *tensor, int *order);

/* Row-major and zeroed. */
bool tensor_allocate(Arena *arena, DType dtype, Shape shape, Tensor *tensor, Error *error);

bool tensor_is_dense(const Tensor *tensor); /* Row-major without gaps. */
int64_t tensor_bytes(const Tensor *tensor);
Interval tensor_addresses(const Tensor *tensor); /* From its lowest byte to past its highest. */
void *tensor_at(const Tensor *tensor, const int64_t *position);

/* The element at a row-major index, converted. These are for set-up and tests, not for kernels. */
double tensor_real(const Tensor *tensor, int64_t index);
int64_t tensor_integer(const Tensor *tensor, int64_t index);
void tensor_set_real(const Tensor *tensor, int64_t index, double value);

/* Views of the same memory. */
Tensor tensor_slice(const Tensor *tensor, int axis, int64_t start, int64_t count);
Tensor tensor_select(const Tensor *tensor, int axis, int64_t index);          /* Drops the axis. */
Tensor tensor_part(const Tensor *tensor, const int64_t *position, Axes axes); /* Other axes become 1. */
Tensor tensor_broadcast(const Tensor *tensor, const Shape *shape);
bool tensor_reshape(const Tensor *tensor, const Shape *shape, Tensor *view); /* False if it takes a copy. */

/* Copies between tensors of one shape, converting the type. */
void tensor_copy(const Tensor *to, const Tensor *from);
void tensor_fill(const Tensor *tensor, double value);

enum { MAX_WALKED = 12 };

/* Visits tensors of one shape row by row, in the first one's memory order, with axes merged where all allow:
 *     for (walk_start(&walk, tensors, count); walk.length; walk_next(&walk)) { ... walk.rows[i] ... } */
typedef struct {
    Row rows[MAX_WALKED];
    int64_t length; /* Of each row. 0 at the end. */
    int count;
    Shape outer;
    int64_t position[MAX_RANK];
    int64_t byte_strides[MAX_RANK][MAX_WALKED];
} Walk;

void walk_start(Walk *walk, const Tensor *tensors, int count);
void walk_next(Walk *walk);

#endif
