/* Checks and building blocks that the families of operators share. */
#include "formats/onnx/operators/lowering.h"

bool spend_nodes(Lowering *node, int64_t count) {
    if (count > MAX_LOWERED_NODES - node->importer->lowered_count) {
        refuse(node, "the model has more than %d nodes, with its loops unrolled and its functions inlined",
               MAX_LOWERED_NODES);
        return false;
    }
    node->importer->lowered_count += count;
    return !failed(node);
}

int checked_axis(Lowering *node, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        refuse(node, "axis %" PRId64 " is outside a tensor of %d dimensions", axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

int attribute_axis(Lowering *node, int64_t otherwise, int rank) {
    return checked_axis(node, attribute_integer(node, "axis", otherwise), rank);
}

Axes checked_axes(Lowering *node, Integers axes, int rank) {
    Axes set = 0;
    for (int index = 0; index < axes.count && !failed(node); index++) {
        Axes bit = axis_bit(checked_axis(node, axes.items[index], rank));
        if (set & bit) {
            refuse(node, "axis %" PRId64 " is named twice", axes.items[index]);
        }
        set |= bit;
    }
    return set;
}

bool expect_rank(Lowering *node, const Value *x, const char *what, int low, int high) {
    if (x->shape.rank < low || x->shape.rank > high) {
        const char *wanted = low == high       ? arena_format(node->scratch, "%d", low)
                             : high < MAX_RANK ? arena_format(node->scratch, "%d to %d", low, high)
                                               : arena_format(node->scratch, "at least %d", low);
        refuse(node, "'%s' has the shape %s, and must have %s dimensions", what, shape_text(&x->shape).text,
               wanted);
    }
    return !failed(node);
}

bool expect_shape(Lowering *node, const Value *x, const char *what, Shape shape) {
    if (!shape_equal(&x->shape, &shape)) {
        refuse(node, "'%s' has the shape %s, and must have %s", what, shape_text(&x->shape).text,
               shape_text(&shape).text);
    }
    return !failed(node);
}

bool expect_integers(Lowering *node, const Value *x, const char *what) {
    if (dtype_is_float(x->dtype) || x->dtype == DTYPE_BOOL) {
        refuse(node, "'%s' is %s, and must have an integer type", what, dtype_name(x->dtype));
    }
    return !failed(node);
}

void shape_append(Lowering *node, Shape *shape, int64_t extent) {
    if (shape->rank == MAX_RANK) {
        refuse(node, "it needs a tensor of more than %d dimensions", MAX_RANK);
        return;
    }
    shape->dims[shape->rank++] = extent;
}

int64_t extent_product(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) || product > MAX_ELEMENTS ? MAX_ELEMENTS + 1 : product;
}

int64_t shape_product(const Shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) {
        product = extent_product(product, shape->dims[axis]);
    }
    return product;
}

Value *unsqueeze(Lowering *node, Value *x, Axes axes) {
    Shape shape = {0};
    int sources[MAX_RANK] = {0};
    int rank = x->shape.rank + __builtin_popcount(axes);
    for (int axis = 0, source = 0; axis < rank && !failed(node); axis++) {
        bool added = axes & axis_bit(axis) || source == x->shape.rank;
        shape_append(node, &shape, added ? 1 : x->shape.dims[source]);
        sources[shape.rank - 1] = added ? -1 : source++;
    }
    return axes ? build_arrange(node->graph, x, shape, sources) : x;
}

Value *squeeze(Lowering *node, Value *x, Axes axes) {
    Shape shape = {0};
    int sources[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes & axis_bit(axis))) {
            sources[shape.rank] = axis;
            shape.dims[shape.rank++] = x->shape.dims[axis];
        } else if (x->shape.dims[axis] != 1) {
            return refuse(node, "dimension %d of %s is not 1", axis, shape_text(&x->shape).text);
        }
    }
    return axes ? build_arrange(node->graph, x, shape, sources) : x;
}

Value *pick(Lowering *node, Value *x, int axis, int64_t index) {
    return squeeze(node, build_slice(node->graph, x, axis, index, 1, 1), axis_bit(axis));
}

Value *stack(Lowering *node, Value *const *parts, int count, int axis) {
    Value **raised = ARENA_ARRAY(node->scratch, Value *, count);
    for (int index = 0; index < count; index++) {
        raised[index] = unsqueeze(node, parts[index], axis_bit(axis));
    }
    return count ? build_concat(node->graph, raised, count, axis) : refuse(node, "there is nothing to stack");
}

Value *swap_axes(Lowering *node, Value *x, int first, int second) {
    int permutation[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        permutation[axis] = axis == first ? second : axis == second ? first : axis;
    }
    return first == second ? x : build_transpose(node->graph, x, permutation);
}

Value *along_axis(Lowering *node, Value *vector, int axis, int rank) {
    return unsqueeze(node, vector, axes_between(1, rank - axis));
}

void *table_allocate(Lowering *node, int64_t count) {
    enum { CELLS_FOR_A_NODE = 64 }; /* About as many as take a node's memory. */
    if (count > MAX_TABLE_LENGTH) {
        refuse(node, "it needs a table of %" PRId64 " entries, and the most is %d", count, MAX_TABLE_LENGTH);
    }
    return spend_nodes(node, count / CELLS_FOR_A_NODE) ? ARENA_ARRAY(node->scratch, int64_t, count) : NULL;
}

Value *table_along_axis(Lowering *node, const double *items, int64_t count, int axis, const Value *like) {
    Graph *graph = node->graph;
    Shape shape = {.rank = (int)larger(like->shape.rank - axis, 1)};
    for (int index = 0; index < shape.rank; index++) {
        shape.dims[index] = index ? 1 : count;
    }
    Tensor given = tensor_dense((void *)items, DTYPE_F64, shape);
    Tensor *table = ARENA_NEW(graph->arena, Tensor);
    if (failed(node) || !tensor_allocate(graph->arena, like->dtype, shape, table, graph->error)) {
        return graph->poison;
    }
    tensor_copy(table, &given);
    return build_constant(graph, table);
}

Value *within(Lowering *node, Value *term, const Value *x, const char *what) {
    Shape both;
    if (!shape_broadcast(&term->shape, &x->shape, &both) || !shape_equal(&both, &x->shape)) {
        return refuse(node, "'%s' has the shape %s, which does not broadcast to %s", what,
                      shape_text(&term->shape).text, shape_text(&x->shape).text);
    }
    return term;
}

Value *scalar_like(Lowering *node, const Value *like, double value) {
    return build_scalar(node->graph, like->dtype, value);
}

Value *keep_where(Lowering *node, Value *condition, Value *x, double otherwise) {
    return build_where(node->graph, condition, x, scalar_like(node, x, otherwise));
}

Value *lower_triangle(Lowering *node, int64_t rows, int64_t columns, int64_t offset) {
    Graph *graph = node->graph;
    Value *last = build_iota(graph, DTYPE_I64, rows, 0, 2);
    if (offset) {
        last = build_with_scalar(graph, MAP_ADD, last, (double)clamp(offset, -rows, columns));
    }
    return build_binary(graph, MAP_LESS_EQUAL, build_iota(graph, DTYPE_I64, columns, 1, 2), last);
}

Value *behind_copies(Value *x) {
    const char *const *copies = NAMES("Identity", "Cast", "CastLike");
    while (x->node->origin && x->node->rule->operand_count == 1 &&
           name_index(x->node->origin->op, copies) >= 0) {
        x = x->node->operands[0];
    }
    return x;
}
