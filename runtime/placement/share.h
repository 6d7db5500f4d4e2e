/* How the ranks of a node divide it. These only compute, so they run on any topology. */
#ifndef WEFT_RUNTIME_PLACEMENT_SHARE_H
#define WEFT_RUNTIME_PLACEMENT_SHARE_H

#include "core/arena.h"

#include <hwloc.h>

typedef struct {
    hwloc_topology_t topology;
    int ranks;
    hwloc_const_cpuset_t *available; /* What each rank may run on. */
    double processor_quota;          /* How many processors' time they have together. 0 is no limit. */
} Host;

typedef struct {
    hwloc_cpuset_t cpus;
    int threads; /* As many as keep its cores busy. */
} Share;

/* A set that is freed with the arena. */
hwloc_cpuset_t cpuset_create(Arena *arena);

/* Ranks that may run on the same processors get neighbouring cores each, or else hardware threads. If there
 * are too few of those too, every rank keeps all and the kernel balances them. */
Share host_share(Arena *arena, const Host *host, int rank);

/* How many packages the ranks may run on together. */
int host_package_count(Arena *arena, const Host *host);

/* Whether ranks with so many threads each have to take turns on processors. */
bool host_is_crowded(const Host *host, int threads);

/* Where one thread of a share runs: on its own core or hardware thread if the threads fill the share exactly.
 * Otherwise anywhere in it, so that runs which each leave cores idle do not pile onto the first ones. */
hwloc_cpuset_t share_place(Arena *arena, hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int threads,
                           int thread);

int count_cores(hwloc_topology_t topology, hwloc_const_cpuset_t cpus);

/* The tightest limits of this process's cgroup and those above it. 0 is no limit. */
typedef struct {
    double memory_bytes;
    double processors;
} GroupLimits;

/* `root` goes before /proc and /sys, and is "" for this machine. */
GroupLimits group_limits(const char *root);

#endif
