#include "ops/training/rows.h"

#include "ops/build.h"

/* Numbers the distinct indices in ascending order, and gives each index its number. */
static Value *slots_of(Graph *graph, Value *indices) {
    int64_t count = indices->shape.dims[0];
    Value *order = build_argsort(graph, indices, 0, false);
    Value *sorted = build_take(graph, indices, order, 0);
    Value *rises = build_binary(graph, MAP_GREATER, build_slice(graph, sorted, 0, 1, count - 1, 1),
                                build_slice(graph, sorted, 0, 0, count - 1, 1));
    Value *steps = build_embed(graph, build_cast(graph, rises, DTYPE_I64), 0, 1, count, 1);
    return build_scatter_along(graph, REDUCE_SUM, build_cumulative_sum(graph, steps, 0, false), order, 0,
                               count);
}

SparseRows build_coalesced_rows(Graph *graph, SparseRows sparse, int64_t extent) {
    int64_t count = shape_count(&sparse.indices->shape);
    if (count < 2) {
        return sparse;
    }
    Shape rows = SHAPE(count);
    Shape column = SHAPE(count);
    for (int axis = sparse.indices->shape.rank; axis < sparse.rows->shape.rank; axis++) {
        rows.dims[rows.rank++] = sparse.rows->shape.dims[axis];
        column.dims[column.rank++] = 1;
    }
    Value *flat = build_cast(graph, build_reshape(graph, sparse.indices, SHAPE(count)), DTYPE_I64);
    Value *indices = build_with_scalar(graph, MAP_MODULO, flat, (double)extent);
    Value *slots = slots_of(graph, indices);
    Value *distinct = build_scatter_along(graph, REDUCE_MAX, indices, slots, 0, count);
    return (SparseRows){
        .indices = build_with_scalar(graph, MAP_MAXIMUM, distinct, 0),
        .rows = build_scatter_along(graph, REDUCE_SUM, build_reshape(graph, sparse.rows, rows),
                                    build_reshape(graph, slots, column), 0, count),
    };
}
