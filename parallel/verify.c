#include "parallel/verify.h"

#include "core/integer.h"
#include "parallel/moves/move.h"
#include "parallel/moves/route.h"
#include "parallel/node_cuts.h"
#include "parallel/pipeline/microbatch.h"
#include "parallel/program/tasks.h"

/* Routes are worked out for at most this many receivers of a move, and as many senders to each. That the
 * blocks tile the tensor, from which the rest follows, is checked for all. */
enum { ROUTES_CHECKED = 4 };

static const char *tiling_fault(const Cut *cut) {
    int64_t covered = 0;
    Stripe previous = {0};
    for (int index = 0; index < digits_size(&cut->digits); index++) {
        Stripe stripe;
        cut_stripe(cut, index, &stripe);
        if (index > 0 && overlap_count(&previous, &stripe) > 0) {
            return "two blocks of the source overlap";
        }
        covered += stripe_count(&stripe);
        previous = stripe;
    }
    return covered == cut->extent ? NULL : "the source's blocks do not cover the tensor";
}

static bool is_sent(const Layout *from, const Layout *to, int receiver, const Transfer *expected,
                    Arena *arena) {
    const Route route = route_find(arena, from, to, expected->peer);
    int matches = 0;
    for (int index = 0; index < route.sends.count; index++) {
        matches +=
            route.sends.items[index].peer == receiver && route.sends.items[index].count == expected->count;
    }
    return matches == 1;
}

static const char *route_fault(const Layout *from, const Layout *to, int rank, Arena *arena) {
    const Route route = route_find(arena, from, to, rank);
    const Shape block = layout_block_shape(to, rank);
    int64_t received = 0;
    for (int index = 0; index < route.receives.count; index++) {
        const Transfer *transfer = &route.receives.items[index];
        received += transfer->count;
        if (transfer->peer != rank && index % ceil_divide(route.receives.count, ROUTES_CHECKED) == 0 &&
            !is_sent(from, to, rank, transfer, arena)) {
            return "a rank waits for data that nobody sends";
        }
    }
    const int terms = digits_size(&from->partial) / digits_size(&to->partial);
    return received == shape_count(&block) * terms ? NULL
                                                   : "a rank does not get each term of each element once";
}

static const char *move_fault(const Layout *from, const Layout *to) {
    Digits again = route_reduced_digits(from, to);
    digits_unite(&again, &to->partial);
    if (!digits_equal(&again, &from->partial) || layout_has_halo(from)) {
        return "a move starts from overlapping blocks, or makes a value partial";
    }
    const char *fault = NULL;
    for (int axis = 0; axis < from->rank && !fault; axis++) {
        fault = tiling_fault(from->cuts[axis]);
    }
    const int samples = (int)smaller(to->ranks.count, ROUTES_CHECKED);
    for (int sample = 0; sample < samples && !fault; sample++) {
        Arena scratch = {0};
        fault = route_fault(
            from, to, to->ranks.first + (int)block_start(to->ranks.count, samples, sample + 1) - 1, &scratch);
        arena_release(&scratch);
    }
    return fault;
}

/* The partial digits that operands bring in, or a fault if the node is not linear in them. */
static const char *passing_fault(const Sharded *sharded, const Node *node, Digits *passed) {
    const Rule *rule = node->rule;
    unsigned partial = 0;
    for (int index = 0; index < rule->operand_count; index++) {
        const Layout *layout = sharded_layout(sharded, node->operands[index]);
        if (!layout->partial.count) {
            continue;
        }
        const bool linear = rule->linear & 1U << index && (layout->reduction == REDUCE_SUM || node->op->view);
        if (!linear || (partial && (!rule->additive || !digits_equal(passed, &layout->partial)))) {
            return "a partial value is used before it is reduced";
        }
        partial |= 1U << index;
        *passed = layout->partial;
    }
    return partial && rule->additive && partial != rule->linear
               ? "a whole value is added to each term of a partial one"
               : NULL;
}

static const char *kernel_fault(const Sharded *sharded, const Node *node) {
    const Rule *rule = node->rule;
    LayoutPool *pool = sharded->pool;
    NodeCuts cuts = {.ranks = sharded_layout(sharded, node->results[0])->ranks};
    for (int index = 0; index < rule->result_count + rule->operand_count; index++) {
        const int operand = index - rule->result_count;
        node_cuts_adopt(pool, &cuts, rule, operand < 0 ? &rule->results[index] : &rule->operands[operand],
                        sharded_layout(sharded, operand < 0 ? node->results[index] : node->operands[operand]),
                        true);
    }
    for (int index = 0; index < rule->operand_count; index++) {
        if (layout_reduced(pool, sharded_layout(sharded, node->operands[index])) !=
            node_cuts_operand(pool, &cuts, node, index)) {
            return "an operand's blocks are not those that the kernel needs";
        }
    }
    Digits passed = {0};
    const char *fault = passing_fault(sharded, node, &passed);
    for (int index = 0; index < rule->result_count && !fault; index++) {
        const Layout *stated = sharded_layout(sharded, node->results[index]);
        Layout made = *node_cuts_result(pool, &cuts, node, index);
        made.reduction = passed.count ? stated->reduction : made.reduction;
        digits_unite(&made.partial, &passed);
        fault = layout_keep(pool, &made) == stated
                    ? NULL
                    : "a result is not laid out, or not as partial, as the kernel makes it";
    }
    return fault || !node_cuts_decompose(&cuts, node) ? fault : "a composite is left that no kernel can run";
}

static const char *node_fault(const Sharded *sharded, const Node *node, Table *checked_moves) {
    const Layout *made = sharded_layout(sharded, node->results[0]);
    if (node->rule->operand_count == 0) {
        return made->partial.count ? "a source is partial" : NULL;
    }
    const Layout *pair[] = {sharded_layout(sharded, node->operands[0]), made};
    if (node->rule->reshapes) {
        const Shape flat = SHAPE(shape_count(&node->results[0]->shape));
        return layout_reshape(sharded->pool, pair[0], &flat) == layout_reshape(sharded->pool, made, &flat)
                   ? NULL
                   : "a reshape changes which elements a rank has";
    }
    if (node->op == &op_narrow) {
        const bool within = digits_equal(&pair[0]->partial, &made->partial) &&
                            move_summary(sharded->pool, pair[0], made)->kind == MOVE_LOCAL;
        return within ? NULL : "a rank views elements that it does not have";
    }
    if (node->op == &op_accumulate) {
        const Digits summed = route_reduced_digits(pair[0], made);
        const Digits digit = microbatch_digit(sharded->microbatches);
        return digits_equal(&summed, &digit) &&
                       layout_reduced(sharded->pool, pair[0]) == layout_reduced(sharded->pool, made)
                   ? NULL
                   : "something else than the micro-batches is accumulated";
    }
    if (node->op != &op_move) {
        return kernel_fault(sharded, node);
    }
    void **slot = table_slot(checked_moves, pair, sizeof pair);
    const bool known = *slot != NULL;
    *slot = checked_moves;
    return known ? NULL : move_fault(pair[0], made);
}

bool sharded_verify(const Sharded *sharded, Error *error) {
    const Graph *graph = sharded->graph;
    Arena scratch = {0};
    Table checked_moves = {.arena = &scratch};
    for (int id = 0; id < graph->nodes.count && !error_is_set(error); id++) {
        const Node *node = graph->nodes.items[id];
        const char *fault = node_fault(sharded, node, &checked_moves);
        if (fault) {
            error_set(error, STATUS_FAILED, "the plan is unsound at a %s of '%s': %s", node->op->name,
                      node->origin ? node->origin->name : "the step", fault);
        }
    }
    arena_release(&scratch);
    for (int index = 0; index < graph->outputs.count; index++) {
        if (sharded_layout(sharded, graph->outputs.items[index].value)->partial.count) {
            return FAIL(error, "the plan is unsound: the output '%s' is never reduced",
                        graph->outputs.items[index].name);
        }
    }
    for (int index = 0; index < graph->updates.count; index++) {
        const Update *update = &graph->updates.items[index];
        if (sharded_layout(sharded, update->value) != sharded_layout(sharded, update->variable)) {
            return FAIL(error, "the plan is unsound: '%s' is updated in another layout than its own",
                        update->variable->name);
        }
    }
    return !error_is_set(error);
}

static bool takes_part(const Program *program, const Node *node) {
    return node->op == &op_move &&
           (layout_includes(sharded_layout(program->sharded, node->operands[0]), program->rank) ||
            layout_includes(sharded_layout(program->sharded, node->results[0]), program->rank));
}

static bool has_every_move(const Program *program) {
    const Graph *graph = program->sharded->graph;
    Arena scratch = {0};
    int *stages = ARENA_ARRAY(&scratch, int, graph->nodes.count); /* 1 once begun, and 2 once ended. */
    bool sound = true;
    for (int index = 0; index < program->tasks.count; index++) {
        const Task *task = program->tasks.items[index];
        if (task->kind == TASK_BEGIN_MOVE || task->kind == TASK_END_MOVE) {
            sound &= stages[task->node->id]++ == (task->kind == TASK_END_MOVE);
        }
    }
    for (int id = 0; id < graph->nodes.count; id++) {
        sound &= stages[id] == 2 || !takes_part(program, graph->nodes.items[id]);
    }
    arena_release(&scratch);
    return sound;
}

/* The next move, from task `*next` on, in which the other rank has a part too. */
static const Node *next_shared_move(const Program *program, const Program *other, int *next) {
    while (*next < program->tasks.count) {
        const Task *task = program->tasks.items[(*next)++];
        if (task->kind == TASK_BEGIN_MOVE && takes_part(program, task->node) &&
            takes_part(other, task->node)) {
            return task->node;
        }
    }
    return NULL;
}

bool programs_verify(const Program *a, const Program *b, Error *error) {
    if (!has_every_move(a) || !has_every_move(b)) {
        return FAIL(error, "the plan is unsound: rank %d leaves out a move or its end",
                    (has_every_move(a) ? b : a)->rank);
    }
    int in_a = 0;
    int in_b = 0;
    for (const Node *move = next_shared_move(a, b, &in_a); move; move = next_shared_move(a, b, &in_a)) {
        if (move != next_shared_move(b, a, &in_b)) {
            return FAIL(error, "the plan is unsound: ranks %d and %d differ on when to move '%s'", a->rank,
                        b->rank, move->results[0]->name);
        }
    }
    return true;
}
