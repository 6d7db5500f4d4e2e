/* Row-sparse and COO tensors: a shape, with indices and values that are tensors like any other. */
#include "ops/sparse.h"

#include "api/tensor/trace.h"
#include "core/integer.h"

#include <inttypes.h>
#include <string.h>

WeftTensor *sparse_like(const WeftTensor *model, WeftTensor *values) {
    WeftTensor *x =
        values && model->indices
            ? handle_view((Tensor[]){tensor_dense(NULL, values->tensor.dtype, model->tensor.shape)}, NULL)
            : NULL;
    if (x) {
        x->format = model->format;
        x->indices = weft_keep(model->indices);
        x->values = weft_keep(values);
    }
    return x;
}

static bool parts_fit(const WeftTensor *model, const Shape *values) {
    const Shape *indices = &model->indices->tensor.shape;
    Shape needed = model->tensor.shape;
    if (model->format == WEFT_ROW_SPARSE) {
        needed.dims[0] = indices->dims[0];
        return indices->rank == 1 && needed.rank > 0 && shape_equal(&needed, values);
    }
    const int batch_rank = indices->rank - 2;
    if (batch_rank < 0 || needed.rank <= batch_rank ||
        indices->dims[batch_rank + 1] != needed.rank - batch_rank) {
        return false;
    }
    needed.rank = batch_rank + 1;
    needed.dims[batch_rank] = indices->dims[batch_rank];
    return shape_equal(&needed, values) &&
           !memcmp(indices->dims, needed.dims, needed.rank * sizeof *needed.dims);
}

static bool check_indices(const char *operation, const WeftTensor *model) {
    const Tensor *indices = &model->indices->tensor;
    const bool by_rows = model->format == WEFT_ROW_SPARSE;
    const int64_t *extents = model->tensor.shape.dims + (by_rows ? 0 : indices->shape.rank - 2);
    const int64_t width = by_rows ? 1 : indices->shape.dims[indices->shape.rank - 1];
    const int64_t count = indices->data ? shape_count(&indices->shape) : 0;
    for (int64_t place = 0; place < count; place++) {
        const int64_t index = tensor_integer(indices, place);
        if (index < 0 || index >= extents[place % width]) {
            return REFUSE_CALL("%s: entry %" PRId64 " has the index %" PRId64
                               ", which is out of range for a dimension of %" PRId64,
                               operation, place / width, index, extents[place % width]);
        }
    }
    return true;
}

static WeftTensor *create_sparse(WeftFormat format, WeftTensor *indices, WeftTensor *values,
                                 WeftShape shape) {
    const char *operation = format == WEFT_COO ? "coo" : "row_sparse";
    WeftTensor model = {.format = format, .indices = indices};
    if (!indices || !values || !shape_from_public(operation, &shape, false, &model.tensor.shape)) {
        return NULL;
    }
    const DType dtype = indices->tensor.dtype;
    if (dtype_is_float(dtype) || dtype == DTYPE_BOOL || indices->format || values->format) {
        return REFUSE_CALL("%s: the indices must be dense integers, and the values dense", operation);
    }
    if (!parts_fit(&model, &values->tensor.shape)) {
        return REFUSE_CALL("%s: indices %s and values %s do not fit the shape %s", operation,
                           shape_text(&indices->tensor.shape).text, shape_text(&values->tensor.shape).text,
                           shape_text(&model.tensor.shape).text);
    }
    return check_indices(operation, &model) ? sparse_like(&model, values) : NULL;
}

WeftTensor *weft_row_sparse(WeftTensor *indices, WeftTensor *values, WeftShape shape) {
    return create_sparse(WEFT_ROW_SPARSE, indices, values, shape);
}

WeftTensor *weft_coo(WeftTensor *indices, WeftTensor *values, WeftShape shape) {
    return create_sparse(WEFT_COO, indices, values, shape);
}

WeftTensor *weft_to_row_sparse(WeftTensor *x) {
    int axis = 0;
    if (!handle_elements("to_row_sparse", x) ||
        !axis_settle("to_row_sparse", x->tensor.shape.rank, 0, &axis)) {
        return NULL;
    }
    WeftScope scope = weft_scope_begin();
    const Shape row = shape_without(&x->tensor.shape, 0);
    WeftTensor *plain = handle_view(&x->tensor, x);
    WeftTensor *matrix = weft_reshape(plain, WEFT_SHAPE(x->tensor.shape.dims[0], shape_count(&row)));
    WeftTensor *indices = handle_true_places("to_row_sparse", weft_any(matrix, WEFT_AXES(1), false));
    return weft_scope_return(scope, weft_row_sparse(indices, weft_take(plain, indices, 0), weft_shape(x)));
}

/* The most places, out of ascending ones, that fall into one batch of `size` elements. */
static int64_t fullest_batch(const int64_t *places, int64_t count, int64_t size) {
    int64_t most = 0;
    for (int64_t at = 0, filled = 0; at < count; at++) {
        filled = at && places[at] / size == places[at - 1] / size ? filled + 1 : 1;
        most = larger(most, filled);
    }
    return most;
}

static WeftTensor *gather_entries(const WeftTensor *dense, const WeftTensor *found, int batch_rank) {
    const Shape *shape = &dense->tensor.shape;
    const Shape item = shape_keep(shape, ~axes_between(0, batch_rank));
    const int64_t size = shape_count(&item);
    const int64_t *places = found->tensor.data;
    const int64_t count = weft_size(found);
    const int64_t room = fullest_batch(places, count, size);
    const int width = shape->rank - batch_rank;
    const size_t bytes = (size_t)dtype_size(dense->tensor.dtype);
    WeftShape entries = weft_shape(dense);
    entries.rank = batch_rank + 1;
    entries.dims[batch_rank] = room;
    WeftTensor *values = weft_full(weft_dtype(dense), entries, 0);
    entries.dims[entries.rank++] = width;
    WeftTensor *indices = weft_full(WEFT_I64, entries, 0);
    for (int64_t at = 0, entry = 0; values && indices && at < count; at++, entry++) {
        entry = larger(entry, places[at] / size * room);
        memcpy((char *)values->tensor.data + entry * bytes, (char *)dense->tensor.data + places[at] * bytes,
               bytes);
        int64_t rest = places[at];
        for (int axis = width - 1; axis >= 0; rest /= shape->dims[batch_rank + axis--]) {
            ((int64_t *)indices->tensor.data)[entry * width + axis] = rest % shape->dims[batch_rank + axis];
        }
    }
    return weft_coo(indices, values, weft_shape(dense));
}

WeftTensor *weft_to_coo(WeftTensor *x, int batch_rank) {
    if (!handle_elements("to_coo", x)) {
        return NULL;
    }
    if (batch_rank < 0 || batch_rank >= x->tensor.shape.rank || batch_rank + 2 > MAX_RANK) {
        return REFUSE_CALL("to_coo: %s cannot have %d batch dimensions", shape_text(&x->tensor.shape).text,
                           batch_rank);
    }
    WeftScope scope = weft_scope_begin();
    WeftTensor *dense = handle_copy(&x->tensor, x->tensor.dtype);
    const WeftTensor *found = handle_true_places("to_coo", dense);
    return weft_scope_return(scope, found ? gather_entries(dense, found, batch_rank) : NULL);
}

static Sparse sparse_in_graph(const WeftTensor *x, Value *const *parts) {
    return (Sparse){.by_rows = x->format == WEFT_ROW_SPARSE,
                    .indices = parts[0],
                    .values = parts[1],
                    .shape = x->tensor.shape};
}

static Value *build_densified(Graph *graph, Value *const *operands, const void *x) {
    const Sparse sparse = sparse_in_graph(x, operands);
    return build_dense_of_sparse(graph, &sparse);
}

WeftTensor *weft_to_dense(WeftTensor *x) {
    return x && x->format ? APPLY("to_dense", build_densified, x, x->indices, x->values) : x;
}

/* The attributes are the two factors. */
static Value *build_product(Graph *graph, Value *const *operands, const void *attributes) {
    const WeftTensor *const *factors = attributes;
    const bool sparse_first = factors[0]->format != WEFT_DENSE;
    const Sparse sparse = sparse_in_graph(factors[!sparse_first], operands);
    return build_sparse_product(graph, &sparse, operands[2], sparse_first);
}

WeftTensor *sparse_product(WeftTensor *x, WeftTensor *y) {
    WeftTensor *factors[] = {x, y};
    const WeftTensor *sparse = x->format ? x : y;
    const DType dtype = promote_types(factors, 2);
    return APPLY("sparse_matmul", build_product, factors, sparse->indices, handle_as(sparse->values, dtype),
                 handle_as(x->format ? y : x, dtype));
}

WeftFormat weft_format(const WeftTensor *x) {
    return x ? x->format : WEFT_DENSE;
}

WeftTensor *weft_sparse_indices(WeftTensor *x) {
    return !x ? NULL : x->format ? x->indices : REFUSE_CALL("sparse_indices: the tensor is dense");
}

WeftTensor *weft_sparse_values(WeftTensor *x) {
    return !x ? NULL : x->format ? x->values : REFUSE_CALL("sparse_values: the tensor is dense");
}
