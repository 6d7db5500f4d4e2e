/* Reads a job's `parallel` section. */
#include "api/job.h"

static bool read_shard(Arena *arena, const Entry *entry, Parallelism *parallelism, Error *error) {
    ShardAnnotation annotation = {.pattern = entry->key, .place = entry->place};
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

static bool read_only_one(const Entry *entry, Error *error) {
    int64_t count = 1;
    return entry_integer(entry, 1, MAX_JOB_RANKS, &count, error) &&
           (count == 1 || entry_refuse(entry, error, "this version runs one stage and one micro-batch only"));
}

bool job_read_parallel(Arena *arena, const Entry *section, Job *job, Error *error) {
    Parallelism *parallelism = &job->parallelism;
    int mode = MODE_AUTO_PARALLEL;
    int64_t ranks = 1;
    int64_t threads = 0;
    int64_t zero = ZERO_UNSET;
    bool read = entry_check_keys(section,
                                 NAMES("mode", "ranks", "threads", "memory", "zero", "shard", "mesh",
                                       "layouts", "stages", "microbatches"),
                                 error) &&
                entry_choice(entry_find(section, "mode"),
                             NAMES("auto_parallel", "semi_auto_parallel", "data_parallel"), &mode, error) &&
                entry_integer(entry_find(section, "ranks"), 1, MAX_JOB_RANKS, &ranks, error) &&
                entry_integer(entry_find(section, "threads"), 1, MAX_JOB_THREADS, &threads, error) &&
                entry_bytes(entry_find(section, "memory"), &parallelism->memory, error) &&
                entry_integer(entry_find(section, "zero"), 0, 3, &zero, error) &&
                read_each(arena, entry_find(section, "shard"), read_shard, parallelism, error) &&
                read_each(arena, entry_find(section, "mesh"), read_mesh_axis, parallelism, error) &&
                read_each(arena, entry_find(section, "layouts"), read_layout, parallelism, error) &&
                read_only_one(entry_find(section, "stages"), error) &&
                read_only_one(entry_find(section, "microbatches"), error);
    parallelism->mode = (Mode)mode;
    parallelism->zero = (int)zero;
    job->ranks = (int)ranks;
    job->threads = (int)threads;
    return read;
}
