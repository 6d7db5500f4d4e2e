#include "parallel/partition.h"

#include "core/integer.h"
#include "ops/rewrite.h"
#include "parallel/convey.h"
#include "parallel/pipeline/microbatch.h"
#include "parallel/sequence.h"

/* Free and repeated nodes are made by recursion. One that would go deeper than this is made in its turn, and
 * kept. */
enum { DEEPEST = 600 };

/* The value in one layout, perhaps of another shape. */
typedef struct Copy {
    Value *sharded;
    bool fleeting; /* Made in the forward pass, and not to be kept for the backward one. */
    struct Copy *next;
} Copy;

typedef struct {
    Copy *copies;
    const Layout *natural; /* What it has without a move. NULL for a reshape that no layout describes. */
    const NodeCuts *cuts;  /* With which its node ran, unless it is deferred. */
    int depth;
    bool deferred;  /* Made when it is wanted, in the layout that is wanted. */
    bool lone_user; /* It and what it views have one user each, so a partial value may go on unreduced. */
    bool held;      /* Its first copy stays, whatever is repeated. */
} Holding;

typedef struct {
    const Assignment *assignment;
    LayoutPool *pool;
    Sequence sequence;
    Sharded *sharded;
    Arena *scratch;
    Holding *holdings; /* By value id. */
    Phase phase;       /* This and the chunk are those of the node whose turn it is. */
    int chunk;
} Partitioner;

static Copy *require(Partitioner *partitioner, const Value *value, const Layout *layout);

const char *value_label(Arena *arena, const Value *value) {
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

static const Value *stand_in(const Partitioner *partitioner, const Value *value) {
    return partitioner->sequence.stand_ins[value->id];
}

static Holding *holding_of(const Partitioner *partitioner, const Value *value) {
    return &partitioner->holdings[stand_in(partitioner, value)->id];
}

static const NodeChoice *choice_of(const Partitioner *partitioner, const Node *node) {
    return &partitioner->assignment->nodes[node->id];
}

static void stamp_for(const Partitioner *partitioner, const Node *node) {
    partitioner->sharded->graph->stamp =
        (Stamp){.origin = node->origin,
                .phase = partitioner->phase,
                .chunk = partitioner->chunk,
                .fleeting = value_lasts(node->results[0]) && choice_of(partitioner, node)->repeated};
}

static Copy *add_copy(Partitioner *partitioner, const Value *value, Value *sharded, bool fleeting) {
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

/* Runs a node with these cuts. Operands in `passed` stay partial over the digits, and so then do the results.
 */
static Copy *run_node(Partitioner *partitioner, const Node *node, const NodeCuts *cuts, unsigned passed,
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
        const Copy *copy = require(partitioner, node->operands[index], layout_keep(pool, &needed));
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
        first = add_copy(partitioner, node->results[index], copy->results[index], fleeting);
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
    Copy *copy = add_copy(partitioner, value, sharded, fleeting);
    if (reduced) {
        add_copy(partitioner, value, reduced, fleeting);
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
    return convey_copy(partitioner, value, wanted ? require(partitioner, root, wanted) : holding->copies,
                       layout);
}

static Copy *make_deferred(Partitioner *partitioner, const Value *value, const Layout *layout) {
    const Node *node = value->node;
    if (node->rule->reshapes) {
        return make_reshape(partitioner, value, layout);
    }
    if (node->rule->operand_count == 0) {
        stamp_for(partitioner, node);
        return add_copy(partitioner, value,
                        sharded_append(partitioner->sharded, node, NULL, &layout)->results[0], false);
    }
    NodeCuts cuts = {.ranks = layout->ranks};
    node_cuts_adopt(partitioner->pool, &cuts, node->rule, &node->rule->results[value_index(value)], layout,
                    false);
    run_node(partitioner, node, &cuts, layout->partial.count > 0, layout);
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

/* The copy from which least has to move. A partial one serves only until the value has been reduced. */
static Copy *find_nearest(const Partitioner *partitioner, const Value *value, const Layout *layout) {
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
        if (!best || cost < best_cost) {
            best = copy;
            best_cost = cost;
        }
    }
    return best;
}

static Copy *require(Partitioner *partitioner, const Value *value, const Layout *layout) {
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
        run_node(partitioner, value->node, holding->cuts, 0, NULL);
    }
    return convey_copy(partitioner, value, find_nearest(partitioner, value, layout), layout);
}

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
    add_copy(partitioner, value, sharded, false);
}

static void run_in_turn(Partitioner *partitioner, const Node *node) {
    NodeCuts *cuts = arena_copy(partitioner->scratch, &choice_of(partitioner, node)->cuts, sizeof *cuts);
    if (node->rule->reshapes) {
        settle(partitioner, node->results[0],
               require(partitioner, node->operands[0], node_cuts_operand(partitioner->pool, cuts, node, 0)));
        return;
    }
    const Layout *partial = NULL;
    const unsigned passed = passed_operands(partitioner, node, cuts, &partial);
    run_node(partitioner, node, cuts, passed, partial);
    for (int index = 0; index < node->rule->result_count; index++) {
        Holding *holding = holding_of(partitioner, node->results[index]);
        holding->cuts = cuts;
        holding->natural = sharded_layout(partitioner->sharded, holding->copies->sharded);
    }
}

static void visit(Partitioner *partitioner, const Node *node) {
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
            settle(partitioner, result, require(partitioner, result, pinned));
        }
    }
}

/* An output is written from any layout, so one that needs no reduction stays where it is. */
static const Layout *output_layout(const Partitioner *partitioner, const Value *value) {
    const Layout *natural = holding_of(partitioner, value)->natural;
    if (!natural) {
        return assignment_layout(partitioner->assignment, value);
    }
    const bool of_parameter = natural->partial.count && value->primal && value_lasts(value->primal);
    return of_parameter ? assignment_layout(partitioner->assignment, value->primal)
                        : layout_reduced(partitioner->pool, natural);
}

/* What a run delivers, by value id of its stand-in, so that each is finished as soon as it is made. */
typedef struct Delivery {
    const Output *output;
    const Update *update;
    struct Delivery *next;
} Delivery;

static void deliver(Partitioner *partitioner, const Delivery *delivery) {
    const Graph *graph = partitioner->assignment->graph;
    Graph *target = partitioner->sharded->graph;
    if (delivery->output) {
        const Value *value = delivery->output->value;
        target->outputs.items[delivery->output - graph->outputs.items].value =
            require(partitioner, value,
                    layout_without_microbatch(partitioner->pool, output_layout(partitioner, value)))
                ->sharded;
        return;
    }
    Value *variable = holding_of(partitioner, delivery->update->variable)->copies->sharded;
    Value *value = require(partitioner, delivery->update->value,
                           holding_of(partitioner, delivery->update->variable)->natural)
                       ->sharded;
    if (value->node->op == &op_move) {
        value->name = variable->name;
    }
    target->updates.items[delivery->update - graph->updates.items] =
        (Update){.variable = variable, .value = value};
}

static Delivery **list_deliveries(Partitioner *partitioner) {
    const Graph *graph = partitioner->assignment->graph;
    Delivery **lists = ARENA_ARRAY(partitioner->scratch, Delivery *, graph->nodes.count);
    for (int index = 0; index < graph->outputs.count + graph->updates.count; index++) {
        Delivery *delivery = ARENA_NEW(partitioner->scratch, Delivery);
        if (index < graph->outputs.count) {
            delivery->output = &graph->outputs.items[index];
            graph_add_output(partitioner->sharded->graph, delivery->output->name, NULL);
        } else {
            delivery->update = &graph->updates.items[index - graph->outputs.count];
            graph_add_update(partitioner->sharded->graph, NULL, NULL);
        }
        const Value *value =
            stand_in(partitioner, delivery->output ? delivery->output->value : delivery->update->value);
        delivery->next = lists[value->node->id];
        lists[value->node->id] = delivery;
    }
    return lists;
}

/* A value that is made anew wherever it is used leaves its first making unused. */
static void drop_unused(Sharded *sharded, Arena *scratch) {
    const Graph *graph = sharded->graph;
    const bool *live = graph_live_nodes(graph, scratch);
    bool all_used = true;
    for (int id = 0; id < graph->nodes.count; id++) {
        all_used &= live[id] || graph->nodes.items[id]->results[0]->variable;
    }
    if (all_used) {
        return;
    }
    const Rewrite rewrite = graph_rewrite(graph, NULL, NULL);
    for (int id = 0; id < graph->values.count; id++) {
        if (rewrite.values[id]) {
            sharded->layouts.items[rewrite.values[id]->id] = sharded->layouts.items[id];
        }
    }
    sharded->layouts.count = rewrite.target->values.count;
    sharded->graph = rewrite.target;
}

Sharded *partition(const Assignment *assignment, Arena *arena) {
    const Graph *graph = assignment->graph;
    Arena scratch = {0};
    Sharded *sharded = ARENA_NEW(arena, Sharded);
    *sharded = (Sharded){.graph = graph_create(arena, graph->error),
                         .ranks = assignment->ranks,
                         .node_size = assignment->node_size,
                         .microbatches = assignment->microbatches,
                         .pool = assignment->pool,
                         .layouts = {.items = ARENA_ARRAY(arena, const Layout *, graph->values.count),
                                     .capacity = graph->values.count}};
    Partitioner partitioner = {.assignment = assignment,
                               .pool = assignment->pool,
                               .sequence = sequence_create(assignment, &scratch),
                               .sharded = sharded,
                               .scratch = &scratch,
                               .holdings = ARENA_ARRAY(&scratch, Holding, graph->values.count)};
    Delivery **deliveries = list_deliveries(&partitioner);
    for (int index = 0; index < graph->variables.count; index++) {
        if (value_lasts(graph->variables.items[index])) {
            visit(&partitioner, graph->variables.items[index]->node);
        }
    }
    for (int place = 0; place < partitioner.sequence.nodes.count; place++) {
        const Node *node = partitioner.sequence.nodes.items[place];
        if (!value_lasts(node->results[0])) {
            visit(&partitioner, node);
        }
        for (const Delivery *delivery = deliveries[node->id]; delivery; delivery = delivery->next) {
            deliver(&partitioner, delivery);
        }
    }
    drop_unused(sharded, &scratch);
    arena_release(&scratch);
    return sharded;
}
