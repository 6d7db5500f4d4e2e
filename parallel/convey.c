#include "parallel/convey.h"

#include "ops/primitives/view.h"
#include "parallel/moves/move.h"
#include "parallel/pipeline/microbatch.h"

static bool narrow_view(const Call *call, Tensor *view) {
    *view = call->operands[0];
    for (int axis = 0; axis < view->shape.rank; axis++) {
        const int64_t offset = call->result_starts[0][axis] - call->operand_starts[0][axis];
        *view = tensor_slice(view, axis, shape_count(&call->results[0].shape) ? offset : 0,
                             call->results[0].shape.dims[axis]);
    }
    return true;
}

const Op op_narrow = {.name = "narrow", .reference = op_copy_view, .view = narrow_view};

const Op op_move = {.name = "move"};
const Op op_accumulate = {.name = "accumulate"};

Node *sharded_append(Sharded *sharded, const Node *node, Value *const *operands,
                     const Layout *const *layouts) {
    Node *copy = graph_append_copy(sharded->graph, node, operands);
    for (int index = 0; index < node->rule->result_count; index++) {
        LIST_PUSH(sharded->graph->arena, &sharded->layouts, layouts[index]);
    }
    return copy;
}

static Value *append_unary(Sharded *sharded, const Op *op, const Rule *rule, Value *value,
                           const Layout *layout) {
    Value result = {.dtype = value->dtype, .shape = layout_shape(layout), .name = value->name};
    Node node = {.op = op, .rule = graph_keep_rule(sharded->graph, rule), .results = {&result}};
    return sharded_append(sharded, &node, &value, &layout)->results[0];
}

static Value *reshape_block(Sharded *sharded, Value *value, const Layout *layout) {
    const Shape shape = layout_shape(layout);
    if (shape_equal(&shape, &value->shape)) {
        return value;
    }
    const Rule rule = reshape_rule(&value->shape, &shape);
    return append_unary(sharded, &op_reshape, &rule, value, layout);
}

/* A view has one offset, so it cannot pick each micro-batch out of the batch in turn. */
static bool narrows(LayoutPool *pool, const Layout *from, const Layout *to) {
    bool boxed =
        digits_equal(&from->partial, &to->partial) && layouts_share_microbatch(from, to, pool->microbatches);
    for (int axis = 0; boxed && axis < from->rank; axis++) {
        boxed = from->cuts[axis] == to->cuts[axis] ||
                (from->cuts[axis]->part_count == 1 && to->cuts[axis]->part_count == 1);
    }
    return boxed && move_summary(pool, from, to)->kind == MOVE_LOCAL;
}

static Value *move_once(Sharded *sharded, Value *value, const Layout *to, const char *name) {
    const Layout *from = sharded_layout(sharded, value);
    Rule rule = {.operand_count = 1, .result_count = 1};
    rule.operands[0] = rule.results[0] = rule_add_factors(&rule, &value->shape);
    for (int axis = 0; axis < to->rank; axis++) {
        rule.factors[axis].indexed = from->cuts[axis] != to->cuts[axis];
    }
    Value *moved =
        append_unary(sharded, narrows(sharded->pool, from, to) ? &op_narrow : &op_move, &rule, value, to);
    moved->name = name;
    return moved;
}

/* Micro-batches are summed where they are, so that the ranks reduce only once in a step. */
static Value *accumulate(Sharded *sharded, Value *value, const Layout *wanted, const char *name) {
    Layout summed = *sharded_layout(sharded, value);
    if (!digits_have_microbatch(&summed.partial, sharded->microbatches) ||
        digits_have_microbatch(&wanted->partial, sharded->microbatches)) {
        return value;
    }
    const Digits digit = microbatch_digit(sharded->microbatches);
    summed.partial = digits_without(&summed.partial, &digit, summed.ranks.count);
    Rule rule = {.operand_count = 1, .result_count = 1};
    rule.operands[0] = rule.results[0] = rule_add_factors(&rule, &value->shape);
    value = append_unary(sharded, &op_accumulate, &rule, value, layout_keep(sharded->pool, &summed));
    value->name = name;
    return value;
}

Value *sharded_convey(Sharded *sharded, Value *value, const Layout *layout, const char *name,
                      Value **reduced) {
    const Value *given = value;
    value = accumulate(sharded, value, layout, name);
    if (reduced && value != given && !sharded_layout(sharded, value)->partial.count) {
        *reduced = value;
    }
    while (sharded_layout(sharded, value) != layout) {
        const Layout *from = sharded_layout(sharded, value);
        const Layout *to = layout;
        move_common_shape(sharded->pool, &from, &to);
        value = reshape_block(sharded, value, from);
        const Layout *steps[MAX_MOVE_STEPS];
        const int count = move_steps(sharded->pool, from, to, sharded->node_size, steps);
        for (int index = 0; index < count; index++) {
            const bool was_partial = sharded_layout(sharded, value)->partial.count > 0;
            value = move_once(sharded, value, steps[index], name);
            if (reduced && was_partial && !steps[index]->partial.count) {
                *reduced = value;
            }
        }
        const Layout *plain = layout_without_halo(sharded->pool, layout);
        const Shape shape = layout_shape(layout);
        if (!shape_equal(&shape, &value->shape) &&
            layout_reshape(sharded->pool, plain, &value->shape) == to) {
            value = reshape_block(sharded, value, plain);
        }
    }
    return value;
}

int64_t sharded_convey_cost(const Sharded *sharded, const Value *value, const Layout *layout) {
    const Layout *from = sharded_layout(sharded, value);
    move_common_shape(sharded->pool, &from, &layout);
    return from == layout ? 0 : move_summary(sharded->pool, from, layout)->most_received;
}
