#include "strategy/saved.h"

#include "parallel/layouts/layout_text.h"
#include "strategy/cuts/follow.h"

#include <string.h>

typedef LIST(Hint) Hints;

static const Hint *find_named(const Hints *hints, const char *name) {
    for (int index = 0; index < hints->count; index++) {
        if (!strcmp(hints->items[index].value->name, name)) {
            return &hints->items[index];
        }
    }
    return NULL;
}

/* The named tensors that a group takes and makes, with the layouts that they have there now. */
static Hints named_tensors(const Strategy *strategy, const Group *group, Arena *arena) {
    LayoutPool *pool = strategy->assignment->pool;
    Hints hints = {0};
    for (int place = 0; place < group->nodes.count; place++) {
        const Node *node = group->nodes.items[place];
        const NodeCuts *cuts = &strategy_choice(strategy, node)->cuts;
        for (int index = 0; index < node->rule->operand_count + node->rule->result_count; index++) {
            const int result = index - node->rule->operand_count;
            const Value *value = result < 0 ? node->operands[index] : node->results[result];
            if (value->name && value->shape.rank > 0 && !find_named(&hints, value->name)) {
                const Layout *layout = result < 0 ? node_cuts_operand(pool, cuts, node, index)
                                                  : node_cuts_result(pool, cuts, node, result);
                LIST_PUSH(arena, &hints,
                          (Hint){.value = value,
                                 .layout = layout_reduced(pool, layout_without_halo(pool, layout))});
            }
        }
    }
    return hints;
}

static SavedLayout save_layout(const Strategy *strategy, const Value *value, const Layout *layout,
                               Arena *arena) {
    return (SavedLayout){.tensor = value->name,
                         .layout = layout ? layout_text(arena, layout, strategy->assignment->ranks) : NULL};
}

const SavedPlan *strategy_save(const Strategy *strategy, Arena *arena) {
    const Graph *graph = strategy->assignment->graph;
    SavedPlan *saved = ARENA_NEW(arena, SavedPlan);
    saved->ranks = strategy->stages.ranks;
    saved->staging = strategy->staging;
    for (int index = 0; index < strategy->group_count; index++) {
        const Group *group = &strategy->groups[index];
        const Hints hints = named_tensors(strategy, group, arena);
        SavedNode node = {.name = group->name};
        for (int place = 0; place < hints.count; place++) {
            LIST_PUSH(arena, &node.tensors,
                      save_layout(strategy, hints.items[place].value, hints.items[place].layout, arena));
        }
        for (int place = 0; place < group->nodes.count; place++) {
            const NodeChoice *choice = strategy_choice(strategy, group->nodes.items[place]);
            node.recomputed |= choice->repeated;
            node.chunk = place == 0 || !node_is_free(group->nodes.items[place]) ? choice->chunk : node.chunk;
        }
        if (hints.count) {
            LIST_PUSH(arena, &saved->nodes, node);
        }
    }
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        if (value_lasts(value) && value->variable->role != ROLE_OPTIMIZER) {
            const Layout *kept = assignment_layout(strategy->assignment, value);
            const Layout *updated = strategy->updates[value->id].update;
            SavedParameter parameter = {
                .kept = save_layout(strategy, value, kept, arena),
                .updated = save_layout(strategy, value, updated == kept ? NULL : updated, arena),
                .regathered = strategy_choice(strategy, value->node)->repeated,
                .chunk = strategy_choice(strategy, value->node)->chunk};
            LIST_PUSH(arena, &saved->parameters, parameter);
        }
    }
    return saved;
}

/* For another batch size. */
static const Layout *resized(LayoutPool *pool, const Layout *layout, const Shape *shape) {
    Layout fitted = *layout;
    for (int axis = 0; axis < layout->rank; axis++) {
        const Cut *cut = layout->cuts[axis];
        fitted.cuts[axis] =
            cut->extent == shape->dims[axis] ? cut : cut_plain(pool, shape->dims[axis], &cut->digits);
    }
    return layout_keep(pool, &fitted);
}

static const Layout *restore_layout(const Strategy *strategy, const SavedLayout *saved, const Value *value,
                                    Error *error) {
    Error fault;
    error_clear(&fault);
    const Layout *layout =
        value ? layout_parse(strategy->assignment->pool, saved->layout, strategy->assignment->ranks, &fault)
              : NULL;
    if (layout && !error && layout->rank == value->shape.rank) {
        return resized(strategy->assignment->pool, layout, &value->shape);
    }
    const Shape shape = layout ? layout_shape(layout) : SCALAR_SHAPE;
    if (!value) {
        error_set(&fault, STATUS_BAD_INPUT, "the model has no tensor '%s' here", saved->tensor);
    } else if (layout && !shape_equal(&shape, &value->shape)) {
        error_set(&fault, STATUS_BAD_INPUT, "the layout is for the shape %s, but '%s' has %s",
                  shape_text(&shape).text, saved->tensor, shape_text(&value->shape).text);
    }
    if (error && error_is_set(&fault)) {
        error_add_line(error, "%s: %s", saved->place, fault.message);
    }
    return error_is_set(&fault) ? NULL : layout;
}

/* The tensors of nodes that are now part of others. They were apart when the plan was saved, if annotations
 * or the release were different. */
static Table merged_tensors(const SavedPlan *saved, const Table *groups, Arena *arena) {
    Table merged = {.arena = arena};
    for (int index = 0; index < saved->nodes.count; index++) {
        SavedNode *node = &saved->nodes.items[index];
        const Group *group = table_find_name(groups, node->name);
        for (int place = 0; group && !group->nodes.count && place < node->tensors.count; place++) {
            table_put_name(&merged, node->tensors.items[place].tensor, node);
        }
    }
    return merged;
}

static void restore_node(Strategy *strategy, const Group *group, const SavedNode *saved, const Table *merged,
                         Error *error) {
    Arena *arena = merged->arena;
    const Hints named = named_tensors(strategy, group, arena);
    Hints hints = {0};
    for (int index = 0; index < saved->tensors.count; index++) {
        const Hint *known = find_named(&named, saved->tensors.items[index].tensor);
        if (!known && table_find_name(merged, saved->tensors.items[index].tensor)) {
            continue;
        }
        const Layout *layout =
            restore_layout(strategy, &saved->tensors.items[index], known ? known->value : NULL, error);
        if (known && layout) {
            LIST_PUSH(arena, &hints, (Hint){.value = known->value, .layout = layout});
        }
    }
    if (hints.count && !group->shard) {
        follow_hints(strategy, &group->nodes, hints.items, hints.count);
    }
    for (int place = 0; place < group->nodes.count; place++) {
        const Node *node = group->nodes.items[place];
        strategy_choice(strategy, node)->repeated = saved->recomputed;
        strategy->placed[node->id] = 1 + saved->chunk;
        if (hints.count && strategy->reasons[node->id] == REASON_NONE) {
            strategy->reasons[node->id] = REASON_SAVED_PLAN;
        }
    }
}

static void restore_parameter(Strategy *strategy, const Value *value, const SavedParameter *saved,
                              Error *error) {
    const Layout *kept = restore_layout(strategy, &saved->kept, value, error);
    if (!kept || (error && strategy->assignment->pinned[value->id])) {
        return;
    }
    const Layout *updated =
        saved->updated.layout ? restore_layout(strategy, &saved->updated, value, error) : NULL;
    NodeChoice *choice = strategy_choice(strategy, value->node);
    *choice = (NodeChoice){.cuts = {.ranks = kept->ranks}, .repeated = saved->regathered};
    strategy->placed[value->node->id] = 1 + saved->chunk;
    strategy->assignment->pinned[value->id] = NULL;
    strategy->reasons[value->node->id] = REASON_NONE;
    strategy_place(strategy, value, kept, REASON_SAVED_PLAN);
    strategy->updates[value->id] = (UpdateChoice){.update = updated};
}

void strategy_restore(Strategy *strategy, const SavedPlan *saved, Error *error) {
    const Graph *graph = strategy->assignment->graph;
    Arena scratch = {0};
    Table groups = {.arena = &scratch};
    Table variables = {.arena = &scratch};
    for (int index = 0; index < strategy->group_count; index++) {
        table_put_name(&groups, strategy->groups[index].name, &strategy->groups[index]);
    }
    for (int index = 0; index < graph->variables.count; index++) {
        Value *value = graph->variables.items[index];
        table_put_name(&variables, value->name, value_lasts(value) ? value : NULL);
    }
    const Table merged = merged_tensors(saved, &groups, &scratch);
    bool other_model = false; /* Its further faults would say nothing new. */
    for (int index = 0; !other_model && index < saved->nodes.count; index++) {
        const SavedNode *node = &saved->nodes.items[index];
        const Group *group = table_find_name(&groups, node->name);
        if (group) {
            restore_node(strategy, group, node, &merged, error);
        } else if (error) {
            error_add_line(error, "%s: the model has no node '%s'", node->place, node->name);
            other_model = true;
        }
    }
    for (int index = 0; !other_model && index < saved->parameters.count; index++) {
        const SavedParameter *parameter = &saved->parameters.items[index];
        restore_parameter(strategy, table_find_name(&variables, parameter->kept.tensor), parameter, error);
    }
    arena_release(&scratch);
}
