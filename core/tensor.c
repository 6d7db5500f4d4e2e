#include "core/tensor.h"

#include "core/integer.h"
#include "core/runs.h"

#include <stdlib.h>
#include <string.h>

enum { TRANSPOSE_TILE = 32 }; /* A tile's cache lines, read and written, stay in L1. */

Tensor tensor_dense(void *data, DType dtype, Shape shape) {
    static const int ROW_MAJOR[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    return tensor_ordered(data, dtype, shape, ROW_MAJOR);
}

Tensor tensor_ordered(void *data, DType dtype, Shape shape, const int *order) {
    Tensor tensor = {.data = data, .dtype = dtype, .shape = shape};
    int64_t stride = 1;
    for (int place = shape.rank - 1; place >= 0; place--) {
        tensor.strides[order[place]] = stride;
        stride *= larger(shape.dims[order[place]], 1);
    }
    return tensor;
}

void tensor_order(const Tensor *tensor, int *order) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int place = axis;
        for (; place > 0 && llabs(tensor->strides[order[place - 1]]) < llabs(tensor->strides[axis]);
             place--) {
            order[place] = order[place - 1];
        }
        order[place] = axis;
    }
}

bool tensor_allocate(Arena *arena, DType dtype, Shape shape, Tensor *tensor, Error *error) {
    *tensor = tensor_dense(NULL, dtype, shape);
    tensor->data = arena_allocate_bulk(arena, tensor_bytes(tensor), error);
    return tensor->data != NULL;
}

bool tensor_is_dense(const Tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.dims[axis] != 1 && tensor->strides[axis] != stride) {
            return shape_count(&tensor->shape) == 0;
        }
        stride *= tensor->shape.dims[axis];
    }
    return true;
}

int64_t tensor_bytes(const Tensor *tensor) {
    return shape_count(&tensor->shape) * dtype_size(tensor->dtype);
}

/* Through integers, because plans take views of tensors that have no memory yet. */
static void *advanced(const Tensor *tensor, int64_t elements) {
    uintptr_t address = (uintptr_t)tensor->data + (uintptr_t)(elements * dtype_size(tensor->dtype));
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

Interval tensor_addresses(const Tensor *tensor) {
    const int64_t size = dtype_size(tensor->dtype);
    Interval addresses = {(intptr_t)tensor->data, (intptr_t)tensor->data};
    if (shape_count(&tensor->shape) == 0) {
        return addresses;
    }
    addresses.end += size;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const int64_t reach = (tensor->shape.dims[axis] - 1) * tensor->strides[axis] * size;
        *(reach < 0 ? &addresses.start : &addresses.end) += reach;
    }
    return addresses;
}

void *tensor_at(const Tensor *tensor, const int64_t *position) {
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        offset += position[axis] * tensor->strides[axis];
    }
    return advanced(tensor, offset);
}

static void *element_at(const Tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        offset += index % tensor->shape.dims[axis] * tensor->strides[axis];
        index /= tensor->shape.dims[axis];
    }
    return advanced(tensor, offset);
}

double tensor_real(const Tensor *tensor, int64_t index) {
    return element_real(element_at(tensor, index), tensor->dtype);
}

int64_t tensor_integer(const Tensor *tensor, int64_t index) {
    return element_integer(element_at(tensor, index), tensor->dtype);
}

void tensor_set_real(const Tensor *tensor, int64_t index, double value) {
    element_set_real(element_at(tensor, index), tensor->dtype, value);
}

Tensor tensor_slice(const Tensor *tensor, int axis, int64_t start, int64_t count) {
    Tensor view = *tensor;
    view.data = advanced(tensor, start * tensor->strides[axis]);
    view.shape.dims[axis] = count;
    return view;
}

Tensor tensor_select(const Tensor *tensor, int axis, int64_t index) {
    Tensor view = tensor_slice(tensor, axis, index, 1);
    view.shape.rank--;
    for (int later = axis; later < view.shape.rank; later++) {
        view.shape.dims[later] = view.shape.dims[later + 1];
        view.strides[later] = view.strides[later + 1];
    }
    return view;
}

Tensor tensor_part(const Tensor *tensor, const int64_t *position, Axes axes) {
    Tensor view = *tensor;
    view.data = tensor_at(tensor, position);
    view.shape = shape_keep(&tensor->shape, axes);
    return view;
}

Tensor tensor_broadcast(const Tensor *tensor, const Shape *shape) {
    Tensor view = *tensor;
    view.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int own = axis - (shape->rank - tensor->shape.rank);
        view.strides[axis] =
            own >= 0 && tensor->shape.dims[own] == shape->dims[axis] ? tensor->strides[own] : 0;
    }
    return view;
}

bool tensor_reshape(const Tensor *tensor, const Shape *shape, Tensor *view) {
    Tensor result = tensor_dense(tensor->data, tensor->dtype, *shape);
    result.swapped = tensor->swapped;
    int source = tensor->shape.rank - 1;
    int64_t left = 1; /* Elements of the evenly spaced run that no axis of the result has taken yet. */
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0 && shape_count(shape) > 0; axis--) {
        for (; left % shape->dims[axis] != 0 && source >= 0; source--) {
            if (left == 1) {
                stride = tensor->strides[source];
            } else if (tensor->shape.dims[source] != 1 && tensor->strides[source] != stride * left) {
                return false;
            }
            left *= tensor->shape.dims[source];
        }
        result.strides[axis] = stride;
        stride *= shape->dims[axis];
        left /= shape->dims[axis];
    }
    *view = result;
    return true;
}

static bool continues_last_axis(const Walk *walk, const Tensor *tensors, int axis) {
    bool continues = walk->outer.rank > 0;
    for (int index = 0; continues && index < walk->count; index++) {
        const Tensor *tensor = &tensors[index];
        continues = walk->byte_strides[walk->outer.rank - 1][index] ==
                    tensor->strides[axis] * tensor->shape.dims[axis] * dtype_size(tensor->dtype);
    }
    return continues;
}

void walk_start(Walk *walk, const Tensor *tensors, int count) {
    const Shape *shape = &tensors[0].shape;
    int order[MAX_RANK];
    tensor_order(&tensors[0], order);
    walk->count = count;
    walk->outer.rank = 0;
    for (int index = 0; index < count; index++) {
        walk->rows[index] = (Row){tensors[index].data, tensors[index].dtype, 1};
    }
    for (int place = 0; place < shape->rank; place++) {
        int axis = order[place];
        if (shape->dims[axis] == 1) {
            continue;
        }
        if (!continues_last_axis(walk, tensors, axis)) {
            walk->position[walk->outer.rank] = 0;
            walk->outer.dims[walk->outer.rank++] = 1;
        }
        walk->outer.dims[walk->outer.rank - 1] *= shape->dims[axis];
        for (int index = 0; index < count; index++) {
            walk->rows[index].stride = tensors[index].strides[axis];
            walk->byte_strides[walk->outer.rank - 1][index] =
                tensors[index].strides[axis] * dtype_size(tensors[index].dtype);
        }
    }
    walk->length = walk->outer.rank ? walk->outer.dims[--walk->outer.rank] : 1;
    walk->length = shape_count(shape) ? walk->length : 0;
}

void walk_next(Walk *walk) {
    for (int axis = walk->outer.rank - 1; axis >= 0; axis--) {
        bool wraps = ++walk->position[axis] == walk->outer.dims[axis];
        int64_t steps = wraps ? 1 - walk->outer.dims[axis] : 1;
        for (int index = 0; index < walk->count; index++) {
            walk->rows[index].data = (char *)walk->rows[index].data + steps * walk->byte_strides[axis][index];
        }
        if (!wraps) {
            return;
        }
        walk->position[axis] = 0;
    }
    walk->length = 0;
}

static void row_convert_swapped(Row to, Row from, int64_t count) {
    int size = dtype_size(from.dtype);
    for (int64_t index = 0; index < count; index++) {
        const char *source = (const char *)from.data + index * from.stride * size;
        char element[sizeof(double)];
        for (int byte = 0; byte < size; byte++) {
            element[byte] = source[size - 1 - byte];
        }
        Row target = {(char *)to.data + index * to.stride * dtype_size(to.dtype), to.dtype, 1};
        row_convert(target, (Row){element, from.dtype, 1}, 1);
    }
}

/* For rows of adjacent elements of one type. Its own loop takes the innermost axis around them. */
static void copy_runs(Walk *walk, int64_t bytes) {
    const int axis = --walk->outer.rank;
    const int64_t count = walk->outer.dims[axis];
    const int64_t to_step = walk->byte_strides[axis][0];
    const int64_t from_step = walk->byte_strides[axis][1];
    for (; walk->length; walk_next(walk)) {
        char *to = walk->rows[0].data;
        const char *from = walk->rows[1].data;
        for (int64_t row = 0; row < count; row++) {
            run_copy(to + row * to_step, from + row * from_step, bytes);
        }
    }
}

static void copy_rows(const Tensor *to, const Tensor *from) {
    Walk walk;
    walk_start(&walk, (Tensor[]){*to, *from}, 2);
    const int64_t bytes = walk.length * dtype_size(to->dtype);
    if (bytes >= COPY_UNIT && bytes <= SHORT_RUN_BYTES && walk.outer.rank > 0 && !from->swapped &&
        to->dtype == from->dtype && walk.rows[0].stride == 1 && walk.rows[1].stride == 1) {
        copy_runs(&walk, bytes);
        return;
    }
    for (; walk.length; walk_next(&walk)) {
        (from->swapped ? row_convert_swapped : row_convert)(walk.rows[0], walk.rows[1], walk.length);
    }
}

/* The axis along which elements are adjacent, or -1. */
static int adjacent_axis(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->strides[axis] == 1 && tensor->shape.dims[axis] > 1) {
            return axis;
        }
    }
    return -1;
}

void tensor_copy(const Tensor *to, const Tensor *from) {
    int written = adjacent_axis(to);
    int read = adjacent_axis(from);
    if (written < 0 || read < 0 || written == read) {
        copy_rows(to, from);
        return;
    }
    /* A transposition goes in strips, so that each line that is read is used up while it is cached. */
    for (int64_t start = 0; start < to->shape.dims[written]; start += TRANSPOSE_TILE) {
        int64_t count = smaller(to->shape.dims[written] - start, TRANSPOSE_TILE);
        Tensor to_strip = tensor_slice(to, written, start, count);
        Tensor from_strip = tensor_slice(from, written, start, count);
        copy_rows(&to_strip, &from_strip);
    }
}

void tensor_fill(const Tensor *tensor, double value) {
    int64_t element = 0;
    element_set_real(&element, tensor->dtype, value);
    Walk walk;
    for (walk_start(&walk, tensor, 1); walk.length; walk_next(&walk)) {
        if (element == 0 && walk.rows[0].stride == 1) {
            memset(walk.rows[0].data, 0, walk.length * dtype_size(tensor->dtype));
        } else {
            row_convert(walk.rows[0], (Row){&element, tensor->dtype, 0}, walk.length);
        }
    }
}
