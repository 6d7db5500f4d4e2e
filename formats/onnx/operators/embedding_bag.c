/* PyTorch exports EmbeddingBag as a Loop over the bags, each of which slices the indices, looks them up and
 * reduces the rows. Here that is one lookup and one reduction, whatever the offsets are. */
#include "formats/onnx/operators/lowering.h"
#include "ops/evaluate.h"

#include <string.h>

typedef struct {
    Value *table;
    Value *indices;
    Value *starts; /* Of each bag. */
    Value *ends;
    Value *weights; /* For each index, or NULL. */
    const Onnx__Node *reduction;
} Bags;

/* The body's node that gives `name`, if it has that operator. */
static const Onnx__Node *producer(const Onnx__Graph *body, const char *name, const char *op) {
    for (size_t index = 0; index < body->n_node; index++) {
        const Onnx__Node *node = body->node[index];
        if (!strcmp(proto_output(node, 0), name)) {
            return !op || proto_is_op(node, op) ? node : NULL;
        }
    }
    return NULL;
}

static const Onnx__Node *operand(const Onnx__Graph *body, const Onnx__Node *node, int index, const char *op) {
    return node ? producer(body, proto_input(node, index), op) : NULL;
}

/* A node's first input, if it comes from outside the loop and has that rank. */
static Value *outer_input(Lowering *loop, const Onnx__Node *node, int rank) {
    const Datum *datum = node ? scope_lookup(loop->scope, proto_input(node, 0)) : NULL;
    return datum && datum->tensor && datum->tensor->shape.rank == rank ? datum->tensor : NULL;
}

/* The vector whose entry for this iteration is a bound of the slice. */
static Value *bounds_of(Lowering *loop, const Onnx__Graph *body, const Onnx__Node *slice, int index) {
    const Onnx__Node *entry = operand(body, operand(body, slice, index, "Unsqueeze"), 0, "Gather");
    return entry && !strcmp(proto_input(entry, 1), body->input[0]->name) ? outer_input(loop, entry, 1) : NULL;
}

static bool is_zero(const Initial *initial) {
    return initial->kind == INITIAL_STORED && shape_count(&initial->stored.shape) == 1 &&
           tensor_real(&initial->stored, 0) == 0;
}

/* Whether it reduces just the first axis, and drops it. */
static bool reduces_rows(Lowering *loop, const Onnx__Graph *body, const Onnx__Node *node) {
    const Onnx__Attribute *keep = proto_attribute(node, "keepdims");
    const Onnx__Attribute *axes = proto_attribute(node, "axes");
    const Onnx__Node *constant = operand(body, node, 1, "Constant");
    const Onnx__Attribute *value = constant ? proto_attribute(constant, "value") : NULL;
    bool first = axes ? axes->n_ints == 1 && axes->ints[0] == 0
                      : value && value->t && is_zero(model_tensor(loop->importer->model, value->t));
    return first && keep && !keep->i &&
           name_index(node->op_type, NAMES("ReduceSum", "ReduceMean", "ReduceMax")) >= 0;
}

static bool match_bags(Lowering *loop, const Onnx__Graph *body, Bags *bags) {
    bags->reduction = body->n_output == 2 ? producer(body, body->output[1]->name, NULL) : NULL;
    if (!bags->reduction || body->n_input != 2 || !reduces_rows(loop, body, bags->reduction)) {
        return false;
    }
    const Onnx__Node *product = operand(body, bags->reduction, 0, "Mul");
    const Onnx__Node *lookup = operand(body, product ? product : bags->reduction, 0, "Gather");
    const Onnx__Node *slice = operand(body, lookup, 1, "Slice");
    const Onnx__Node *weights = operand(body, operand(body, product, 1, "Unsqueeze"), 0, "Slice");
    bags->table = outer_input(loop, lookup, 2);
    bags->indices = outer_input(loop, slice, 1);
    bags->starts = bounds_of(loop, body, slice, 1);
    bags->ends = bounds_of(loop, body, slice, 2);
    bags->weights = outer_input(loop, weights, 1);
    if (!bags->table || !bags->indices || !bags->starts || !bags->ends || (product && !bags->weights)) {
        return false;
    }
    const Onnx__Attribute *axis = proto_attribute(lookup, "axis");
    const Node *tail = bags->ends->node;
    bool adjoining =
        bags->ends->constant || (tail->rule->operand_count == 1 && tail->operands[0] == bags->starts);
    return (!axis || !axis->i) && adjoining && bags->starts->shape.dims[0] == bags->ends->shape.dims[0] + 1 &&
           input_integer(loop, 0, -1) == bags->ends->shape.dims[0];
}

/* The size of all bags if they are known to be equal and to cover the indices, or else 0. */
static int64_t common_size(Lowering *node, const Bags *bags) {
    int64_t count = bags->ends->shape.dims[0];
    int64_t total = bags->indices->shape.dims[0];
    const Tensor *starts =
        value_is_static(bags->starts) ? evaluate_constant(node->graph, bags->starts) : NULL;
    bool equal = starts && count && total % count == 0;
    for (int64_t bag = 0; equal && bag <= count; bag++) {
        equal = smaller(tensor_integer(starts, bag), total) == bag * (total / count);
    }
    return equal ? total / count : 0;
}

/* An index's bag is the number of starts at or before it. The first and last rows take what is in no bag. */
static Value *reduce_ragged(Lowering *node, const Bags *bags, Value *rows, Reduction reduction, bool mean) {
    Graph *graph = node->graph;
    int64_t count = bags->ends->shape.dims[0];
    int64_t total = bags->indices->shape.dims[0];
    Value *starts = build_with_scalar(graph, MAP_MINIMUM, bags->starts, (double)total);
    Value *ones = build_fill(graph, DTYPE_I64, starts->shape, 1);
    Value *marks = build_slice(graph, build_scatter_along(graph, REDUCE_SUM, ones, starts, 0, total + 1), 0,
                               0, total, 1);
    Value *owners = unsqueeze(node, build_cumulative_sum(graph, marks, 0, false), axis_bit(1));
    Value *reduced =
        build_slice(graph, build_scatter_along(graph, reduction, rows, owners, 0, count + 2), 0, 1, count, 1);
    Value *sizes = build_subtract(graph, build_slice(graph, starts, 0, 1, count, 1),
                                  build_slice(graph, starts, 0, 0, count, 1));
    sizes = unsqueeze(node, build_cast(graph, sizes, rows->dtype), axis_bit(1));
    if (mean) {
        return build_divide(graph, reduced, build_with_scalar(graph, MAP_MAXIMUM, sizes, 1));
    }
    return keep_where(node, build_with_scalar(graph, MAP_GREATER, sizes, 0), reduced, 0);
}

Value *lower_embedding_bag(Lowering *node, const Onnx__Graph *body) {
    Graph *graph = node->graph;
    Bags bags;
    if (!match_bags(node, body, &bags)) {
        return NULL;
    }
    bool mean = proto_is_op(bags.reduction, "ReduceMean");
    Reduction reduction = proto_is_op(bags.reduction, "ReduceMax") ? REDUCE_MAX : REDUCE_SUM;
    int64_t size = common_size(node, &bags);
    Shape shape = size ? SHAPE(bags.ends->shape.dims[0], size) : bags.indices->shape;
    Value *rows = build_take(graph, bags.table, build_reshape(graph, bags.indices, shape), 0);
    if (bags.weights) {
        rows = build_multiply(
            graph, rows, unsqueeze(node, build_reshape(graph, bags.weights, shape), axis_bit(shape.rank)));
    }
    if (!size) {
        return reduce_ragged(node, &bags, rows, reduction, mean);
    }
    return mean ? build_mean(graph, rows, axis_bit(1), false)
                : build_reduce(graph, reduction, rows, axis_bit(1), false);
}
