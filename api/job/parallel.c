/* Reads a job's `parallel` section. */
#include "api/job/job.h"

#include "api/reports/plan_file.h"
#include "core/integer.h"
#include "formats/file.h"
#include "runtime/transport.h"

bool job_read_shard(Arena *arena, const Entry *entry, const char *pattern, Parallelism *parallelism,
                    Error *error) {
    ShardAnnotation annotation = {.pattern = pattern, .place = entry->place};
    if (entry->kind != ENTRY_LIST || (entry->count && entry->items[0]->kind != ENTRY_LIST)) {
        return entry_refuse(entry, error,
                            "expected one list of block counts for each input, as in [[2, 1], [1, 4]]");
    }
    for (int i = 0; i < entry->count; i++) {
        Shape blocks = {0};
        if (!entry_shape(entry->items[i], 1, &blocks, error)) {
            return false;
        }
        LIST_PUSH(arena, &annotation.inputs, blocks);
    }
    LIST_PUSH(arena, &parallelism->shards, annotation);
    return true;
}

static bool read_shard(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error) {
    return job_read_shard(arena, entry, entry->key, parallelism, error);
}

static bool read_mesh_axis(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error) {
    MeshAxis axis = {.name = entry->key};
    if (!entry_integer(entry, 1, MAX_JOB_RANKS, &axis.size, error)) {
        return false;
    }
    parallelism->mesh_place = entry->parent->place;
    LIST_PUSH(arena, &parallelism->mesh, axis);
    return true;
}

static bool read_layout(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error) {
    if (entry->kind != ENTRY_LIST || entry->count > MAX_RANK) {
        return entry_refuse(entry, error,
                            "expected a mesh axis, a list of them or null for each of at most %d dimensions, "
                            "as in [dp, null]",
                            MAX_RANK);
    }
    LayoutAnnotation annotation = {.pattern = entry->key, .place = entry->place, .rank = entry->count};
    for (int axis = 0; axis < entry->count; axis++) {
        Globs names = {0};
        if (entry->items[axis]->kind != ENTRY_NULL &&
            !job_read_globs(arena, entry->items[axis], &names, error)) {
            return false;
        }
        for (int i = 0; i < names.count; i++) {
            LIST_PUSH(arena, &annotation.dims[axis], names.patterns[i]);
        }
    }
    LIST_PUSH(arena, &parallelism->layouts, annotation);
    return true;
}

typedef bool ItemReader(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error);

/* A null item counts as absent, so that --set can take one away. */
static bool read_each(Arena *arena, const Entry *map, ItemReader *read, Parallelism *parallelism,
                      Error *error) {
    if (!entry_expect(map, ENTRY_MAP, error)) {
        return false;
    }
    for (int i = 0; map && i < map->count; i++) {
        if (map->items[i]->kind != ENTRY_NULL && !read(arena, map->items[i], parallelism, error)) {
            return false;
        }
    }
    return true;
}

bool job_read_count(const Entry *entry, int most, int *count, Error *error) {
    int64_t given = *count;
    const bool read = entry_integer(entry, 1, most, &given, error);
    *count = (int)given;
    return read;
}

bool job_read_staging(const Entry *section, Staging *staging, Error *error) {
    enum { MOST_STAGES = 256, MOST_INTERLEAVED = 16, MOST_MICROBATCHES = 4096 };
    const Entry *stages = entry_find(section, "stages");
    if (!job_read_count(entry_find(section, "interleave"), MOST_INTERLEAVED, &staging->interleave, error) ||
        !job_read_count(entry_find(section, "microbatches"), MOST_MICROBATCHES, &staging->microbatches,
                        error)) {
        return false;
    }
    if (!stages || stages->kind != ENTRY_LIST) {
        return job_read_count(stages, MOST_STAGES, &staging->stages, error);
    }
    const int interleave = staging->interleave ? staging->interleave : 1;
    staging->stages = stages->count / interleave;
    return (stages->count % interleave == 0 && staging->stages >= 1 && staging->stages <= MOST_STAGES) ||
           entry_refuse(stages, error, "expected %d list%s of nodes for each of 1 to %d stages", interleave,
                        interleave == 1 ? "" : "s", MOST_STAGES);
}

static bool read_stages(Arena *arena, const Entry *section, Parallelism *parallelism, Error *error) {
    const Entry *stages = entry_find(section, "stages");
    bool read = job_read_staging(section, &parallelism->staging, error) &&
                entry_boolean(entry_find(section, "microbatch_statistics"),
                              &parallelism->microbatch_statistics, error);
    for (int chunk = 0; read && stages && stages->kind == ENTRY_LIST && chunk < stages->count; chunk++) {
        Globs names = {0};
        read = job_read_globs(arena, stages->items[chunk], &names, error) &&
               (names.count || entry_refuse(stages->items[chunk], error, "this stage names no node to run"));
        for (int i = 0; i < names.count; i++) {
            LIST_PUSH(arena, &parallelism->placements,
                      (StageAnnotation){.pattern = names.patterns[i],
                                        .place = stages->items[chunk]->place,
                                        .chunk = chunk});
        }
    }
    if (read && parallelism->saved) {
        parallelism->staging = parallelism->saved->staging;
    }
    return read &&
           (!parallelism->microbatch_statistics || parallelism->staging.microbatches ||
            entry_refuse(
                entry_find(section, "microbatch_statistics"), error,
                "this changes the result by the number of micro-batches, so state `microbatches` too"));
}

static bool read_recompute(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error) {
    bool all = false;
    Globs names = {0};
    if (!entry || entry_is_boolean(entry, &all)) {
        parallelism->recomputation = !entry ? RECOMPUTE_UNSET : all ? RECOMPUTE_SEGMENTS : RECOMPUTE_NOTHING;
        return true;
    }
    parallelism->recomputation = RECOMPUTE_NAMED;
    parallelism->recomputed_place = entry->place;
    if (!job_read_globs(arena, entry, &names, error)) {
        return false;
    }
    for (int i = 0; i < names.count; i++) {
        LIST_PUSH(arena, &parallelism->recomputed, names.patterns[i]);
    }
    return true;
}

static bool read_plan(Arena *arena, const Entry *entry, Job *job, Error *error) {
    const char *path = NULL;
    return !entry || (entry_text(entry, &path, error) &&
                      plan_file_read(arena, path_beside(arena, job->path, path), &job->parallelism, error));
}

bool job_read_parallel(Arena *arena, const Entry *section, Job *job, Error *error) {
    Parallelism *parallelism = &job->parallelism;
    int mode = MODE_AUTO_PARALLEL;
    int64_t ranks = 0;
    int64_t threads = 0;
    int64_t zero = ZERO_UNSET;
    job->timeout = DEFAULT_TIMEOUT;
    bool read = entry_check_keys(section,
                                 NAMES("mode", "ranks", "threads", "memory", "zero", "shard", "mesh",
                                       "layouts", "recompute", "plan", "stages", "interleave", "microbatches",
                                       "microbatch_statistics", "timeout", "cluster"),
                                 error) &&
                entry_choice(entry_find(section, "mode"),
                             NAMES("auto_parallel", "semi_auto_parallel", "data_parallel"), &mode, error) &&
                entry_integer(entry_find(section, "ranks"), 1, MAX_JOB_RANKS, &ranks, error) &&
                entry_integer(entry_find(section, "threads"), 1, MAX_JOB_THREADS, &threads, error) &&
                entry_real_between(entry_find(section, "timeout"), 1, MAX_SECONDS, &job->timeout, error) &&
                entry_bytes(entry_find(section, "memory"), &parallelism->memory, error) &&
                entry_integer(entry_find(section, "zero"), 0, 3, &zero, error) &&
                read_recompute(arena, entry_find(section, "recompute"), parallelism, error) &&
                cluster_read(arena, entry_find(section, "cluster"), job->path, &job->cluster, error) &&
                read_plan(arena, entry_find(section, "plan"), job, error) &&
                read_each(arena, entry_find(section, "shard"), read_shard, parallelism, error) &&
                read_each(arena, entry_find(section, "mesh"), read_mesh_axis, parallelism, error) &&
                read_each(arena, entry_find(section, "layouts"), read_layout, parallelism, error) &&
                read_stages(arena, section, parallelism, error);
    parallelism->place = section ? section->place : job->root->place;
    parallelism->mode = (Mode)mode;
    parallelism->zero = (int)zero;
    parallelism->memory_is_given = entry_find(section, "memory") != NULL;
    parallelism->memory_place =
        parallelism->memory_is_given ? entry_find(section, "memory")->place : job->root->place;
    job->ranks = ranks ? (int)ranks
                 : parallelism->saved
                     ? parallelism->saved->ranks
                     : (int)(larger(job->cluster.nodes, 1) * larger(job->cluster.ranks_per_node, 1));
    job->threads = (int)threads;
    return read;
}
