/* Making tensors, and reading them. */
#include "api/tensor/handle.h"

#include "api/tensor/trace.h"
#include "core/integer.h"
#include "ops/build.h"
#include "runtime/executor/store.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert((int)WEFT_BOOL == DTYPE_BOOL && (int)WEFT_I8 == DTYPE_I8 && (int)WEFT_MAX_RANK == MAX_RANK &&
                   (int)WEFT_INIT_NORMAL == INITIAL_NORMAL,
               "these are cast");

enum { CACHE_LINE = 64 };

bool shape_from_public(const char *operation, const WeftShape *given, bool free_axis, Shape *shape) {
    if (given->rank < 0 || given->rank > MAX_RANK) {
        return REFUSE_CALL("%s: a shape has 0 to %d dimensions, not %d", operation, MAX_RANK, given->rank);
    }
    *shape = (Shape){.rank = given->rank};
    Shape settled = *shape;
    for (int axis = 0; axis < given->rank; axis++) {
        shape->dims[axis] = given->dims[axis];
        settled.dims[axis] = free_axis && given->dims[axis] == -1 ? 1 : given->dims[axis];
    }
    return shape_is_valid(&settled) ||
           REFUSE_CALL("%s: the shape %s is negative or has more than 2^44 elements", operation,
                       shape_text(shape).text);
}

WeftShape shape_to_public(const Shape *shape) {
    WeftShape result = {.rank = shape->rank};
    memcpy(result.dims, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    return result;
}

bool dtype_check(const char *operation, WeftDType dtype) {
    return (unsigned)dtype < DTYPE_COUNT || REFUSE_CALL("%s: there is no type %d", operation, (int)dtype);
}

bool axis_settle(const char *operation, int rank, int64_t given, int *axis) {
    *axis = (int)(given < 0 ? given + rank : given);
    return (given >= -rank && given < rank) ||
           REFUSE_CALL("%s: a tensor of %d dimensions has no axis %" PRId64, operation, rank, given);
}

static void finish_handle(Object *object) {
    WeftTensor *x = (WeftTensor *)object;
    weft_release(x->owner);
    weft_release(x->indices);
    weft_release(x->values);
}

static WeftTensor *create_handle(const Tensor *tensor, size_t extra_bytes) {
    WeftTensor *x = object_create(sizeof *x, sizeof *x + extra_bytes, finish_handle);
    if (x) {
        x->tensor = *tensor;
    }
    return x;
}

WeftTensor *handle_allocate(DType dtype, const Shape *shape) {
    Tensor tensor = tensor_dense(NULL, dtype, *shape);
    WeftTensor *x = create_handle(&tensor, (size_t)tensor_bytes(&tensor) + CACHE_LINE);
    if (x) {
        x->tensor.data = (char *)(x + 1) + (CACHE_LINE - (uintptr_t)(x + 1) % CACHE_LINE) % CACHE_LINE;
    }
    return x;
}

WeftTensor *handle_view(const Tensor *tensor, void *owner) {
    WeftTensor *x = create_handle(tensor, 0);
    if (x) {
        const WeftTensor *viewed = owner && ((Object *)owner)->finish == finish_handle ? owner : NULL;
        x->owner = weft_keep(viewed && viewed->owner ? viewed->owner : owner); /* So that no chain grows. */
    }
    return x;
}

WeftTensor *handle_copy(const Tensor *tensor, DType dtype) {
    WeftTensor *copy = handle_allocate(dtype, &tensor->shape);
    if (copy) {
        tensor_copy(&copy->tensor, tensor);
    }
    return copy;
}

static WeftTensor *make_block(const WeftTensor *parameter, const Region *region) {
    Shape shape = region_shape(region);
    WeftTensor *block = handle_allocate(parameter->tensor.dtype, &shape);
    if (block) {
        variable_fill_block(parameter->parameter, 0, region, &block->tensor);
    }
    return block;
}

const Tensor *handle_elements(const char *operation, WeftTensor *x) {
    if (x && !x->tensor.data && x->parameter) {
        WeftScope scope = weft_scope_begin();
        Region whole = region_whole(&x->tensor.shape);
        WeftTensor *memory = x->owner = weft_keep(make_block(x, &whole));
        weft_scope_end(scope);
        x->tensor.data = memory ? memory->tensor.data : NULL;
    } else if (x && !x->tensor.data) {
        record_refusal(x->format ? "%s: the tensor is sparse; use weft_to_dense or weft_sparse_values"
                                 : "%s: the tensor is traced, so it has no elements",
                       operation);
    }
    return x && x->tensor.data ? &x->tensor : NULL;
}

static bool describe(const char *operation, WeftDType dtype, const WeftShape *given, Tensor *tensor) {
    Shape shape;
    if (!dtype_check(operation, dtype) || !shape_from_public(operation, given, false, &shape)) {
        return false;
    }
    *tensor = tensor_dense(NULL, (DType)dtype, shape);
    return true;
}

WeftTensor *weft_tensor(WeftDType dtype, WeftShape shape, const void *elements) {
    Tensor tensor;
    if (!describe("tensor", dtype, &shape, &tensor)) {
        return NULL;
    }
    tensor.data = (void *)elements;
    return elements || !tensor_bytes(&tensor) ? handle_copy(&tensor, tensor.dtype)
                                              : REFUSE_CALL("tensor: the elements are NULL");
}

WeftTensor *weft_wrap(WeftDType dtype, WeftShape shape, void *elements, const int64_t *strides) {
    Tensor tensor;
    if (!describe("wrap", dtype, &shape, &tensor)) {
        return NULL;
    }
    if (!tensor_bytes(&tensor)) {
        return handle_allocate(tensor.dtype, &tensor.shape);
    }
    if (!elements || (uintptr_t)elements % dtype_size(tensor.dtype)) {
        return REFUSE_CALL("wrap: the elements are NULL, or not aligned for %s", dtype_name(tensor.dtype));
    }
    tensor.data = elements;
    for (int axis = 0; strides && axis < shape.rank; axis++) {
        tensor.strides[axis] = strides[axis];
    }
    return handle_view(&tensor, NULL);
}

WeftTensor *weft_full(WeftDType dtype, WeftShape shape, double value) {
    Tensor tensor;
    WeftTensor *x =
        describe("full", dtype, &shape, &tensor) ? handle_allocate(tensor.dtype, &tensor.shape) : NULL;
    if (x) {
        tensor_fill(&x->tensor, value);
    }
    return x;
}

WeftTensor *weft_arange(WeftDType dtype, int64_t count) {
    Tensor tensor;
    WeftTensor *x = describe("arange", dtype, &WEFT_SHAPE(count), &tensor)
                        ? handle_allocate(tensor.dtype, &tensor.shape)
                        : NULL;
    for (int64_t index = 0; x && index < count; index++) {
        element_set_integer((char *)x->tensor.data + index * dtype_size(tensor.dtype), tensor.dtype, index);
    }
    return x;
}

static WeftTensor *weak_number(DType dtype, const void *number) {
    WeftTensor *x = handle_allocate(dtype, &SCALAR_SHAPE);
    if (x) {
        memcpy(x->tensor.data, number, sizeof(double));
        x->weak = true;
    }
    return x;
}

WeftTensor *weft_real(double value) {
    return weak_number(DTYPE_F64, &value);
}

WeftTensor *weft_integer(int64_t value) {
    return weak_number(DTYPE_I64, &value);
}

static WeftTensor *create_parameter(const char *name, const Tensor *tensor, Initial initial) {
    if (!name || !*name || !strncmp(name, "weft.", strlen("weft."))) {
        return REFUSE_CALL("parameter: it needs a name, which does not start with 'weft.'");
    }
    const size_t prefix_length = strlen(module_prefix());
    const size_t size = strlen(name) + 1;
    WeftTensor *x = create_handle(tensor, sizeof(Variable) + prefix_length + size);
    if (x) {
        x->parameter = (Variable *)(x + 1);
        char *text = memcpy(x->parameter + 1, module_prefix(), prefix_length + 1);
        memcpy(text + prefix_length, name, size);
        *x->parameter = (Variable){.name = text, .role = ROLE_PARAMETER, .initial = initial};
    }
    return x;
}

WeftTensor *weft_parameter(const char *name, WeftDType dtype, WeftShape shape, WeftInitializer init) {
    Tensor tensor;
    if (!describe("parameter", dtype, &shape, &tensor)) {
        return NULL;
    }
    if ((unsigned)init.kind > WEFT_INIT_NORMAL ||
        (init.kind != WEFT_INIT_FILL && !dtype_is_float(tensor.dtype))) {
        return REFUSE_CALL(
            "parameter: the initializer is unknown, or random for a type that is not floating");
    }
    return create_parameter(
        name, &tensor, (Initial){.kind = (InitialKind)init.kind, .first = init.first, .second = init.second});
}

WeftTensor *weft_parameter_of(const char *name, WeftTensor *x) {
    const Tensor *elements = handle_elements("parameter_of", x);
    WeftTensor *parameter = elements ? create_parameter(name, elements, (Initial){0}) : NULL;
    if (parameter) {
        parameter->owner = weft_keep(x);
    }
    return parameter;
}

WeftTensor *weft_block(WeftTensor *x, WeftShape blocks, int64_t index) {
    Shape grid;
    if (!x || !shape_from_public("block", &blocks, false, &grid)) {
        return NULL;
    }
    if (grid.rank != x->tensor.shape.rank || index < 0 || index >= shape_count(&grid) ||
        shape_count(&grid) > INT32_MAX) {
        return REFUSE_CALL("block: %s cut as %s has no block %" PRId64, shape_text(&x->tensor.shape).text,
                           shape_text(&grid).text, index);
    }
    Region region = region_whole(&x->tensor.shape);
    for (int axis = grid.rank - 1; axis >= 0; index /= grid.dims[axis--]) {
        const int64_t extent = x->tensor.shape.dims[axis];
        const int64_t start = block_start(extent, grid.dims[axis], index % grid.dims[axis]);
        const int64_t end = block_start(extent, grid.dims[axis], index % grid.dims[axis] + 1);
        region.stripes[axis] = (Stripe){.span_count = 1, .spans = {{extent, start, end - start}}};
    }
    if (x->parameter && !x->tensor.data) {
        return make_block(x, &region);
    }
    Shape shape = region_shape(&region);
    WeftTensor *block = handle_elements("block", x) ? handle_allocate(x->tensor.dtype, &shape) : NULL;
    if (block) {
        region_read(&region, &block->tensor, &x->tensor);
    }
    return block;
}

WeftDType weft_dtype(const WeftTensor *x) {
    return x ? (WeftDType)x->tensor.dtype : WEFT_F32;
}

WeftShape weft_shape(const WeftTensor *x) {
    return x ? shape_to_public(&x->tensor.shape) : WEFT_SCALAR;
}

int64_t weft_size(const WeftTensor *x) {
    return x ? shape_count(&x->tensor.shape) : 0;
}

void *weft_data(WeftTensor *x, int64_t *strides) {
    const Tensor *elements = handle_elements("data", x);
    if (elements && strides) {
        memcpy(strides, elements->strides, (size_t)elements->shape.rank * sizeof *strides);
    }
    return elements ? elements->data : NULL;
}

WeftStatus weft_read(WeftTensor *x, WeftDType dtype, void *elements) {
    if (!handle_elements("read", x) || !dtype_check("read", dtype)) {
        return failed_status();
    }
    Tensor to = tensor_dense(elements, (DType)dtype, x->tensor.shape);
    tensor_copy(&to, &x->tensor);
    return WEFT_OK;
}

double weft_item(WeftTensor *x) {
    if (x && weft_size(x) != 1) {
        record_refusal("item: the tensor has the shape %s, not one element",
                       shape_text(&x->tensor.shape).text);
        return NAN;
    }
    return handle_elements("item", x) ? element_real(x->tensor.data, x->tensor.dtype) : NAN;
}
