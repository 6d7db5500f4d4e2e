#include "tests/support/fast_kernels.h"

#include "ops/evaluate.h"
#include "ops/kernels/instruction_set.h"
#include "tests/support/blocks.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

/* Fills it with NaN. False if the kernel declines the call. */
static bool give_scratch(Call *call) {
    int64_t bytes = call->node->op->fast->scratch_bytes(call);
    if (bytes >= 0) {
        call->scratch = arena_allocate_bulk(test_arena, bytes, test_error);
        REQUIRE(call->scratch);
        memset(call->scratch, 0xff, bytes);
    }
    return bytes >= 0;
}

Call fast_call(const Node *node, const Tensor *operands, int threads) {
    const FastKernel *fast = node->op->fast;
    Call call = op_whole_call(node, operands, test_error);
    call.threads = threads;
    for (int index = 0; index < node->rule->result_count; index++) {
        Tensor result = zero_tensor(call.results[index].dtype, call.results[index].shape);
        int order[MAX_RANK];
        bool ordered = fast->result_order && fast->result_order(&call, index, order);
        call.results[index] =
            ordered ? tensor_ordered(result.data, result.dtype, result.shape, order) : result;
    }
    REQUIRE(give_scratch(&call));
    return call;
}

static Call scrambled_call(const Node *node, const Tensor *operands, int threads, Dice *dice) {
    Call call = op_whole_call(node, operands, test_error);
    call.threads = threads;
    for (int index = 0; index < node->rule->operand_count; index++) {
        call.operands[index] = random_block(dice, operands[index].dtype, operands[index].shape);
        tensor_copy(&call.operands[index], &operands[index]);
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        call.results[index] = random_block(dice, call.results[index].dtype, call.results[index].shape);
    }
    return give_scratch(&call) ? call : fast_call(node, operands, threads);
}

static double run_error(const Call *call, const Tensor *known) {
    const Node *node = call->node;
    for (int index = 0; index < node->rule->result_count; index++) {
        tensor_fill(&call->results[index], NAN);
    }
    node->op->fast->run(call);
    double worst = 0;
    for (int index = 0; index < node->rule->result_count; index++) {
        worst = fmax(worst, tensor_distance(&call->results[index], &known[node->results[index]->id], 1));
    }
    return worst;
}

double fast_kernel_error(const Graph *graph, const Node *node, Dice *dice) {
    Tensor *known = ARENA_ARRAY(test_arena, Tensor, graph->values.count);
    for (int index = 0; index < graph->variables.count; index++) {
        known[graph->variables.items[index]->id] = graph->variables.items[index]->variable->initial.stored;
    }
    REQUIRE(evaluate_values(graph, node->results, node->rule->result_count, known, test_arena, test_error));
    Tensor operands[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = known[node->operands[index]->id];
    }
    double worst = 0;
    const InstructionSet widest = instruction_set();
    for (InstructionSet set = INSTRUCTIONS_BASELINE; set <= widest; set++) {
        instruction_set_limit(set);
        const int threads = (int)dice_between(dice, 2, 4);
        const bool plain_alone = dice_chance(dice, 0.5);
        Call plain = fast_call(node, operands, plain_alone ? 1 : threads);
        Call scrambled = scrambled_call(node, operands, plain_alone ? threads : 1, dice);
        worst = fmax(worst, fmax(run_error(&plain, known), run_error(&scrambled, known)));
    }
    return worst;
}
