/* Getting a value in the layout that a user wants. */
#include "parallel/convey.h"
#include "parallel/partitioner/state.h"
#include "parallel/pipeline/microbatch.h"

/* The user's name for a value, or else one made from what it belongs to. */
static const char *value_label(Arena *arena, const Value *value) {
    const char *prefix = "";
    while (!value->name && value->primal) {
        prefix = value->node->phase != value->primal->node->phase ? "grad." : prefix;
        value = value->primal;
    }
    const Node *node = value->node;
    if (value->name) {
        return *prefix ? arena_format(arena, "%s%s", prefix, value->name) : value->name;
    }
    static const char *const UNOWNED[] = {
        [PHASE_FORWARD] = "loss", [PHASE_BACKWARD] = "loss", [PHASE_UPDATE] = "optimizer"};
    return arena_format(arena, "%s%s:%s", prefix, node->origin ? node->origin->name : UNOWNED[node->phase],
                        node->op->name);
}

static void stamp_for(const Partitioner *partitioner, const Node *node) {
    partitioner->sharded->graph->stamp =
        (Stamp){.origin = node->origin,
                .phase = partitioner->phase,
                .chunk = partitioner->chunk,
                .fleeting = value_lasts(node->results[0]) && choice_of(partitioner, node)->repeated};
}

Copy *partitioner_add_copy(Partitioner *partitioner, const Value *value, Value *sharded, bool fleeting) {
    Copy **link = &holding_of(partitioner, value)->copies;
    while (*link && (*link)->sharded != sharded) {
        link = &(*link)->next;
    }
    if (!*link) {
        *link = ARENA_NEW(partitioner->scratch, Copy);
        **link = (Copy){.sharded = sharded, .fleeting = fleeting && partitioner->phase == PHASE_FORWARD};
    }
    return *link;
}

Copy *partitioner_run(Partitioner *partitioner, const Node *node, const NodeCuts *cuts, unsigned passed,
                      const Layout *partial) {
    LayoutPool *pool = partitioner->pool;
    Value *operands[MAX_OPERANDS];
    bool fleeting =
        choice_of(partitioner, node)->repeated && !holding_of(partitioner, node->results[0])->held;
    for (int index = 0; index < node->rule->operand_count; index++) {
        Layout needed = *node_cuts_operand(pool, cuts, node, index);
        if (passed & 1U << index) {
            needed.partial = partial->partial;
            needed.reduction = partial->reduction;
        }
        const Copy *copy =
            partitioner_require(partitioner, node->operands[index], layout_keep(pool, &needed));
        operands[index] = copy->sharded;
        fleeting |= copy->fleeting && holding_of(partitioner, node->results[0])->deferred;
    }
    const Layout *layouts[MAX_RESULTS];
    for (int index = 0; index < node->rule->result_count; index++) {
        Layout made = *node_cuts_result(pool, cuts, node, index);
        if (passed) {
            digits_unite(&made.partial, &partial->partial);
            made.reduction = partial->reduction;
        }
        layouts[index] = layout_keep(pool, &made);
    }
    stamp_for(partitioner, node);
    const Node *copy = sharded_append(partitioner->sharded, node, operands, layouts);
    Copy *first = NULL;
    for (int index = node->rule->result_count - 1; index >= 0; index--) {
        first = partitioner_add_copy(partitioner, node->results[index], copy->results[index], fleeting);
    }
    return first;
}

static Copy *convey_copy(Partitioner *partitioner, const Value *value, const Copy *source,
                         const Layout *layout) {
    const bool fleeting = source->fleeting || choice_of(partitioner, value->node)->repeated;
    Value *reduced = NULL;
    stamp_for(partitioner, value->node);
    Value *sharded = sharded_convey(partitioner->sharded, source->sharded, layout,
                                    value_label(partitioner->sharded->graph->arena, value), &reduced);
    Copy *copy = partitioner_add_copy(partitioner, value, sharded, fleeting);
    if (reduced) {
        partitioner_add_copy(partitioner, value, reduced, fleeting);
    }
    return copy;
}

/* A reshape of the operand in the layout that gives this one, or else a move from what the operand has. */
static Copy *make_reshape(Partitioner *partitioner, const Value *value, const Layout *layout) {
    const Value *root = stand_in(partitioner, value->node->operands[0]);
    while (root->node->rule->reshapes && holding_of(partitioner, root)->deferred) {
        root = stand_in(partitioner, root->node->operands[0]);
    }
    const Layout *wanted = layout_reshape(partitioner->pool, layout, &root->shape);
    const Holding *holding = holding_of(partitioner, root);
    wanted = wanted ? wanted : holding->natural;
    return convey_copy(partitioner, value,
                       wanted ? partitioner_require(partitioner, root, wanted) : holding->copies, layout);
}

static Copy *make_deferred(Partitioner *partitioner, const Value *value, const Layout *layout) {
    const Node *node = value->node;
    if (node->rule->reshapes) {
        return make_reshape(partitioner, value, layout);
    }
    if (node->rule->operand_count == 0) {
        stamp_for(partitioner, node);
        return partitioner_add_copy(
            partitioner, value, sharded_append(partitioner->sharded, node, NULL, &layout)->results[0], false);
    }
    NodeCuts cuts = {.ranks = layout->ranks};
    node_cuts_adopt(partitioner->pool, &cuts, node->rule, &node->rule->results[value_index(value)], layout,
                    false);
    partitioner_run(partitioner, node, &cuts, layout->partial.count > 0, layout);
    return NULL;
}

static bool is_usable(const Partitioner *partitioner, const Copy *copy) {
    return !copy->fleeting || partitioner->phase == PHASE_FORWARD;
}

static Copy *find_exact(const Partitioner *partitioner, const Value *value, const Layout *layout) {
    Copy *copy = holding_of(partitioner, value)->copies;
    while (copy &&
           (!is_usable(partitioner, copy) || sharded_layout(partitioner->sharded, copy->sharded) != layout)) {
        copy = copy->next;
    }
    return copy;
}

/* The copy from which least has to move. A partial one serves only until the value has been reduced. Going
 * between the whole batch and its micro-batches is the last resort, since there is no way back within a step.
 */
static Copy *find_nearest(const Partitioner *partitioner, const Value *value, const Layout *layout) {
    const int microbatches = partitioner->sharded->microbatches;
    bool best_is_alike = false;
    Copy *best = NULL;
    int64_t best_cost = INT64_MAX;
    for (Copy *copy = holding_of(partitioner, value)->copies; copy; copy = copy->next) {
        const Layout *own = sharded_layout(partitioner->sharded, copy->sharded);
        if (!is_usable(partitioner, copy) || layout_has_halo(own) ||
            (layout->partial.count && !digits_equal(&own->partial, &layout->partial))) {
            continue;
        }
        const bool alone = !best && !copy->next;
        const int64_t cost = own->partial.count || alone
                                 ? INT64_MAX
                                 : sharded_convey_cost(partitioner->sharded, copy->sharded, layout);
        const bool alike = microbatches == 1 || layouts_share_microbatch(own, layout, microbatches);
        if (!best || (alike == best_is_alike ? cost < best_cost : alike)) {
            best_is_alike = alike;
            best = copy;
            best_cost = cost;
        }
    }
    return best;
}

Copy *partitioner_require(Partitioner *partitioner, const Value *value, const Layout *layout) {
    value = stand_in(partitioner, value);
    Holding *holding = holding_of(partitioner, value);
    Copy *copy = find_exact(partitioner, value, layout);
    if (!copy && (holding->deferred || value->constant)) {
        copy = make_deferred(partitioner, value, layout);
        copy = copy ? copy : find_exact(partitioner, value, layout);
    }
    if (copy) {
        return copy;
    }
    if (!find_nearest(partitioner, value, layout)) {
        partitioner_run(partitioner, value->node, holding->cuts, 0, NULL);
    }
    return convey_copy(partitioner, value, find_nearest(partitioner, value, layout), layout);
}
