#include "ops/primitives/slice.h"

#include "core/integer.h"
#include "ops/build.h"

#include <inttypes.h>
#include <stdlib.h>

/* A value that lies in a longer one from `start`, `step` apart. */
typedef struct {
    Value *value;
    int64_t start;
    int64_t step;
} Piece;

static Window slice_window(int64_t start, int64_t step) {
    return (Window){.scale = 1, .step = step, .low = start, .high = start};
}

int slice_axis(const Node *node) {
    int axis = 0;
    while (!node->rule->operands[0].windows[axis]) {
        axis++;
    }
    return axis;
}

static Piece assembled_piece(const Node *node, int operand) {
    Window window = window_invert(rule_window(node->rule, operand, slice_axis(node)));
    return (Piece){.value = node->operands[operand], .start = window.low, .step = window.step};
}

static Tensor stepped(const Tensor *tensor, int axis, int64_t start, int64_t count, int64_t step) {
    Tensor view = tensor_slice(tensor, axis, count ? start : 0, count);
    view.strides[axis] *= step;
    return view;
}

static bool slice_view(const Call *call, Tensor *view) {
    int axis = slice_axis(call->node);
    Window window = rule_window(call->node->rule, 0, axis);
    int64_t first = window.low + call->result_starts[0][axis] * window.step - call->operand_starts[0][axis];
    *view = stepped(&call->operands[0], axis, first, call->results[0].shape.dims[axis], window.step);
    return true;
}

void assemble_places(const Call *call, int operand, Tensor *to, Tensor *from) {
    int axis = slice_axis(call->node);
    Piece piece = assembled_piece(call->node, operand);
    int64_t start = call->result_starts[0][axis];
    Interval block = {start, start + call->results[0].shape.dims[axis]};
    Interval reach =
        window_reach(rule_window(call->node->rule, operand, axis), block, piece.value->shape.dims[axis]);
    int64_t count = reach.end - reach.start;
    *from =
        stepped(&call->operands[operand], axis, reach.start - call->operand_starts[operand][axis], count, 1);
    *to = stepped(&call->results[0], axis, piece.start + reach.start * piece.step - start, count, piece.step);
}

static void assemble(const Call *call) {
    Tensor to[MAX_OPERANDS];
    Tensor from[MAX_OPERANDS];
    int64_t covered = 0;
    for (int index = 0; index < call->node->rule->operand_count; index++) {
        assemble_places(call, index, &to[index], &from[index]);
        covered += shape_count(&to[index].shape);
    }
    if (covered < shape_count(&call->results[0].shape)) {
        tensor_fill(&call->results[0], 0);
    }
    for (int index = 0; index < call->node->rule->operand_count; index++) {
        if (to[index].data != from[index].data) {
            tensor_copy(&to[index], &from[index]);
        }
    }
}

static void slice_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    int axis = slice_axis(node);
    Window window = rule_window(node->rule, 0, axis);
    pullback->gradients[0] = build_embed(graph, pullback->cotangents[0], axis, window.low,
                                         node->operands[0]->shape.dims[axis], window.step);
}

static void assemble_gradient(Graph *graph, Pullback *pullback) {
    int axis = slice_axis(pullback->node);
    for (int index = 0; index < pullback->node->rule->operand_count; index++) {
        if (pullback->wanted[index]) {
            Piece piece = assembled_piece(pullback->node, index);
            pullback->gradients[index] = build_slice(graph, pullback->cotangents[0], axis, piece.start,
                                                     piece.value->shape.dims[axis], piece.step);
        }
    }
}

const Op op_slice = {
    .name = "slice", .gradient = slice_gradient, .reference = op_copy_view, .view = slice_view};
const Op op_assemble = {.name = "assemble", .gradient = assemble_gradient, .reference = assemble};

/* Checks a slice of a dimension. One of at most one element gets a plain start and step. */
static bool settle_slice(Graph *graph, Piece *piece, int64_t count, int64_t extent) {
    piece->start = count == 0 ? 0 : piece->start;
    piece->step = count <= 1 ? 1 : piece->step;
    bool inside =
        count >= 0 && piece->step != 0 && piece->step >= -MAX_ELEMENTS && piece->step <= MAX_ELEMENTS;
    if (inside && count > 0) {
        int64_t room = piece->step > 0 ? extent - 1 - larger(piece->start, 0) : piece->start;
        inside = piece->start >= 0 && piece->start < extent && count - 1 <= room / llabs(piece->step);
    }
    if (!inside) {
        graph_refuse(graph,
                     "%" PRId64 " elements from %" PRId64 " in steps of %" PRId64
                     " do not fit a dimension of %" PRId64,
                     count, piece->start, piece->step, extent);
    }
    return inside;
}

Value *build_slice(Graph *graph, Value *x, int axis, int64_t start, int64_t count, int64_t step) {
    Piece piece = {.start = start, .step = step};
    if (!op_check_axis(graph, x, axis) || !settle_slice(graph, &piece, count, x->shape.dims[axis])) {
        return graph->poison;
    }
    if (count == x->shape.dims[axis] && piece.step == 1) {
        return x;
    }
    Shape shape = x->shape;
    shape.dims[axis] = count;
    Rule rule = {.operand_count = 1, .result_count = 1, .linear = 1};
    rule.operands[0] = rule.results[0] = rule_add_factors(&rule, &shape);
    rule_add_window(&rule, 0, axis, slice_window(piece.start, piece.step));
    return op_apply(graph,
                    &(NodeSpec){.op = &op_slice, .rule = &rule, .operands = {x}, .dtypes = {x->dtype}})[0];
}

static Value *build_assemble(Graph *graph, const Piece *pieces, int count, int axis, int64_t extent) {
    Shape shape = pieces[0].value->shape;
    if (count == 1 && shape.dims[axis] == extent && pieces[0].step == 1) {
        return pieces[0].value;
    }
    shape.dims[axis] = extent;
    Rule rule = {.operand_count = count, .result_count = 1, .linear = (1U << count) - 1, .additive = true};
    rule.results[0] = rule_add_factors(&rule, &shape);
    NodeSpec spec = {.op = &op_assemble, .rule = &rule, .dtypes = {pieces[0].value->dtype}};
    for (int index = 0; index < count; index++) {
        spec.operands[index] = pieces[index].value;
        rule.operands[index] = rule.results[0];
        rule_add_window(&rule, index, axis,
                        window_invert(slice_window(pieces[index].start, pieces[index].step)));
    }
    return op_apply(graph, &spec)[0];
}

Value *build_embed(Graph *graph, Value *x, int axis, int64_t start, int64_t extent, int64_t step) {
    Piece piece = {.value = x, .start = start, .step = step};
    if (!op_check_axis(graph, x, axis) || !settle_slice(graph, &piece, x->shape.dims[axis], extent)) {
        return graph->poison;
    }
    return build_assemble(graph, &piece, 1, axis, extent);
}

static bool check_joinable(Graph *graph, const Value *first, const Value *part, int axis) {
    Shape matching = part->shape;
    matching.dims[axis] = first->shape.dims[axis];
    if (part->dtype != first->dtype || !shape_equal(&matching, &first->shape)) {
        graph_refuse(graph, "cannot join %s %s and %s %s along axis %d", dtype_name(first->dtype),
                     shape_text(&first->shape).text, dtype_name(part->dtype), shape_text(&part->shape).text,
                     axis);
    }
    return !graph_failed(graph);
}

Value *build_concat(Graph *graph, Value *const *parts, int count, int axis) {
    if (count < 1) {
        return graph_refuse(graph, "there is nothing to join");
    }
    /* More parts than a node has operands are joined in groups first. */
    const int group = (int)ceil_divide(count, MAX_OPERANDS);
    Piece pieces[MAX_OPERANDS] = {{.value = parts[0]}};
    int piece_count = 0;
    int64_t extent = 0;
    for (int first = 0; first < count; first += group) {
        Value *part = group == 1
                          ? parts[first]
                          : build_concat(graph, parts + first, (int)smaller(group, count - first), axis);
        if (!op_check_axis(graph, part, axis) || !check_joinable(graph, parts[0], part, axis)) {
            return graph->poison;
        }
        pieces[piece_count++] = (Piece){.value = part, .start = extent, .step = 1};
        extent += part->shape.dims[axis];
    }
    return build_assemble(graph, pieces, piece_count, axis, extent);
}

static bool pieces_overlap(Piece a, Piece b, int axis) {
    int64_t a_last = a.start + (a.value->shape.dims[axis] - 1) * a.step;
    int64_t b_last = b.start + (b.value->shape.dims[axis] - 1) * b.step;
    bool apart = larger(a.start, a_last) < smaller(b.start, b_last) ||
                 larger(b.start, b_last) < smaller(a.start, a_last);
    return !apart && (a.start - b.start) % greatest_common_divisor(llabs(a.step), llabs(b.step)) == 0;
}

Value *build_assembled_sum(Graph *graph, const Value *x, const Value *y) {
    const Node *left = x->node;
    const Node *right = y->node;
    if (left->op != &op_assemble || right->op != &op_assemble || slice_axis(left) != slice_axis(right) ||
        left->rule->operand_count + right->rule->operand_count > MAX_OPERANDS) {
        return NULL;
    }
    const int axis = slice_axis(left);
    Piece pieces[MAX_OPERANDS] = {{.value = left->operands[0]}};
    int count = 0;
    for (; count < left->rule->operand_count; count++) {
        pieces[count] = assembled_piece(left, count);
    }
    for (int index = 0; index < right->rule->operand_count; index++) {
        const Piece piece = assembled_piece(right, index);
        for (int earlier = 0; earlier < count; earlier++) {
            if (pieces_overlap(pieces[earlier], piece, axis)) {
                return NULL;
            }
        }
        pieces[count++] = piece;
    }
    return build_assemble(graph, pieces, count, axis, x->shape.dims[axis]);
}
