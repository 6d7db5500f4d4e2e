#include "strategy/search/units.h"

#include "ops/op.h"
#include "strategy/cuts/propagate.h"
#include "strategy/cuts/zero.h"
#include "strategy/search/kinds.h"

#include <string.h>

typedef struct {
    Units *units;
    const Graph *graph;
    Arena *arena;
    Unit **owners; /* By node id. */
    int *slots;    /* This and the next are by value id. */
    bool *saved;
} Finder;

bool units_see_through(const Units *units, const Node *node) {
    return node_is_free(node) && node->op->view && node->results[0]->varies &&
           !units->given[node->id].forced && !units->pinned[node->results[0]->id];
}

static const Value *root_of(const Finder *finder, const Value *value) {
    while (units_see_through(finder->units, value->node)) {
        value = value->node->operands[0];
    }
    return value;
}

static bool is_anchor(const Finder *finder, const Node *node) {
    return node->rule->operand_count > 0 &&
           (!node_is_free(node) ||
            (node->op->view && node->results[0]->varies && !units_see_through(finder->units, node)));
}

/* Heavy nodes that read one activation share its moves, which a sum over pairs can say only if they are one
 * variable. */
static Unit **sibling_slot(const Finder *finder, Table *siblings, const Node *node) {
    const Value *root = root_of(finder, node->operands[0]);
    if (!node_is_heavy(node) || finder->units->given[node->id].cuts.closed || value_lasts(root)) {
        return NULL;
    }
    const Rule *rule = node->rule;
    struct {
        const void *pointers[2];
        int segment;
        Mapping mappings[3];
    } key;
    memset(&key, 0, sizeof key); /* The padding is hashed too. */
    key.pointers[0] = root;
    key.pointers[1] = node->op;
    key.segment = finder->units->segments.moments[node->id].segment;
    memcpy(key.mappings, (Mapping[]){rule->operands[0], rule->operands[1], rule->results[0]},
           sizeof key.mappings);
    return (Unit **)table_slot(siblings, &key, sizeof key);
}

static void find_anchors(Finder *finder) {
    enum { MOST_SIBLINGS = 8 };
    Units *units = finder->units;
    Table siblings = {.arena = finder->arena};
    for (int place = 0; place < units->strategy->leaders.count; place++) {
        const Node *node = units->strategy->leaders.items[place];
        if (!is_anchor(finder, node)) {
            continue;
        }
        Unit **known = sibling_slot(finder, &siblings, node);
        Unit *unit = known && *known && (*known)->anchors.count < MOST_SIBLINGS ? *known : NULL;
        if (!unit) {
            unit =
                arena_copy(finder->arena,
                           &(Unit){.number = units->units.count, .moment = units->segments.moments[node->id]},
                           sizeof *unit);
            LIST_PUSH(finder->arena, &units->units, unit);
        }
        if (known) {
            *known = unit;
        }
        finder->owners[node->id] = unit;
    }
}

/* A view or a parameter goes to its first reader. */
static void own_sources(Finder *finder) {
    const NodeList *leaders = &finder->units->strategy->leaders;
    for (int place = leaders->count - 1; place >= 0; place--) {
        const Node *node = leaders->items[place];
        for (int index = 0; finder->owners[node->id] && index < node->rule->operand_count; index++) {
            const Value *operand = node->operands[index];
            if (value_lasts(operand) || units_see_through(finder->units, operand->node)) {
                finder->owners[operand->node->id] = finder->owners[node->id];
            }
        }
    }
}

/* The unit of the parameter on which a node of the update works, if an operand tells. */
static Unit *update_owner(const Finder *finder, const Node *node) {
    const Value *parameter = finder->units->strategy->updates[node->results[0]->id].parameter;
    for (int index = 0; !parameter && index < node->rule->operand_count; index++) {
        const Value *operand = node->operands[index];
        if (operand->node->phase == PHASE_BACKWARD && operand->primal) {
            parameter = operand->primal;
        } else if (operand->shape.rank > 0 && finder->owners[operand->node->id]) {
            parameter = operand;
        }
    }
    return parameter ? finder->owners[parameter->node->id] : NULL;
}

static void enrol(Finder *finder, const Node *node) {
    const bool leads = node->id < finder->units->strategy->assignment->step_node_count && node_leads(node);
    if (!leads) {
        finder->owners[node->id] =
            node->leader ? finder->owners[node->leader->id] : update_owner(finder, node);
    }
    Unit *unit = finder->owners[node->id];
    if (!unit) {
        return;
    }
    NodeList *list = node->leader ? &unit->followers : &unit->updates;
    if (leads) {
        list = is_anchor(finder, node)     ? &unit->anchors
               : node->rule->operand_count ? &unit->views
                                           : &unit->parameters;
    }
    LIST_PUSH(finder->arena, list, node);
    for (int index = 0; index < node->rule->result_count; index++) {
        finder->slots[node->results[index]->id] = unit->results.count;
        LIST_PUSH(finder->arena, &unit->results, node->results[index]);
    }
    finder->units->holds_gradients |= node->phase == PHASE_UPDATE && node->results[0]->shape.rank == 0 &&
                                      node->rule->operand_count > 0 && node->operands[0]->shape.rank > 0;
}

/* Terms of one gradient are added before they are reduced, so they are one family. */
static const Value *family_head(const Read *read) {
    const Value *sum = read->node ? read->node->results[0]->primal : NULL;
    return sum && read->node->rule->additive && read->value->primal == sum ? sum : read->root;
}

static void add_read(Finder *finder, Unit *unit, Read read) {
    read.root = root_of(finder, read.value);
    read.source = finder->owners[read.root->node->id];
    if (!unit || !read.source || (node_is_free(read.root->node) && !is_anchor(finder, read.root->node))) {
        return;
    }
    read.slot = finder->slots[read.root->id];
    while (read.family < unit->reads.count &&
           family_head(&unit->reads.items[read.family]) != family_head(&read)) {
        read.family++;
    }
    LIST_PUSH(finder->arena, &unit->reads, read);
}

static void find_reads(Finder *finder) {
    const Graph *graph = finder->graph;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        for (int index = 0; index < node->rule->operand_count && is_anchor(finder, node); index++) {
            add_read(finder, finder->owners[id],
                     (Read){.node = node, .operand = index, .value = node->operands[index]});
        }
    }
    for (int index = 0; index < graph->updates.count; index++) {
        const Update *update = &graph->updates.items[index];
        add_read(finder, finder->owners[update->variable->node->id],
                 (Read){.value = update->value, .like = update->variable});
    }
    for (int index = 0; index < graph->outputs.count; index++) {
        const Value *value = graph->outputs.items[index].value;
        const Value *like = value->primal && value_lasts(value->primal) ? value->primal : NULL;
        const Value *root = root_of(finder, value);
        add_read(finder, finder->owners[(like ? like : root)->node->id],
                 (Read){.value = like ? value : root, .like = like});
        finder->units->holds_gradients |= like != NULL;
    }
}

/* The last unit to read an activation in the backward pass pays for keeping it, in the layout that it wants.
 */
static void mark_saved(Finder *finder) {
    const Assignment *assignment = finder->units->strategy->assignment;
    for (int number = finder->units->units.count - 1; number >= 0; number--) {
        Unit *unit = finder->units->units.items[number];
        for (int index = 0; index < unit->reads.count; index++) {
            Read *read = &unit->reads.items[index];
            const bool backward = read->node && read->node->phase == PHASE_BACKWARD &&
                                  read->node->id < assignment->step_node_count;
            read->saved = backward && (value_lasts(read->root) || read->root->node->phase == PHASE_FORWARD) &&
                          !finder->saved[read->root->id];
            finder->saved[read->root->id] |= read->saved;
        }
    }
}

Units units_find(Strategy *strategy, Arena *arena) {
    const Assignment *assignment = strategy->assignment;
    const Graph *graph = assignment->graph;
    const Digits all = digits_single(1, assignment->ranks);
    Units units = {
        .strategy = strategy,
        .segments = segments_find(strategy, arena),
        .given = arena_copy(arena, assignment->nodes, graph->nodes.count * sizeof *assignment->nodes),
        .pinned = arena_copy(arena, assignment->pinned, graph->values.count * sizeof *assignment->pinned),
        .batch = batch_cuts(strategy, &all, arena),
        .sparse = updated_sparsely(graph, arena)};
    Finder finder = {.units = &units,
                     .graph = graph,
                     .arena = arena,
                     .owners = ARENA_ARRAY(arena, Unit *, graph->nodes.count),
                     .slots = ARENA_ARRAY(arena, int, graph->values.count),
                     .saved = ARENA_ARRAY(arena, bool, graph->values.count)};
    find_anchors(&finder);
    own_sources(&finder);
    for (int id = 0; id < graph->nodes.count; id++) {
        enrol(&finder, graph->nodes.items[id]);
    }
    find_reads(&finder);
    mark_saved(&finder);
    units_sort_into_kinds(&units, arena);
    return units;
}
