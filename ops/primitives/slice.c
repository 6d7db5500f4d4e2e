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

/* From its first element to its last. */
static Interval piece_span(Piece piece, int axis) {
    const int64_t count = piece.value->shape.dims[axis];
    const int64_t last = piece.start + larger(count - 1, 0) * piece.step;
    return (Interval){smaller(piece.start, last), larger(piece.start, last) + (count > 0)};
}

/* Any number of pieces, each of which lies past the one before. More than a node has operands are joined in
 * groups first, which changes `pieces`. */
static Value *build_in_order(Graph *graph, Piece *pieces, int count, int axis, int64_t extent) {
    while (count > MAX_OPERANDS && !graph_failed(graph)) {
        int joined = 0;
        for (int first = 0; first < count; first += MAX_OPERANDS) {
            const int size = (int)smaller(MAX_OPERANDS, count - first);
            const int64_t start = piece_span(pieces[first], axis).start;
            const int64_t end = piece_span(pieces[first + size - 1], axis).end;
            for (int index = first; index < first + size; index++) {
                pieces[index].start -= start;
            }
            Value *group = build_assemble(graph, pieces + first, size, axis, end - start);
            pieces[joined++] = (Piece){.value = group, .start = start, .step = 1};
        }
        count = joined;
    }
    return graph_failed(graph) ? graph->poison : build_assemble(graph, pieces, count, axis, extent);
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
    Piece *pieces = ARENA_ARRAY(graph->arena, Piece, count);
    int64_t extent = 0;
    for (int index = 0; index < count; index++) {
        Value *part = parts[index];
        if (!op_check_axis(graph, part, axis) || !check_joinable(graph, parts[0], part, axis)) {
            return graph->poison;
        }
        pieces[index] = (Piece){.value = part, .start = extent, .step = 1};
        extent += part->shape.dims[axis];
    }
    return build_in_order(graph, pieces, count, axis, extent);
}

static bool pieces_overlap(Piece a, Piece b, int axis) {
    const Interval first = piece_span(a, axis);
    const Interval second = piece_span(b, axis);
    const bool apart = first.end <= second.start || second.end <= first.start;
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

static bool is_embedding(const Value *x) {
    return x->node->op == &op_assemble && x->node->rule->operand_count == 1;
}

/* 1 if y's piece lies past x's, -1 if it lies before, and else 0. */
static int embedding_order(const Value *x, const Value *y) {
    const int axis = slice_axis(x->node);
    if (slice_axis(y->node) != axis) {
        return 0;
    }
    const Interval first = piece_span(assembled_piece(x->node, 0), axis);
    const Interval second = piece_span(assembled_piece(y->node, 0), axis);
    return (first.end <= second.start) - (second.end <= first.start);
}

bool embeddings_continue(Value *const *terms, int count, const Value *next) {
    if (!is_embedding(next) || count == 0) {
        return is_embedding(next);
    }
    const int order = embedding_order(terms[count - 1], next);
    return order != 0 && (count == 1 || order == embedding_order(terms[0], terms[1]));
}

Value *build_embeddings_sum(Graph *graph, Value *const *terms, int count) {
    if (count == 1) {
        return terms[0];
    }
    const int axis = slice_axis(terms[0]->node);
    const bool rising = embedding_order(terms[0], terms[1]) > 0;
    Piece *pieces = ARENA_ARRAY(graph->arena, Piece, count);
    for (int index = 0; index < count; index++) {
        pieces[rising ? index : count - 1 - index] = assembled_piece(terms[index]->node, 0);
    }
    return build_in_order(graph, pieces, count, axis, terms[0]->shape.dims[axis]);
}
