#include "ops/sparse.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/lookup.h"
#include "ops/vmap.h"

/* The indices as i64. The lookup, whose zeros take no memory, is what refuses those out of range. */
static Value *build_checked(Graph *graph, Value *indices, int64_t extent) {
    Value *zeros = build_take_strictly(graph, build_fill(graph, DTYPE_I64, SHAPE(extent), 0), indices);
    return build_add(graph, build_cast(graph, indices, DTYPE_I64), zeros);
}

/* [batch..., count] */
static Value *build_coordinate(Graph *graph, const Sparse *sparse, int number) {
    const int last = sparse->indices->shape.rank - 1;
    Value *column = build_slice(graph, sparse->indices, last, number, 1, 1);
    return build_checked(graph, build_reshape(graph, column, sparse->values->shape),
                         sparse->shape.dims[last - 1 + number]);
}

/* With so many dimensions of 1 in front and behind. */
static Value *build_padded(Graph *graph, Value *x, int before, int after) {
    Shape shape = {.rank = before + x->shape.rank + after};
    if (shape.rank > MAX_RANK) {
        return graph_refuse(graph, "the product needs more than %d dimensions", MAX_RANK);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axis >= before && axis < before + x->shape.rank ? x->shape.dims[axis - before] : 1;
    }
    return build_reshape(graph, x, shape);
}

/* Adds the rows, which run along `axis`, into as many as the sparse tensor has. */
static Value *build_spread_rows(Graph *graph, const Sparse *sparse, Value *rows, int axis) {
    Value *indices = build_checked(graph, sparse->indices, sparse->shape.dims[0]);
    return build_scatter_along(graph, REDUCE_SUM, rows,
                               build_padded(graph, indices, axis, rows->shape.rank - 1 - axis), axis,
                               sparse->shape.dims[0]);
}

Value *build_dense_of_sparse(Graph *graph, const Sparse *sparse) {
    if (sparse->by_rows) {
        return build_spread_rows(graph, sparse, sparse->values, 0);
    }
    const int batch_rank = sparse->values->shape.rank - 1;
    Value *places = build_coordinate(graph, sparse, 0);
    int64_t extent = sparse->shape.dims[batch_rank];
    for (int axis = batch_rank + 1; axis < sparse->shape.rank; axis++) {
        places = build_add(graph, build_scale(graph, places, (double)sparse->shape.dims[axis]),
                           build_coordinate(graph, sparse, axis - batch_rank));
        extent *= sparse->shape.dims[axis];
    }
    return build_reshape(graph,
                         build_scatter_along(graph, REDUCE_SUM, sparse->values, places, batch_rank, extent),
                         sparse->shape);
}

/* Each entry takes a row of the dense matrix by coordinate `taken`, and adds it to a row by the other. */
static Value *multiply_coordinates(Graph *graph, const Sparse *sparse, Value *dense, int taken) {
    const int rank = (int)larger(sparse->shape.rank, dense->shape.rank);
    const int missing = rank - sparse->shape.rank;
    Value *sources = build_padded(graph, build_coordinate(graph, sparse, taken), missing, 1);
    Value *targets = build_padded(graph, build_coordinate(graph, sparse, 1 - taken), missing, 1);
    Value *rows =
        build_take_along(graph, build_padded(graph, dense, rank - dense->shape.rank, 0), sources, rank - 2);
    rows = build_multiply(graph, rows, build_padded(graph, sparse->values, missing, 1));
    return build_scatter_along(graph, REDUCE_SUM, rows, targets, rank - 2,
                               sparse->shape.dims[sparse->shape.rank - 1 - taken]);
}

static Value *multiply_matrices(Graph *graph, const Sparse *sparse, Value *dense, bool sparse_first) {
    const int last = dense->shape.rank - 1;
    if (sparse->by_rows && sparse_first) {
        return build_spread_rows(graph, sparse, build_matmul(graph, sparse->values, dense), last - 1);
    }
    if (sparse->by_rows) {
        Value *indices = build_checked(graph, sparse->indices, sparse->shape.dims[0]);
        return build_matmul(graph, build_take(graph, dense, indices, last), sparse->values);
    }
    if (sparse_first) {
        return multiply_coordinates(graph, sparse, dense, 1);
    }
    Value *product = multiply_coordinates(graph, sparse, build_moved_axis(graph, dense, last, last - 1), 0);
    return build_moved_axis(graph, product, product->shape.rank - 1, product->shape.rank - 2);
}

Value *build_sparse_product(Graph *graph, const Sparse *sparse, Value *dense, bool sparse_first) {
    const Shape *left = sparse_first ? &sparse->shape : &dense->shape;
    const Shape *right = sparse_first ? &dense->shape : &sparse->shape;
    const int matrix_rank = sparse->shape.rank - (sparse->by_rows ? 0 : sparse->values->shape.rank - 1);
    if (matrix_rank != 2 || dense->shape.rank == 0 ||
        left->dims[left->rank - 1] != right->dims[larger(right->rank - 2, 0)]) {
        return graph_refuse(graph,
                            "cannot multiply %s by %s, of which the %s must be sparse in just a matrix",
                            shape_text(left).text, shape_text(right).text, sparse_first ? "first" : "second");
    }
    if (dense->shape.rank > 1) {
        return multiply_matrices(graph, sparse, dense, sparse_first);
    }
    Value *product = multiply_matrices(graph, sparse, build_padded(graph, dense, !sparse_first, sparse_first),
                                       sparse_first);
    return graph_failed(graph)
               ? graph->poison
               : build_reshape(graph, product,
                               shape_without(&product->shape, product->shape.rank - 2 + sparse_first));
}
