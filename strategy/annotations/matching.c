/* Which nodes and tensors the annotations name. A plain name beats a glob, and a later glob an earlier one.
 */
#include "core/glob.h"
#include "core/integer.h"
#include "strategy/annotations/annotations.h"

typedef struct {
    const char *text;
    const char *place;
    bool matched;
} Pattern;

typedef struct {
    Pattern *all;
    Table by_text;
    LIST(Pattern *) globs;
} Patterns;

static void add_pattern(Patterns *patterns, int index, const char *text, const char *place) {
    patterns->all[index] = (Pattern){.text = text, .place = place};
    table_put_name(&patterns->by_text, text, &patterns->all[index]);
    if (strpbrk(text, "*?[")) {
        LIST_PUSH(patterns->by_text.arena, &patterns->globs, &patterns->all[index]);
    }
}

/* The number of the pattern that applies to the name, or -1. */
static int find_pattern(const Patterns *patterns, const char *name) {
    Pattern *exact = name ? table_find_name(&patterns->by_text, name) : NULL;
    Pattern *found = exact;
    for (int index = 0; name && index < patterns->globs.count; index++) {
        Pattern *glob = patterns->globs.items[index];
        if (glob_matches(glob->text, name)) {
            glob->matched = true;
            found = exact ? exact : glob;
        }
    }
    if (found) {
        found->matched = true;
    }
    return found ? (int)(found - patterns->all) : -1;
}

static void report_unmatched(const Patterns *patterns, int count, const char *what, Error *error) {
    for (int index = 0; error && index < count; index++) {
        if (!patterns->all[index].matched) {
            error_add_line(error, "%s: '%s' matches no %s of the model", patterns->all[index].place,
                           patterns->all[index].text, what);
        }
    }
}

/* How well an annotation of a whole module suits one of its nodes. It is meant for the one that does the
 * work. */
static int suitability(const Group *group, const ShardAnnotation *annotation) {
    bool fits = annotation->inputs.count <= group->user->input_count;
    for (int index = 0; fits && index < annotation->inputs.count; index++) {
        const Value *input = group->user->inputs[index];
        fits = !input || input->shape.rank == annotation->inputs.items[index].rank;
    }
    int work = 0;
    for (int index = 0; index < group->nodes.count; index++) {
        work = (int)larger(
            work, node_is_heavy(group->nodes.items[index]) ? 2 : !node_is_free(group->nodes.items[index]));
    }
    return 1 + 3 * fits + work;
}

void shards_match(Group *groups, int count, const Parallelism *parallelism, Arena *arena, Error *error) {
    Patterns patterns = {.all = ARENA_ARRAY(arena, Pattern, parallelism->shards.count),
                         .by_text = {.arena = arena}};
    for (int index = 0; index < parallelism->shards.count; index++) {
        add_pattern(&patterns, index, parallelism->shards.items[index].pattern,
                    parallelism->shards.items[index].place);
    }
    int *scores = ARENA_ARRAY(arena, int, count);
    Table best_by_module = {.arena = arena};
    for (int index = 0; index < count && groups[index].user; index++) {
        const Origin *origin = groups[index].user->origin;
        const int by_name = find_pattern(&patterns, origin->name);
        const int by_module = find_pattern(&patterns, origin->module);
        groups[index].shard = by_name < 0 && by_module < 0
                                  ? NULL
                                  : &parallelism->shards.items[by_name < 0 ? by_module : by_name];
        if (by_name < 0 && by_module >= 0) {
            scores[index] = suitability(&groups[index], groups[index].shard);
            const int *best = table_find_name(&best_by_module, origin->module);
            if (!best || *best < scores[index]) {
                table_put_name(&best_by_module, origin->module, &scores[index]);
            }
        }
    }
    for (int index = 0; index < count && groups[index].user; index++) {
        if (scores[index] && scores[index] < *(const int *)table_find_name(
                                                 &best_by_module, groups[index].user->origin->module)) {
            groups[index].shard = NULL;
        }
    }
    report_unmatched(&patterns, parallelism->shards.count, "node or module", error);
}

const LayoutAnnotation **layouts_match(const Graph *graph, const Parallelism *parallelism, Arena *arena,
                                       Error *error) {
    Patterns patterns = {.all = ARENA_ARRAY(arena, Pattern, parallelism->layouts.count),
                         .by_text = {.arena = arena}};
    for (int index = 0; index < parallelism->layouts.count; index++) {
        add_pattern(&patterns, index, parallelism->layouts.items[index].pattern,
                    parallelism->layouts.items[index].place);
    }
    const LayoutAnnotation **matches = ARENA_ARRAY(arena, const LayoutAnnotation *, graph->values.count);
    for (int id = 0; id < graph->values.count; id++) {
        const Value *value = graph->values.items[id];
        const bool of_model =
            value->variable ? value->variable->role != ROLE_OPTIMIZER : value->node->phase == PHASE_FORWARD;
        const int found = of_model ? find_pattern(&patterns, value->name) : -1;
        matches[id] = found < 0 ? NULL : &parallelism->layouts.items[found];
    }
    find_pattern(&patterns, parallelism->target);
    report_unmatched(&patterns, parallelism->layouts.count, "tensor", error);
    return matches;
}

static int find_group_pattern(const Patterns *patterns, const Group *group) {
    const int by_name = find_pattern(patterns, group->name);
    const int by_module = find_pattern(patterns, group->user->origin->module);
    return by_name >= 0 ? by_name : by_module;
}

void named_nodes_apply(Strategy *strategy, Arena *arena, Error *error) {
    const Parallelism *parallelism = strategy->parallelism;
    Patterns recomputed = {.all = ARENA_ARRAY(arena, Pattern, parallelism->recomputed.count),
                           .by_text = {.arena = arena}};
    Patterns placed = {.all = ARENA_ARRAY(arena, Pattern, parallelism->placements.count),
                       .by_text = {.arena = arena}};
    for (int index = 0; index < parallelism->recomputed.count; index++) {
        add_pattern(&recomputed, index, parallelism->recomputed.items[index], parallelism->recomputed_place);
    }
    for (int index = 0; index < parallelism->placements.count; index++) {
        add_pattern(&placed, index, parallelism->placements.items[index].pattern,
                    parallelism->placements.items[index].place);
    }
    for (const Group *group = strategy->groups; group->user; group++) {
        const bool again = find_group_pattern(&recomputed, group) >= 0;
        const int placement = find_group_pattern(&placed, group);
        for (int index = 0; index < group->nodes.count; index++) {
            const Node *node = group->nodes.items[index];
            strategy_choice(strategy, node)->repeated |= again;
            strategy->placed[node->id] = placement < 0 ? strategy->placed[node->id]
                                                       : 1 + parallelism->placements.items[placement].chunk;
        }
    }
    report_unmatched(&recomputed, parallelism->recomputed.count, "node or module", error);
    report_unmatched(&placed, parallelism->placements.count, "node or module", error);
}

void plan_mark_annotated(const Graph *graph, const Parallelism *parallelism) {
    Arena scratch = {0};
    Group *groups = graph_groups(graph, graph->nodes.count, &scratch);
    shards_match(groups, graph->user_nodes.count, parallelism, &scratch, NULL);
    const LayoutAnnotation **layouts = layouts_match(graph, parallelism, &scratch, NULL);
    for (int index = 0; index < graph->user_nodes.count; index++) {
        bool annotated = groups[index].shard != NULL;
        for (int place = 0; place < groups[index].nodes.count; place++) {
            const Node *node = groups[index].nodes.items[place];
            for (int result = 0; result < node->rule->result_count; result++) {
                annotated |= layouts[node->results[result]->id] != NULL;
            }
        }
        groups[index].user->origin->annotated = annotated;
    }
    arena_release(&scratch);
}
