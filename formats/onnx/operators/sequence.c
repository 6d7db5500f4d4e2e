/* Sequences of tensors, whose lengths and positions are known when the model is compiled. */
#include "formats/onnx/operators/lowering.h"

/* The node's output: a sequence with room for `count` tensors. NULL on failure. */
static Value **new_sequence(Lowering *node, int64_t count) {
    enum { ITEMS_FOR_A_NODE = 64 }; /* About as many pointers as take a node's memory. */
    if (!spend_nodes(node, count / ITEMS_FOR_A_NODE)) {
        return NULL;
    }
    Sequence *sequence = ARENA_NEW(node->graph->arena, Sequence);
    sequence->count = (int)count;
    sequence->items = ARENA_ARRAY(node->graph->arena, Value *, count);
    node->output_sequences[0] = sequence;
    return sequence->items;
}

static Value *lower_construct(Lowering *node) {
    Value **items = new_sequence(node, node->input_count);
    for (int index = 0; items && index < node->input_count; index++) {
        items[index] = node->inputs[index];
    }
    return NULL;
}

static Value *lower_length(Lowering *node) {
    return build_scalar(node->graph, DTYPE_I64, node->input_sequences[0]->count);
}

/* A position from -count up to `last`, which is also the default. */
static int read_position(Lowering *node, int input, int last) {
    int count = node->input_sequences[0]->count;
    int64_t position = input_integer(node, input, last);
    if (position < -count || position > last || last < 0) {
        refuse(node, "position %" PRId64 " is outside a sequence of %d", position, count);
        return 0;
    }
    return (int)(position < 0 ? position + count : position);
}

static Value *lower_at(Lowering *node) {
    const Sequence *sequence = node->input_sequences[0];
    int position = read_position(node, 1, sequence->count - 1);
    return failed(node) ? NULL : sequence->items[position];
}

static Value *lower_insert(Lowering *node) {
    const Sequence *old = node->input_sequences[0];
    int position = read_position(node, 2, old->count);
    Value **items = new_sequence(node, old->count + 1);
    for (int index = 0; items && index <= old->count; index++) {
        items[index] = index == position ? node->inputs[1] : old->items[index - (index > position)];
    }
    return NULL;
}

static Value *lower_erase(Lowering *node) {
    const Sequence *old = node->input_sequences[0];
    int position = read_position(node, 1, old->count - 1);
    Value **items = new_sequence(node, old->count - 1);
    for (int index = 0; items && index < old->count - 1; index++) {
        items[index] = old->items[index + (index >= position)];
    }
    return NULL;
}

static Value *lower_split(Lowering *node) {
    Value *x = node->inputs[0];
    const Value *split = node->inputs[1];
    int axis = attribute_axis(node, 0, x->shape.rank);
    Integers sizes = input_integers(node, 1);
    if (!split || !split->shape.rank) {
        int64_t size = input_integer(node, 1, 1);
        if (size < 1) {
            return refuse(node, "the parts' size must be positive");
        }
        int64_t count = ceil_divide(x->shape.dims[axis], size);
        sizes = equal_parts(node, x->shape.dims[axis], size, spend_nodes(node, count) ? (int)count : 0);
    }
    Value **items = new_sequence(node, sizes.count);
    if (!items || !split_along(node, x, axis, sizes, items)) {
        return NULL;
    }
    for (int index = 0; !split && !attribute_integer(node, "keepdims", 1) && index < sizes.count; index++) {
        items[index] = squeeze(node, items[index], axis_bit(axis));
    }
    return NULL;
}

static Value *lower_concat(Lowering *node) {
    const Sequence *sequence = node->input_sequences[0];
    if (!attribute_require(node, "axis") || !sequence->count || !spend_nodes(node, sequence->count)) {
        return refuse(node, "the sequence is empty");
    }
    bool stacks = attribute_integer(node, "new_axis", 0);
    int axis = attribute_axis(node, 0, sequence->items[0]->shape.rank + stacks);
    return stacks ? stack(node, sequence->items, sequence->count, axis)
                  : build_concat(node->graph, sequence->items, sequence->count, axis);
}

const Operator SEQUENCE_OPERATORS[] = {
    {"ConcatFromSequence", lower_concat, 1, "sequence#", "axis new_axis"},
    {"SequenceAt", lower_at, 1, "sequence# position!", ""},
    {"SequenceConstruct", lower_construct, 1, "inputs*", ""},
    {"SequenceEmpty", lower_construct, 1, "", "dtype"},
    {"SequenceErase", lower_erase, 1, "sequence# position!?", ""},
    {"SequenceInsert", lower_insert, 1, "sequence# tensor position!?", ""},
    {"SequenceLength", lower_length, 1, "sequence#^", ""},
    {"SplitToSequence", lower_split, 1, "input split!?", "axis keepdims"},
    {0},
};
