#include "tests/support/calls.h"

#include "core/integer.h"
#include "tests/support/blocks.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static Tensor block_of(const Tensor *whole, const int64_t *starts, const Shape *shape) {
    Tensor view = *whole;
    for (int axis = 0; axis < shape->rank; axis++) {
        view = tensor_slice(&view, axis, starts[axis], shape->dims[axis]);
    }
    return view;
}

static Tensor fresh_block(Dice *dice, DType dtype, Shape shape, BlockOrder order, int spatial) {
    if (order == ORDER_ANY && shape_count(&shape) > 0) {
        return random_block(dice, dtype, shape);
    }
    int axes[MAX_RANK] = {0};
    for (int place = 1; place < shape.rank; place++) {
        int shift = order == ORDER_CHANNELS_LAST ? shape.rank - 1 - spatial : 0;
        axes[place] = 1 + (place - 1 + shift) % (shape.rank - 1);
    }
    return tensor_ordered(zero_tensor(dtype, shape).data, dtype, shape, axes);
}

static Interval random_interval(Dice *dice, int64_t extent) {
    int64_t start = dice_between(dice, 0, extent / 2);
    return dice_chance(dice, 0.7) ? (Interval){0, extent}
                                  : (Interval){start, dice_between(dice, start, extent)};
}

static Shape operand_block(Dice *dice, const Call *whole, int operand, const Interval *blocks,
                           int64_t *starts) {
    const Rule *rule = whole->node->rule;
    Shape shape = whole->operands[operand].shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Interval block = blocks[rule->operands[operand].factors[axis]];
        Window window = rule_window(rule, operand, axis);
        if (window.scale) {
            block = window_reach(window, block, shape.dims[axis]);
            block.start = larger(block.start - dice_between(dice, 0, 1), 0);
            block.end = smaller(block.end + dice_between(dice, 0, 1), shape.dims[axis]);
        }
        starts[axis] = block.start;
        shape.dims[axis] = block.end - block.start;
    }
    return shape;
}

Call random_block_call(Dice *dice, const Call *whole, BlockOrder order) {
    const Rule *rule = whole->node->rule;
    Interval blocks[MAX_FACTORS] = {0};
    int spatial = 0;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        bool cut = rule->factors[factor].kind == FACTOR_FREE && mapping_axis(&rule->results[0], factor) >= 0;
        int64_t extent = rule->factors[factor].extent;
        blocks[factor] = cut ? random_interval(dice, extent) : (Interval){0, extent};
        spatial += rule->factors[factor].indexed;
    }
    Call call = {.node = whole->node, .threads = 1, .error = test_error};
    for (int operand = 0; operand < rule->operand_count; operand++) {
        Shape shape = operand_block(dice, whole, operand, blocks, call.operand_starts[operand]);
        Tensor view = block_of(&whole->operands[operand], call.operand_starts[operand], &shape);
        call.operands[operand] = fresh_block(dice, view.dtype, shape, order, spatial);
        tensor_copy(&call.operands[operand], &view);
    }
    for (int result = 0; result < rule->result_count; result++) {
        Shape shape = whole->results[result].shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            Interval block = blocks[rule->results[result].factors[axis]];
            call.result_starts[result][axis] = block.start;
            shape.dims[axis] = block.end - block.start;
        }
        call.results[result] = fresh_block(dice, whole->results[result].dtype, shape, order, spatial);
        tensor_fill(&call.results[result], 12345);
    }
    return call;
}

void *poisoned_scratch(int64_t bytes) {
    void *memory = NULL;
    REQUIRE(bytes >= 0 && posix_memalign(&memory, 64, larger(bytes, 1)) == 0);
    return memset(memory, 0xff, bytes);
}

void run_fast_kernel(Call *call) {
    const FastKernel *fast = call->node->op->fast;
    call->scratch = poisoned_scratch(fast->scratch_bytes(call));
    fast->run(call);
    free(call->scratch);
    call->scratch = NULL;
}

/* Of the finite elements of a dense tensor, and at least 1. */
static double largest_size(const Tensor *tensor) {
    double size = 1;
    int64_t bytes = tensor_bytes(tensor);
    for (int64_t offset = 0; offset < bytes; offset += dtype_size(tensor->dtype)) {
        double element = fabs(element_real((char *)tensor->data + offset, tensor->dtype));
        size = isfinite(element) ? fmax(size, element) : size;
    }
    return size;
}

double block_call_error(const Call *call, const Call *whole) {
    double worst = 0;
    for (int result = 0; result < call->node->rule->result_count; result++) {
        const Tensor *got = &call->results[result];
        Tensor expected = block_of(&whole->results[result], call->result_starts[result], &got->shape);
        worst = fmax(worst, tensor_distance(got, &expected, largest_size(&whole->results[result])));
    }
    return worst;
}

Call reference_call(const Graph *graph, const Node *node) {
    Tensor operands[MAX_OPERANDS] = {0};
    for (int operand = 0; operand < node->rule->operand_count; operand++) {
        operands[operand] = reference_value(graph, node->operands[operand]);
    }
    Call call = op_whole_call(node, operands, test_error);
    for (int result = 0; result < node->rule->result_count; result++) {
        call.results[result] = zero_tensor(node->results[result]->dtype, node->results[result]->shape);
    }
    node->op->reference(&call);
    return call;
}
