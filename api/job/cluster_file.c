#include "api/job/cluster_file.h"

#include "api/job/job.h"
#include "api/reports/json_file.h"
#include "core/number.h"
#include "formats/file.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CLUSTER_VERSION = 1 };
#define VERSION_KEY "weft_cluster"
#define SHARED_KEYS "nodes", "ranks_per_node", "ranks_per_package", "threads", "memory", "core", "links"

static const char *const LEVELS[LEVEL_COUNT + 1] = {"package", "node", "network", NULL};

typedef struct {
    const char *name;
    double size;
} Unit;

/* The bounds are far beyond any machine, and keep predictions finite. */
typedef struct {
    const char *example;
    double least;
    double most;
    const Unit *units; /* The first is the one that files are written in. */
} Quantity;

static const Quantity TIME = {"a time such as 10us or 0.2ms", 1e-12, 100,
                              (const Unit[]){{"us", 1e-6}, {"ns", 1e-9}, {"ms", 1e-3}, {"s", 1}, {0}}};
static const Quantity SPEED = {"a speed such as 90GFLOP/s", 1e3, 1e18,
                               (const Unit[]){{"GFLOP/s", 1e9}, {"MFLOP/s", 1e6}, {"TFLOP/s", 1e12}, {0}}};
static const Quantity BANDWIDTH = {"a bandwidth such as 25Gbit/s or 12GB/s", 1e3, 1e18,
                                   (const Unit[]){{"GB/s", 1e9},
                                                  {"MB/s", 1e6},
                                                  {"TB/s", 1e12},
                                                  {"MiB/s", 0x1p20},
                                                  {"GiB/s", 0x1p30},
                                                  {"Mbit/s", 1e6 / 8},
                                                  {"Gbit/s", 1e9 / 8},
                                                  {"Tbit/s", 1e12 / 8},
                                                  {"Mb/s", 1e6 / 8},
                                                  {"Gb/s", 1e9 / 8},
                                                  {"Mbps", 1e6 / 8},
                                                  {"Gbps", 1e9 / 8},
                                                  {0}}};

/* Letter case counts, since it tells bits from bytes. */
static bool read_quantity(const Entry *entry, const Quantity *quantity, double *amount, Error *error) {
    if (!entry) {
        return true;
    }
    char *name = NULL;
    const double number = number_parse(entry->kind == ENTRY_SCALAR ? entry->text : "", &name);
    name += strspn(name, " ");
    for (const Unit *unit = quantity->units; unit->name; unit++) {
        const double total = number * unit->size;
        if (!strcmp(name, unit->name) && total >= quantity->least && total <= quantity->most) {
            *amount = total;
            return true;
        }
    }
    return entry_refuse(entry, error, "expected %s", quantity->example);
}

static bool read_core(const Entry *core, Rates *rates, Error *error) {
    int64_t cache = (int64_t)rates->cache_bytes;
    const bool read =
        entry_check_keys(core, NAMES("flops", "vector_flops", "cache", "cache_bandwidth", "memory_bandwidth"),
                         error) &&
        read_quantity(entry_find(core, "flops"), &SPEED, &rates->flops, error) &&
        read_quantity(entry_find(core, "vector_flops"), &SPEED, &rates->vector_flops, error) &&
        entry_bytes(entry_find(core, "cache"), &cache, error) &&
        read_quantity(entry_find(core, "cache_bandwidth"), &BANDWIDTH, &rates->cache_bandwidth, error) &&
        read_quantity(entry_find(core, "memory_bandwidth"), &BANDWIDTH, &rates->memory_bandwidth, error);
    rates->cache_bytes = (double)cache;
    return read;
}

static bool read_links(const Entry *links, Rates *rates, Error *error) {
    bool read = entry_check_keys(links, LEVELS, error);
    for (int level = 0; read && level < LEVEL_COUNT; level++) {
        const Entry *link = entry_find(links, LEVELS[level]);
        read =
            entry_check_keys(link, NAMES("latency", "bandwidth"), error) &&
            read_quantity(entry_find(link, "latency"), &TIME, &rates->links[level].latency, error) &&
            read_quantity(entry_find(link, "bandwidth"), &BANDWIDTH, &rates->links[level].bandwidth, error);
    }
    return read;
}

/* Leaves what the map does not say as it was. */
static bool read_map(const Entry *map, ClusterDescription *cluster, Error *error) {
    return job_read_count(entry_find(map, "nodes"), MAX_JOB_RANKS, &cluster->nodes, error) &&
           job_read_count(entry_find(map, "ranks_per_node"), MAX_JOB_RANKS, &cluster->ranks_per_node,
                          error) &&
           job_read_count(entry_find(map, "ranks_per_package"), MAX_JOB_RANKS, &cluster->ranks_per_package,
                          error) &&
           job_read_count(entry_find(map, "threads"), MAX_JOB_THREADS, &cluster->threads, error) &&
           entry_bytes(entry_find(map, "memory"), &cluster->memory, error) &&
           read_core(entry_find(map, "core"), &cluster->rates, error) &&
           read_links(entry_find(map, "links"), &cluster->rates, error) &&
           ((int64_t)cluster->nodes * cluster->ranks_per_node <= MAX_JOB_RANKS ||
            entry_refuse(map, error, "%d nodes of %d ranks are more than the %d that Weft plans for",
                         cluster->nodes, cluster->ranks_per_node, MAX_JOB_RANKS));
}

static bool read_file(Arena *arena, const Entry *entry, const char *job_path, ClusterDescription *cluster,
                      Error *error) {
    const char *path = NULL;
    if (!entry_text(entry, &path, error)) {
        return false;
    }
    const Entry *root = document_read(arena, path_beside(arena, job_path, path), error);
    const Entry *stated = entry_find(root, VERSION_KEY);
    int64_t version = CLUSTER_VERSION;
    return root && entry_integer(stated, 1, INT32_MAX, &version, error) &&
           (version == CLUSTER_VERSION ||
            entry_refuse(stated, error, "this Weft reads clusters up to version %d; a newer one wrote this",
                         CLUSTER_VERSION)) &&
           entry_check_keys(root, NAMES(VERSION_KEY, SHARED_KEYS), error) && read_map(root, cluster, error);
}

bool cluster_read(Arena *arena, const Entry *entry, const char *job_path, ClusterDescription *cluster,
                  Error *error) {
    if (!entry) {
        return true;
    }
    cluster->place = entry->place;
    if (entry->kind == ENTRY_SCALAR) {
        return read_file(arena, entry, job_path, cluster, error);
    }
    const Entry *file = entry_find(entry, "file");
    return entry_check_keys(entry, NAMES("file", SHARED_KEYS), error) &&
           (!file || read_file(arena, file, job_path, cluster, error)) && read_map(entry, cluster, error);
}

static json_t *quantity_json(const Quantity *quantity, double amount) {
    return json_sprintf("%s%s", number_text(amount / quantity->units->size, 4).text, quantity->units->name);
}

static json_t *size_json(double bytes) {
    return json_sprintf("%sMiB", number_text(round(bytes / 0x1p20 * 10) / 10, DBL_DIG).text);
}

static json_t *cluster_json(const ClusterDescription *cluster) {
    const Rates *rates = &cluster->rates;
    json_t *links = json_object();
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const Link *link = &rates->links[level];
        if (link->bandwidth > 0) {
            json_object_set_new(links, LEVELS[level],
                                json_pack("{so so}", "latency", quantity_json(&TIME, link->latency),
                                          "bandwidth", quantity_json(&BANDWIDTH, link->bandwidth)));
        }
    }
    json_t *core =
        json_pack("{so so so so so}", "flops", quantity_json(&SPEED, rates->flops), "vector_flops",
                  quantity_json(&SPEED, rates->vector_flops), "cache", size_json(rates->cache_bytes),
                  "cache_bandwidth", quantity_json(&BANDWIDTH, rates->cache_bandwidth), "memory_bandwidth",
                  quantity_json(&BANDWIDTH, rates->memory_bandwidth));
    return json_pack("{si si si so* si so so so}", VERSION_KEY, CLUSTER_VERSION, "nodes", cluster->nodes,
                     "ranks_per_node", cluster->ranks_per_node, "ranks_per_package",
                     cluster->ranks_per_package ? json_integer(cluster->ranks_per_package) : NULL, "threads",
                     cluster->threads, "memory", size_json((double)cluster->memory), "core", core, "links",
                     links);
}

bool cluster_write(const ClusterDescription *cluster, const char *path, Error *error) {
    return json_file_replace(path, cluster_json(cluster), error);
}
