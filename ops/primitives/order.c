/* The primitives that go through a whole axis in order: running sums, and sorting. */
#include "ops/build.h"
#include "ops/kernels/sort.h"
#include "ops/primitives/elementwise/formulas.h"

#include <stdlib.h>

enum { SHORTEST_RADIX_SORT = 32 }; /* Below this, clearing the counts takes longer than a heap. */

static int whole_axis(const Node *node) {
    int axis = 0;
    while (node->rule->factors[node->rule->operands[0].factors[axis]].kind != FACTOR_WHOLE) {
        axis++;
    }
    return axis;
}

static bool goes_backward(const Node *node) {
    return *(const bool *)node->attributes;
}

static void each_line(const Call *call, void (*run)(Row to, Row from, int64_t length, bool backward)) {
    const Tensor *from = &call->operands[0];
    const Tensor *to = &call->results[0];
    const int axis = whole_axis(call->node);
    const Shape lines = shape_keep(&to->shape, ~axis_bit(axis));
    int64_t position[MAX_RANK] = {0};
    for (bool more = shape_count(&to->shape) > 0; more; more = shape_next(&lines, position)) {
        run((Row){tensor_at(to, position), to->dtype, to->strides[axis]},
            (Row){tensor_at(from, position), from->dtype, from->strides[axis]}, to->shape.dims[axis],
            goes_backward(call->node));
    }
}

static void sum_line(Row to, Row from, int64_t length, bool backward) {
    double real = 0;
    int64_t integer = 0;
    for (int64_t done = 0; done < length; done++) {
        int64_t at = backward ? length - 1 - done : done;
        if (dtype_is_float(from.dtype)) {
            real += element_real(row_after(from, at).data, from.dtype);
            element_set_real(row_after(to, at).data, to.dtype, real);
        } else {
            integer = wrapping_add(integer, element_integer(row_after(from, at).data, from.dtype));
            element_set_integer(row_after(to, at).data, to.dtype, integer);
        }
    }
}

static void cumulative_sum(const Call *call) {
    each_line(call, sum_line);
}

static void cumulative_sum_gradient(Graph *graph, Pullback *pullback) {
    pullback->gradients[0] = build_cumulative_sum(graph, pullback->cotangents[0], whole_axis(pullback->node),
                                                  !goes_backward(pullback->node));
}

/* A heap of indices into `keys`. It sorts in place, which qsort does not promise, and a step must not
 * allocate. */
typedef struct {
    int64_t *indices;
    int64_t stride;
    Row keys;
    bool descending;
} Heap;

/* NaN counts as the largest number. */
static int compare_keys(Row keys, int64_t a, int64_t b) {
    if (keys.dtype == DTYPE_I64 || keys.dtype == DTYPE_U64) {
        int64_t flip = keys.dtype == DTYPE_U64 ? INT64_MIN : 0;
        int64_t x = element_integer(row_after(keys, a).data, keys.dtype) ^ flip;
        int64_t y = element_integer(row_after(keys, b).data, keys.dtype) ^ flip;
        return (x > y) - (x < y);
    }
    double x = element_real(row_after(keys, a).data, keys.dtype);
    double y = element_real(row_after(keys, b).data, keys.dtype);
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

static bool comes_later(const Heap *heap, int64_t a, int64_t b) {
    int order = compare_keys(heap->keys, a, b);
    return order ? (order > 0) != heap->descending : a > b;
}

static void sink(const Heap *heap, int64_t index, int64_t place, int64_t size) {
    for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
        const int64_t *children = &heap->indices[child * heap->stride];
        child += child + 1 < size && comes_later(heap, children[heap->stride], children[0]);
        if (!comes_later(heap, heap->indices[child * heap->stride], index)) {
            break;
        }
        heap->indices[place * heap->stride] = heap->indices[child * heap->stride];
        place = child;
    }
    heap->indices[place * heap->stride] = index;
}

static void sort_line(Row to, Row from, int64_t length, bool backward) {
    const Heap heap = {.indices = to.data, .stride = to.stride, .keys = from, .descending = backward};
    for (int64_t place = length - 1; place >= 0; place--) {
        sink(&heap, place, place, length);
    }
    for (int64_t size = length - 1; size > 0; size--) {
        int64_t displaced = heap.indices[size * heap.stride];
        heap.indices[size * heap.stride] = heap.indices[0];
        sink(&heap, displaced, 0, size);
    }
}

static void argsort(const Call *call) {
    each_line(call, sort_line);
}

/* It takes one long line of integers. */
static int64_t radix_scratch_bytes(const Call *call) {
    const Tensor *keys = &call->operands[0];
    const bool suits = keys->shape.rank == 1 && keys->shape.dims[0] >= SHORTEST_RADIX_SORT &&
                       !dtype_is_float(keys->dtype) && keys->dtype != DTYPE_U64;
    return suits ? radix_sort_scratch_bytes(keys->shape.dims[0]) : -1;
}

static void argsort_by_radix(const Call *call) {
    const Tensor *keys = &call->operands[0];
    const Tensor *places = &call->results[0];
    radix_sort((Row){places->data, places->dtype, places->strides[0]},
               (Row){keys->data, keys->dtype, keys->strides[0]}, keys->shape.dims[0],
               goes_backward(call->node), call->scratch);
}

static const FastKernel argsort_fast = {.scratch_bytes = radix_scratch_bytes, .run = argsort_by_radix};

static const Op op_cumulative_sum = {
    .name = "cumulative_sum", .gradient = cumulative_sum_gradient, .reference = cumulative_sum};
static const Op op_argsort = {.name = "argsort", .reference = argsort, .fast = &argsort_fast};

static Value *build_along_whole_axis(Graph *graph, const Op *op, Value *x, int axis, bool backward) {
    if (!op_check_axis(graph, x, axis)) {
        return graph->poison;
    }
    const bool sums = op == &op_cumulative_sum;
    Rule rule = {.operand_count = 1, .result_count = 1, .linear = sums, .flops = 10};
    rule.operands[0] = rule.results[0] = rule_add_factors(&rule, &x->shape);
    rule.factors[axis].kind = FACTOR_WHOLE;
    return op_apply(graph, &(NodeSpec){.op = op,
                                       .rule = &rule,
                                       .operands = {x},
                                       .dtypes = {sums ? x->dtype : DTYPE_I64},
                                       .attributes = &backward,
                                       .attributes_size = sizeof backward})[0];
}

Value *build_cumulative_sum(Graph *graph, Value *x, int axis, bool reverse) {
    return build_along_whole_axis(graph, &op_cumulative_sum, x, axis, reverse);
}

Value *build_argsort(Graph *graph, Value *x, int axis, bool descending) {
    return build_along_whole_axis(graph, &op_argsort, x, axis, descending);
}
