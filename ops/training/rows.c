#include "ops/training/rows.h"

#include "ops/build.h"
#include "ops/primitives/view.h"

typedef LIST(Value *) Values;

SparseRows build_listed_rows(Graph *graph, SparseRows sparse, int64_t extent) {
    const int64_t count = shape_count(&sparse.indices->shape);
    Shape rows = SHAPE(count);
    for (int axis = sparse.indices->shape.rank; axis < sparse.rows->shape.rank; axis++) {
        rows.dims[rows.rank++] = sparse.rows->shape.dims[axis];
    }
    Value *flat = build_cast(graph, build_reshape(graph, sparse.indices, SHAPE(count)), DTYPE_I64);
    return (SparseRows){.indices = build_with_scalar(graph, MAP_MODULO, flat, (double)extent),
                        .rows = build_reshape(graph, sparse.rows, rows)};
}

/* False if a term of the sum is not a lookup's. */
static bool find_lookups(const Graph *graph, Value *gradient, Values *lookups, Arena *arena) {
    Values terms = {0};
    LIST_PUSH(arena, &terms, gradient);
    for (int next = 0; next < terms.count; next++) {
        Value *term = terms.items[next];
        const Node *node = term->node;
        if (!shape_equal(&term->shape, &gradient->shape) || terms.count > graph->nodes.count) {
            return false;
        }
        if (node_map(node) == MAP_ADD || node->op == &op_reshape) {
            for (int index = 0; index < node->rule->operand_count; index++) {
                LIST_PUSH(arena, &terms, node->operands[index]);
            }
        } else if (gradient_sparse_rows(term, &(SparseRows){0})) {
            LIST_PUSH(arena, lookups, term);
        } else {
            return false;
        }
    }
    return true;
}

bool build_rows_of_gradient(Graph *graph, Value *gradient, SparseRows *sparse) {
    Arena scratch = {0};
    Values lookups = {0};
    Values indices = {0};
    Values rows = {0};
    const bool found = find_lookups(graph, gradient, &lookups, &scratch);
    for (int index = 0; found && index < lookups.count; index++) {
        gradient_sparse_rows(lookups.items[index], sparse);
        *sparse = lookups.count > 1 ? build_listed_rows(graph, *sparse, gradient->shape.dims[0]) : *sparse;
        LIST_PUSH(&scratch, &indices, sparse->indices);
        LIST_PUSH(&scratch, &rows, sparse->rows);
    }
    if (found && lookups.count > 1) {
        sparse->indices = build_concat(graph, indices.items, indices.count, 0);
        sparse->rows = build_concat(graph, rows.items, rows.count, 0);
    }
    arena_release(&scratch);
    return found;
}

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

SparseRows build_coalesced_rows(Graph *graph, SparseRows sparse, int64_t extent, Value **used) {
    sparse = build_listed_rows(graph, sparse, extent);
    const int64_t count = sparse.indices->shape.dims[0];
    const Shape column = shape_keep(&sparse.rows->shape, axis_bit(0));
    Value *distinct = sparse.indices;
    if (count > 1) {
        Value *slots = slots_of(graph, sparse.indices);
        distinct = build_scatter_along(graph, REDUCE_MAX, sparse.indices, slots, 0, count);
        sparse.indices = build_with_scalar(graph, MAP_MAXIMUM, distinct, 0);
        sparse.rows = build_scatter_along(graph, REDUCE_SUM, sparse.rows, build_reshape(graph, slots, column),
                                          0, count);
    }
    if (used) {
        *used = build_reshape(graph, build_with_scalar(graph, MAP_GREATER_EQUAL, distinct, 0), column);
    }
    return sparse;
}
