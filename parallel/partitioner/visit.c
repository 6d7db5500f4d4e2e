/* A node's turn: whether it runs now, with which cuts, and which partial sums pass through it. */
#include "core/integer.h"
#include "parallel/partitioner/state.h"

/* Free and repeated nodes are made by recursion. One that would go deeper than this is made in its turn, and
 * kept. */
enum { DEEPEST = 600 };

static bool may_stay_partial(const Partitioner *partitioner, const Node *node, int operand) {
    const Holding *holding = holding_of(partitioner, node->operands[operand]);
    return holding->natural && holding->natural->partial.count && holding->natural->reduction == REDUCE_SUM &&
           holding->lone_user &&
           shape_count(&node->operands[operand]->shape) >= shape_count(&node->results[0]->shape);
}

/* The operands whose partial sums pass through the node, to be reduced together later. The node then takes
 * their cuts. Any other operand must be a known number, which costs nothing in any layout. */
static unsigned passed_operands(const Partitioner *partitioner, const Node *node, NodeCuts *cuts,
                                const Layout **partial) {
    const Rule *rule = node->rule;
    const NodeChoice *choice = choice_of(partitioner, node);
    unsigned passed = 0;
    for (int index = 0;
         index < rule->operand_count && !choice->forced && !choice->repeated && !rule->window_count;
         index++) {
        const Layout *natural = holding_of(partitioner, node->operands[index])->natural;
        if (rule->linear & 1U << index && may_stay_partial(partitioner, node, index) &&
            (!passed || (rule->additive && natural == *partial))) {
            passed |= 1U << index;
            *partial = natural;
        } else if (rule->additive || !node->operands[index]->constant ||
                   node->operands[index]->shape.rank > 0) {
            return 0;
        }
    }
    if (!passed) {
        return 0;
    }
    NodeCuts adopted = {.ranks = (*partial)->ranks};
    node_cuts_adopt(partitioner->pool, &adopted, rule, &rule->operands[__builtin_ctz(passed)], *partial,
                    false);
    const Digits before = node_cuts_digits(cuts, rule);
    const Digits after = node_cuts_digits(&adopted, rule);
    const bool fits = node_cuts_operand(partitioner->pool, &adopted, node, __builtin_ctz(passed)) ==
                      layout_reduced(partitioner->pool, *partial);
    if (!fits || adopted.ranks.first != cuts->ranks.first ||
        (!rule->additive && !digits_equal(&before, &after))) {
        return 0;
    }
    *cuts = adopted;
    return passed;
}

/* The layout of a free node's result when nothing moves. */
static const Layout *deferred_layout(const Partitioner *partitioner, const Node *node) {
    LayoutPool *pool = partitioner->pool;
    const NodeCuts *chosen = &choice_of(partitioner, node)->cuts;
    const Layout *source = node->op->view && node->results[0]->varies
                               ? holding_of(partitioner, node->operands[0])->natural
                               : NULL;
    if (source && node->rule->reshapes) {
        return layout_reshape(pool, source, &node->results[0]->shape);
    }
    if (!source) {
        return layout_reduced(pool, node_cuts_result(pool, chosen, node, 0));
    }
    NodeCuts cuts = {.ranks = source->ranks};
    node_cuts_adopt(pool, &cuts, node->rule, &node->rule->operands[0], source, true);
    Layout layout = *node_cuts_result(pool, &cuts, node, 0);
    layout.partial = source->partial;
    layout.reduction = source->reduction;
    return layout_keep(pool, &layout);
}

/* From here on the value is this copy and what is made from it. */
static void settle(Partitioner *partitioner, const Value *value, const Copy *copy) {
    Holding *holding = holding_of(partitioner, value);
    Value *sharded = copy->sharded;
    holding->copies = NULL;
    holding->deferred = false;
    holding->natural =
        layout_reshape(partitioner->pool, sharded_layout(partitioner->sharded, sharded), &value->shape);
    partitioner_add_copy(partitioner, value, sharded, false);
}

static void run_in_turn(Partitioner *partitioner, const Node *node) {
    NodeCuts *cuts = arena_copy(partitioner->scratch, &choice_of(partitioner, node)->cuts, sizeof *cuts);
    if (node->rule->reshapes) {
        settle(partitioner, node->results[0],
               partitioner_require(partitioner, node->operands[0],
                                   node_cuts_operand(partitioner->pool, cuts, node, 0)));
        return;
    }
    const Layout *partial = NULL;
    const unsigned passed = passed_operands(partitioner, node, cuts, &partial);
    partitioner_run(partitioner, node, cuts, passed, partial);
    for (int index = 0; index < node->rule->result_count; index++) {
        Holding *holding = holding_of(partitioner, node->results[index]);
        holding->cuts = cuts;
        holding->natural = sharded_layout(partitioner->sharded, holding->copies->sharded);
    }
}

void partitioner_visit(Partitioner *partitioner, const Node *node) {
    const NodeChoice *choice = choice_of(partitioner, node);
    const bool defers = node_is_free(node) && (!choice->forced || node->rule->operand_count == 0);
    int depth = 0;
    for (int index = 0; (defers || choice->repeated) && index < node->rule->operand_count; index++) {
        depth = (int)larger(depth, holding_of(partitioner, node->operands[index])->depth + 1);
    }
    const bool held = depth > DEEPEST || value_lasts(node->results[0]);
    for (int index = 0; index < node->rule->result_count; index++) {
        const bool views_shared =
            defers && node->op->view && !holding_of(partitioner, node->operands[0])->lone_user;
        *holding_of(partitioner, node->results[index]) = (Holding){
            .depth = held ? 0 : depth,
            .deferred = defers && !held,
            .held = held,
            .lone_user = partitioner->sequence.uses[node->results[index]->id] == 1 && !views_shared};
    }
    partitioner->phase = node->phase;
    partitioner->chunk = choice->chunk;
    if (defers && !held) {
        holding_of(partitioner, node->results[0])->natural = deferred_layout(partitioner, node);
    } else {
        run_in_turn(partitioner, node);
    }
    for (int index = 0; index < node->rule->result_count && node->rule->operand_count > 0; index++) {
        const Value *result = node->results[index];
        const bool stands_in = result->primal && stand_in(partitioner, result->primal) == result;
        const Layout *pinned = partitioner->assignment->pinned[(stands_in ? result->primal : result)->id];
        if (pinned) {
            settle(partitioner, result, partitioner_require(partitioner, result, pinned));
        }
    }
}
