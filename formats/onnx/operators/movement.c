/* Operators that cut, join, pad and mask tensors. */
#include "formats/onnx/operators/lowering.h"

static Value *lower_concat(Lowering *node) {
    attribute_require(node, "axis");
    int axis = attribute_axis(node, 0, node->inputs[0]->shape.rank);
    return build_concat(node->graph, node->inputs, node->input_count, axis);
}

bool split_along(Lowering *node, Value *x, int axis, Integers sizes, Value **parts) {
    int64_t extent = x->shape.dims[axis];
    int64_t start = 0;
    for (int index = 0; index < sizes.count && start <= extent && !failed(node); index++) {
        int64_t size = sizes.items[index] < 0 ? extent + 1 : smaller(sizes.items[index], extent + 1);
        if (start + size <= extent) {
            parts[index] = build_slice(node->graph, x, axis, start, size, 1);
        }
        start += size;
    }
    if (start != extent) {
        refuse(node, "the parts do not add up to dimension %d of %s", axis, shape_text(&x->shape).text);
    }
    return !failed(node);
}

Integers equal_parts(Lowering *node, int64_t extent, int64_t size, int count) {
    int64_t *sizes = ARENA_ARRAY(node->scratch, int64_t, count);
    for (int index = 0; index < count; index++) {
        sizes[index] = smaller(size, extent);
        extent -= sizes[index];
    }
    return (Integers){count, sizes};
}

static Value *lower_split(Lowering *node) {
    Value *x = node->inputs[0];
    int axis = attribute_axis(node, 0, x->shape.rank);
    int count = node->output_count;
    int64_t extent = x->shape.dims[axis];
    Integers sizes = input_integers(node, 1);
    int64_t parts = sizes.count ? sizes.count : attribute_integer(node, "num_outputs", count);
    if (parts != count || !count) {
        return refuse(node, "it makes %" PRId64 " parts, and has %d outputs", parts, count);
    }
    split_along(node, x, axis,
                sizes.count ? sizes : equal_parts(node, extent, ceil_divide(extent, count), count),
                node->outputs);
    return NULL;
}

static Value *slice_axis(Lowering *node, Value *x, int axis, Interval asked, int64_t step) {
    int64_t extent = x->shape.dims[axis];
    if (step == 0) {
        return refuse(node, "a step is 0");
    }
    step = clamp(step, -extent - 1, extent + 1);
    int64_t high = step > 0 ? extent : extent - 1;
    int64_t start = clamp(asked.start + (asked.start < 0 ? extent : 0), 0, high);
    int64_t end = clamp(asked.end + (asked.end < 0 ? extent : 0), step > 0 ? 0 : -1, high);
    int64_t count = larger(ceil_divide(end - start, step), 0);
    if (count == extent && (step == 1 || extent <= 1)) {
        return x;
    }
    return build_slice(node->graph, x, axis, count ? start : 0, count, count > 1 ? step : 1);
}

static Value *lower_slice(Lowering *node) {
    Value *x = node->inputs[0];
    int rank = x->shape.rank;
    Integers starts = input_integers(node, 1);
    Integers ends = input_integers(node, 2);
    Integers axes = input_integers(node, 3);
    Integers steps = input_integers(node, 4);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count)) {
        return refuse(node, "'starts', 'ends', 'axes' and 'steps' must have one length");
    }
    checked_axes(node, axes, rank);
    for (int index = 0; index < starts.count && !failed(node); index++) {
        int axis = checked_axis(node, axes.count ? axes.items[index] : index, rank);
        x = slice_axis(node, x, axis, (Interval){starts.items[index], ends.items[index]},
                       steps.count ? steps.items[index] : 1);
    }
    return x;
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

static int64_t wrapped(int64_t index, int64_t period) {
    return index - floor_divide(index, period) * period;
}

static int64_t padded_source(PadMode mode, int64_t index, int64_t extent) {
    if (mode == PAD_EDGE || extent == 1) {
        return clamp(index, 0, extent - 1);
    }
    if (mode == PAD_WRAP) {
        return wrapped(index, extent);
    }
    int64_t phase = wrapped(index, 2 * extent - 2);
    return smaller(phase, 2 * extent - 2 - phase);
}

static Value *pad_from_inside(Lowering *node, Value *x, int axis, PadMode mode, const int64_t *pads) {
    int64_t extent = x->shape.dims[axis];
    int64_t count = pads[0] + extent + pads[1];
    int64_t *sources = table_allocate(node, count);
    if (!sources || !extent) {
        return refuse(node, "only a constant can pad an empty axis");
    }
    for (int64_t index = 0; index < count; index++) {
        sources[index] = padded_source(mode, index - pads[0], extent);
    }
    return build_resample(node->graph, x, axis, sources, count);
}

static Value *pad_with(Lowering *node, Value *x, int axis, Value *filler, const int64_t *pads) {
    Graph *graph = node->graph;
    if (!filler || (filler->constant && tensor_real(filler->constant, 0) == 0)) {
        return build_embed(graph, x, axis, pads[0], pads[0] + x->shape.dims[axis] + pads[1], 1);
    }
    Value *parts[3];
    int count = 0;
    for (int part = 0; part < COUNT_OF(parts); part++) {
        Shape shape = x->shape;
        shape.dims[axis] = pads[part / 2];
        if (part == 1 || shape.dims[axis]) {
            parts[count++] = part == 1 ? x : build_broadcast(graph, filler, shape);
        }
    }
    return build_concat(graph, parts, count, axis);
}

/* Negative pads crop. */
static Value *crop(Lowering *node, Value *x, int axis, const int64_t *pads) {
    int64_t start = -smaller(pads[0], 0);
    int64_t count = x->shape.dims[axis] - start + smaller(pads[1], 0);
    return count == x->shape.dims[axis] ? x : build_slice(node->graph, x, axis, start, count, 1);
}

static Value *pad_filler(Lowering *node) {
    const Onnx__Attribute *older = proto_attribute(node->proto, "value");
    Value *filler = older ? attribute_value(node, older) : node->inputs[2];
    if (!filler || !shape_count(&filler->shape)) {
        return NULL;
    }
    return build_cast(node->graph, build_reshape(node->graph, filler, SCALAR_SHAPE), node->inputs[0]->dtype);
}

static Value *lower_pad(Lowering *node) {
    Value *x = node->inputs[0];
    int rank = x->shape.rank;
    PadMode mode = attribute_choice(node, "mode", NAMES("constant", "reflect", "edge", "wrap"));
    Integers all = input_integers(node, 1);
    Integers axes = input_integers(node, 3);
    Value *filler = pad_filler(node);
    int count = axes.count ? axes.count : rank;
    if (all.count != 2 * count) {
        return refuse(node, "'pads' must have %d numbers, and has %d", 2 * count, all.count);
    }
    checked_axes(node, axes, rank);
    for (int index = 0; index < count && !failed(node); index++) {
        int axis = checked_axis(node, axes.count ? axes.items[index] : index, rank);
        int64_t pads[2] = {clamp(all.items[index], -MAX_ELEMENTS, MAX_ELEMENTS),
                           clamp(all.items[count + index], -MAX_ELEMENTS, MAX_ELEMENTS)};
        x = crop(node, x, axis, pads);
        const int64_t added[2] = {larger(pads[0], 0), larger(pads[1], 0)};
        if (added[0] || added[1]) {
            x = mode == PAD_CONSTANT ? pad_with(node, x, axis, filler, added)
                                     : pad_from_inside(node, x, axis, mode, added);
        }
    }
    return x;
}

static Value *lower_triangular(Lowering *node) {
    Value *x = node->inputs[0];
    if (!expect_rank(node, x, "input", 2, MAX_RANK)) {
        return NULL;
    }
    const int64_t *matrix = &x->shape.dims[x->shape.rank - 2];
    int64_t offset = clamp(input_integer(node, 1, 0), -MAX_ELEMENTS, MAX_ELEMENTS);
    bool upper = attribute_integer(node, "upper", 1);
    Value *below = lower_triangle(node, matrix[0], matrix[1], offset - upper);
    return upper ? build_where(node->graph, below, scalar_like(node, x, 0), x)
                 : keep_where(node, below, x, 0);
}

static Value *lower_compress(Lowering *node) {
    Value *x = node->inputs[0];
    if (!proto_attribute(node->proto, "axis")) {
        x = build_reshape(node->graph, x, SHAPE(shape_count(&x->shape)));
    }
    int axis = attribute_axis(node, 0, x->shape.rank);
    const Tensor *condition = input_constant(node, 1);
    int64_t length = condition ? smaller(shape_count(&condition->shape), x->shape.dims[axis]) : 0;
    int64_t *kept = table_allocate(node, length);
    if (!kept) {
        return NULL;
    }
    int64_t count = 0;
    for (int64_t index = 0; index < length; index++) {
        kept[count] = index;
        count += tensor_integer(condition, index) != 0;
    }
    return build_resample(node->graph, x, axis, kept, count);
}

static Value *reverse_sequences(Lowering *node, Value *x, Value *lengths, int time_axis) {
    Graph *graph = node->graph;
    Value *times = build_iota(graph, DTYPE_I64, x->shape.dims[time_axis], time_axis, x->shape.rank);
    Value *ends = along_axis(node, build_cast(graph, lengths, DTYPE_I64), 1 - time_axis, x->shape.rank);
    Value *mirrored = build_subtract(graph, build_with_scalar(graph, MAP_SUBTRACT, ends, 1), times);
    Value *sources = build_where(graph, build_binary(graph, MAP_LESS, times, ends), mirrored, times);
    return build_take_along(graph, x, sources, time_axis);
}

static Value *lower_reverse_sequence(Lowering *node) {
    Value *x = node->inputs[0];
    int time_axis = (int)attribute_between(node, "time_axis", 0, 0, 1);
    attribute_between(node, "batch_axis", 1 - time_axis, 1 - time_axis, 1 - time_axis);
    expect_rank(node, x, "input", 2, MAX_RANK);
    expect_shape(node, node->inputs[1], "sequence_lens", SHAPE(x->shape.dims[1 - time_axis]));
    return reverse_sequences(node, x, node->inputs[1], time_axis);
}

const Operator MOVEMENT_OPERATORS[] = {
    {"Compress", lower_compress, 1, "input condition!", "axis"},
    {"Concat", lower_concat, 4, "inputs*", "axis"},
    {"Pad", lower_pad, 2, "data pads! constant_value? axes!?", "mode value"},
    {"ReverseSequence", lower_reverse_sequence, 1, "input sequence_lens", "batch_axis time_axis"},
    {"Slice", lower_slice, 1, "data starts! ends! axes!? steps!?", ""},
    {"Split", lower_split, 2, "input split!?", "axis num_outputs"},
    {"Trilu", lower_triangular, 1, "input k!?", "upper"},
    {0},
};
