#include "runtime/placement/share.h"

#include "core/integer.h"

#include <math.h>

static void free_cpuset(void *cpus) {
    hwloc_bitmap_free(cpus);
}

hwloc_cpuset_t cpuset_create(Arena *arena) {
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    arena_defer(arena, free_cpuset, cpus);
    return cpus;
}

static int core_depth(hwloc_topology_t topology) {
    return hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
}

static int count_units(hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int depth) {
    int count = 0;
    for (hwloc_obj_t unit = NULL;
         (unit = hwloc_get_next_obj_covering_cpuset_by_depth(topology, cpus, depth, unit));) {
        count++;
    }
    return count;
}

int count_cores(hwloc_topology_t topology, hwloc_const_cpuset_t cpus) {
    return count_units(topology, cpus, core_depth(topology));
}

/* One of `parts` even runs of the set's cores, or of its hardware threads. All of it if there are too few. */
static hwloc_cpuset_t divided(Arena *arena, hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int parts,
                              int part) {
    int depth = count_cores(topology, cpus) >= parts ? core_depth(topology)
                                                     : hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    int units = count_units(topology, cpus, depth);
    hwloc_cpuset_t chosen = cpuset_create(arena);
    hwloc_obj_t unit = NULL;
    for (int index = 0; (unit = hwloc_get_next_obj_covering_cpuset_by_depth(topology, cpus, depth, unit));
         index++) {
        if (units < parts ||
            (index >= block_start(units, parts, part) && index < block_start(units, parts, part + 1))) {
            hwloc_bitmap_or(chosen, chosen, unit->cpuset);
        }
    }
    hwloc_bitmap_and(chosen, chosen, cpus);
    return chosen;
}

Share host_share(Arena *arena, const Host *host, int rank) {
    hwloc_const_cpuset_t own = host->available[rank];
    int sharers = 1;
    int earlier = 0;
    for (int other = 0; other < host->ranks; other++) {
        bool shares = other != rank && hwloc_bitmap_intersects(own, host->available[other]);
        sharers += shares;
        earlier += shares && other < rank;
    }
    int64_t threads = count_cores(host->topology, own) / sharers;
    if (host->processor_quota > 0) {
        threads = smaller(threads, (int64_t)ceil(host->processor_quota) / host->ranks);
    }
    return (Share){.cpus = divided(arena, host->topology, own, sharers, earlier),
                   .threads = (int)larger(threads, 1)};
}

int host_package_count(Arena *arena, const Host *host) {
    hwloc_cpuset_t all = cpuset_create(arena);
    for (int rank = 0; rank < host->ranks; rank++) {
        hwloc_bitmap_or(all, all, host->available[rank]);
    }
    const int depth = hwloc_get_type_or_above_depth(host->topology, HWLOC_OBJ_PACKAGE);
    return (int)larger(count_units(host->topology, all, depth), 1);
}

bool host_is_crowded(const Host *host, int threads) {
    bool crowded = host->processor_quota > 0 && (double)host->ranks * threads > ceil(host->processor_quota);
    for (int rank = 0; rank < host->ranks && !crowded; rank++) {
        int64_t confined = 0;
        for (int other = 0; other < host->ranks; other++) {
            confined += hwloc_bitmap_isincluded(host->available[other], host->available[rank]);
        }
        crowded = confined * threads > hwloc_bitmap_weight(host->available[rank]);
    }
    return crowded;
}

hwloc_cpuset_t share_place(Arena *arena, hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int threads,
                           int thread) {
    bool fills = threads == count_cores(topology, cpus) || threads == hwloc_bitmap_weight(cpus);
    return divided(arena, topology, cpus, fills ? threads : 1, fills ? thread : 0);
}
