#include "api/reports/plan_file.h"

#include "api/job/job.h"
#include "api/reports/json_file.h"
#include "strategy/saved.h"

#include <string.h>

enum { PLAN_VERSION = 1 };
static const char VERSION_KEY[] = "weft_plan";

static json_t *flag_json(bool set) {
    return set ? json_true() : NULL;
}

static json_t *stage_json(const SavedPlan *saved, int chunk) {
    return saved->staging.stages > 1 ? json_integer(chunk) : NULL;
}

static json_t *saved_json(const SavedPlan *saved) {
    json_t *nodes = json_object();
    json_t *parameters = json_object();
    for (int index = 0; index < saved->nodes.count; index++) {
        const SavedNode *node = &saved->nodes.items[index];
        json_t *layouts = json_object();
        for (int place = 0; place < node->tensors.count; place++) {
            json_object_set_new(layouts, node->tensors.items[place].tensor,
                                json_string(node->tensors.items[place].layout));
        }
        json_object_set_new(nodes, node->name,
                            json_pack("{so* so so*}", "stage", stage_json(saved, node->chunk), "layouts",
                                      layouts, "recompute", flag_json(node->recomputed)));
    }
    for (int index = 0; index < saved->parameters.count; index++) {
        const SavedParameter *parameter = &saved->parameters.items[index];
        json_object_set_new(parameters, parameter->kept.tensor,
                            json_pack("{so* ss ss* so*}", "stage", stage_json(saved, parameter->chunk),
                                      "kept", parameter->kept.layout, "updated", parameter->updated.layout,
                                      "regather", flag_json(parameter->regathered)));
    }
    json_t *grain = saved->ranks % saved->staging.stages ? json_integer(saved->staging.grain) : NULL;
    return json_pack("{si si si so* si si so so}", VERSION_KEY, PLAN_VERSION, "ranks", saved->ranks, "stages",
                     saved->staging.stages, "grain", grain, "interleave", saved->staging.interleave,
                     "microbatches", saved->staging.microbatches, "nodes", nodes, "parameters", parameters);
}

bool plan_file_write(const Plan *plan, const char *path, Error *error) {
    Arena scratch = {0};
    const bool written = json_file_replace(path, saved_json(strategy_save(plan->strategy, &scratch)), error);
    arena_release(&scratch);
    return written;
}

static bool read_saved_layout(const Entry *entry, const char *tensor, SavedLayout *layout, Error *error) {
    *layout = (SavedLayout){.tensor = tensor, .place = entry ? entry->place : NULL};
    return entry_text(entry, &layout->layout, error);
}

static bool read_stage(const Entry *entry, const SavedPlan *saved, int *chunk, Error *error) {
    int64_t given = 0;
    const bool read = entry_integer(entry_find(entry, "stage"), 0,
                                    saved->staging.stages * saved->staging.interleave - 1, &given, error);
    *chunk = (int)given;
    return read;
}

static bool read_node(Arena *arena, const Entry *entry, SavedPlan *saved, Parallelism *parallelism,
                      Error *error) {
    SavedNode node = {.name = entry->key, .place = entry->place};
    const Entry *layouts = entry_find(entry, "layouts");
    const Entry *shard = entry_find(entry, "shard");
    bool read = entry_check_keys(entry, NAMES("stage", "layouts", "shard", "recompute"), error) &&
                read_stage(entry, saved, &node.chunk, error) && entry_expect(layouts, ENTRY_MAP, error) &&
                entry_boolean(entry_find(entry, "recompute"), &node.recomputed, error) &&
                (!shard || job_read_shard(arena, shard, entry->key, parallelism, error));
    for (int index = 0; read && layouts && index < layouts->count; index++) {
        SavedLayout layout;
        read = read_saved_layout(layouts->items[index], layouts->items[index]->key, &layout, error);
        LIST_PUSH(arena, &node.tensors, layout);
    }
    LIST_PUSH(arena, &saved->nodes, node);
    return read;
}

static bool read_parameter(Arena *arena, const Entry *entry, SavedPlan *saved, Error *error) {
    SavedParameter parameter = {0};
    const bool read =
        entry_check_keys(entry, NAMES("stage", "kept", "updated", "regather"), error) &&
        read_stage(entry, saved, &parameter.chunk, error) && entry_require(entry, "kept", error) &&
        read_saved_layout(entry_find(entry, "kept"), entry->key, &parameter.kept, error) &&
        read_saved_layout(entry_find(entry, "updated"), entry->key, &parameter.updated, error) &&
        entry_boolean(entry_find(entry, "regather"), &parameter.regathered, error);
    LIST_PUSH(arena, &saved->parameters, parameter);
    return read;
}

static bool check_version(const Entry *root, const char *path, Error *error) {
    int64_t version = 0;
    if (!entry_is_integer(entry_find(root, VERSION_KEY), &version)) {
        return REFUSE(error, "%s: this is not a saved plan; make one with `weft plan JOB --save FILE`", path);
    }
    return version == PLAN_VERSION ||
           entry_refuse(entry_find(root, VERSION_KEY), error,
                        "this Weft reads plans of version %d only; a newer one wrote this", PLAN_VERSION);
}

static bool read_grain(const Entry *entry, int ranks, Staging *staging, Error *error) {
    return !entry || (job_read_count(entry, MAX_RANKS, &staging->grain, error) &&
                      ((ranks % staging->grain == 0 && ranks / staging->grain >= staging->stages) ||
                       entry_refuse(entry, error, "%d ranks cannot be dealt to %d stages in runs of %d",
                                    ranks, staging->stages, staging->grain)));
}

bool plan_file_read(Arena *arena, const char *path, Parallelism *parallelism, Error *error) {
    const Entry *root = document_read(arena, path, error);
    const Entry *nodes = entry_find(root, "nodes");
    const Entry *parameters = entry_find(root, "parameters");
    int64_t ranks = 0;
    Staging staging = {.stages = 1, .interleave = 1, .microbatches = 1};
    bool read = root && check_version(root, path, error) &&
                entry_check_keys(root,
                                 NAMES(VERSION_KEY, "ranks", "stages", "grain", "interleave", "microbatches",
                                       "nodes", "parameters"),
                                 error) &&
                job_read_staging(root, &staging, error) && entry_require(root, "ranks", error) &&
                entry_integer(entry_find(root, "ranks"), 1, MAX_RANKS, &ranks, error) &&
                read_grain(entry_find(root, "grain"), (int)ranks, &staging, error) &&
                entry_expect(nodes, ENTRY_MAP, error) && entry_expect(parameters, ENTRY_MAP, error);
    SavedPlan *saved = arena_copy(arena, &(SavedPlan){.place = path, .ranks = (int)ranks, .staging = staging},
                                  sizeof *saved);
    for (int index = 0; read && nodes && index < nodes->count; index++) {
        read = read_node(arena, nodes->items[index], saved, parallelism, error);
    }
    for (int index = 0; read && parameters && index < parameters->count; index++) {
        read = read_parameter(arena, parameters->items[index], saved, error);
    }
    parallelism->saved = saved;
    return read;
}
