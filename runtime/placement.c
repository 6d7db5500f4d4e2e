#include "runtime/placement.h"

#include "core/integer.h"
#include "ops/kernels/instruction_set.h"
#include "runtime/placement/share.h"

#include <cblas.h>
#include <errno.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MASK_WORDS = 128, /* 8,192 processors, the most that Linux runs on. */
    MAX_THREADS = 4096,
};

static void destroy_topology(void *topology) {
    hwloc_topology_destroy(topology);
}

static hwloc_topology_t load_topology(Arena *arena, Error *error) {
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) == 0) {
        arena_defer(arena, destroy_topology, topology);
        if (hwloc_topology_load(topology) == 0) {
            return topology;
        }
    }
    error_set(error, STATUS_FAILED, "hwloc cannot read this machine's layout: %s", strerror(errno));
    return NULL;
}

/* Open MPI binds ranks even when nobody asks, and passes on what somebody did ask for. */
static bool bound_only_by_default(void) {
    static const char *const REQUESTS[] = {
        "OMPI_MCA_hwloc_base_binding_policy",
        "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_rank",
        "OMPI_MCA_rmaps_rank_file_path",
        "OMPI_MCA_orte_rankfile",
    };
    for (int index = 0; index < COUNT_OF(REQUESTS); index++) {
        if (getenv(REQUESTS[index])) {
            return false;
        }
    }
    return getenv("OMPI_MCA_orte_bound_at_launch") != NULL;
}

static void add_openmp_places(Arena *arena, hwloc_cpuset_t cpus) {
    for (int place = 0; place < omp_get_num_places(); place++) {
        int *processors = ARENA_ARRAY(arena, int, omp_get_place_num_procs(place));
        omp_get_place_proc_ids(place, processors);
        for (int index = 0; index < omp_get_place_num_procs(place); index++) {
            hwloc_bitmap_set(cpus, processors[index]);
        }
    }
}

/* The user's OMP_PLACES, or else the process's binding. If that is only the launcher's default, the
 * launcher's. */
static hwloc_cpuset_t available_cpus(Arena *arena, hwloc_topology_t topology) {
    hwloc_cpuset_t cpus = cpuset_create(arena);
    if (omp_get_num_places() > 0) {
        add_openmp_places(arena, cpus);
    } else if (!bound_only_by_default() ||
               hwloc_get_proc_cpubind(topology, getppid(), cpus, HWLOC_CPUBIND_PROCESS)) {
        hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS);
    }
    hwloc_const_cpuset_t allowed = hwloc_topology_get_allowed_cpuset(topology);
    hwloc_bitmap_and(cpus, cpus, allowed);
    if (hwloc_bitmap_iszero(cpus)) {
        hwloc_bitmap_copy(cpus, allowed);
    }
    return cpus;
}

static hwloc_const_cpuset_t *gather_available(Arena *arena, Transport *transport, hwloc_const_cpuset_t own) {
    int ranks = transport_node_size(transport);
    unsigned long mask[MASK_WORDS];
    unsigned long *masks = ARENA_ARRAY(arena, unsigned long, ranks *MASK_WORDS);
    hwloc_bitmap_to_ulongs(own, MASK_WORDS, mask);
    transport_gather_node(transport, mask, sizeof mask, masks);
    hwloc_const_cpuset_t *available = ARENA_ARRAY(arena, hwloc_const_cpuset_t, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        hwloc_cpuset_t cpus = cpuset_create(arena);
        hwloc_bitmap_from_ulongs(cpus, MASK_WORDS, masks + rank * MASK_WORDS);
        available[rank] = cpus;
    }
    return available;
}

static int choose_threads(int requested, const Share *share) {
    const char *setting = getenv("OMP_NUM_THREADS");
    int64_t threads = requested > 0 || !setting ? requested : strtol(setting, NULL, 10);
    return (int)smaller(threads > 0 ? threads : share->threads, smaller(omp_get_thread_limit(), MAX_THREADS));
}

static int64_t node_memory(const GroupLimits *limits) {
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return limits->memory_bytes > 0 && limits->memory_bytes < (double)bytes ? (int64_t)limits->memory_bytes
                                                                            : bytes;
}

/* Binding only tunes speed, so a refusal is no error. The first thread keeps the whole share, which threads
 * that start later inherit, and the kernel leaves it on the core that the others do not take. */
static void bind_threads(Arena *arena, hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int threads) {
    hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS);
    hwloc_const_cpuset_t *places = ARENA_ARRAY(arena, hwloc_const_cpuset_t, threads);
    for (int thread = 0; thread < threads; thread++) {
        places[thread] = thread ? share_place(arena, topology, cpus, threads, thread) : cpus;
    }
#pragma omp parallel num_threads(threads)
    hwloc_set_cpubind(topology, places[omp_get_thread_num()], HWLOC_CPUBIND_THREAD);
}

static const char *cpuset_text(Arena *arena, hwloc_const_cpuset_t cpus) {
    size_t size = hwloc_bitmap_list_snprintf(NULL, 0, cpus) + 1;
    char *text = arena_allocate(arena, size);
    hwloc_bitmap_list_snprintf(text, size, cpus);
    return text;
}

static Share agree_on_shares(Arena *arena, Transport *transport, hwloc_topology_t topology, int threads,
                             Placement *placement) {
    GroupLimits limits = group_limits("");
    Host host = {
        .topology = topology,
        .ranks = transport_node_size(transport),
        .available = gather_available(arena, transport, available_cpus(arena, topology)),
        .processor_quota = limits.processors,
    };
    Share share = host_share(arena, &host, transport_node_rank(transport));
    int64_t most[] = {host.ranks, -choose_threads(threads, &share), -node_memory(&limits) / host.ranks,
                      ceil_divide(host.ranks, host_package_count(arena, &host))};
    transport_maximum(transport, most, COUNT_OF(most));
    int64_t crowded = host_is_crowded(&host, (int)-most[1]);
    transport_maximum(transport, &crowded, 1);
    *placement = (Placement){
        .cluster = {.ranks = transport_size(transport),
                    .ranks_per_node = (int)most[0],
                    .threads = (int)-most[1],
                    .ranks_per_package = (int)most[3],
                    .residents = {.launched = transport_under_launcher()}},
        .memory_bytes = -most[2],
        .crowded = crowded,
    };
    return share;
}

/* Kernels, and so estimates and plans, depend on it, and replicas must round alike. */
static void agree_on_instructions(Transport *transport) {
    int64_t negated[] = {-(int64_t)instruction_set(), -(int64_t)has_spare_adders()};
    transport_maximum(transport, negated, 2);
    instruction_set_limit((InstructionSet)-negated[0]);
    spare_adders_assume(negated[1]);
}

bool placement_apply(Arena *arena, Transport *transport, int threads, Placement *placement, Error *error) {
    Arena scratch = {0};
    hwloc_topology_t topology = load_topology(&scratch, error);
    bool loaded = transport_agree(transport, error);
    if (loaded) {
        Share share = agree_on_shares(&scratch, transport, topology, threads, placement);
        agree_on_instructions(transport);
        placement->cpus = cpuset_text(arena, share.cpus);
        openblas_set_num_threads(1);
        omp_set_num_threads(1); /* An OpenBLAS that is built on OpenMP goes by this alone. */
        omp_set_dynamic(0);
        if (omp_get_num_places() == 0) {
            bind_threads(&scratch, topology, share.cpus, placement->cluster.threads);
        }
    }
    arena_release(&scratch);
    return loaded;
}

bool placement_preview(int ranks, int threads, Placement *placement, Error *error) {
    enum { LARGEST_NODE = 128, USUAL_NODE = 64 };
    Arena scratch = {0};
    Host host = {.topology = load_topology(&scratch, error)};
    if (host.topology) {
        GroupLimits limits = group_limits("");
        hwloc_const_cpuset_t cpus = available_cpus(&scratch, host.topology);
        host.ranks = (int)larger(smaller(ranks, count_cores(host.topology, cpus)), 1);
        host.available = ARENA_ARRAY(&scratch, hwloc_const_cpuset_t, host.ranks);
        host.processor_quota = limits.processors;
        for (int rank = 0; rank < host.ranks; rank++) {
            host.available[rank] = cpus;
        }
        Share share = host_share(&scratch, &host, 0);
        threads = choose_threads(threads, &share);
        const int in_node = ranks <= LARGEST_NODE ? ranks : USUAL_NODE;
        *placement = (Placement){
            .cluster = {.ranks = ranks,
                        .ranks_per_node = in_node,
                        .threads = threads,
                        .ranks_per_package = (int)ceil_divide(in_node, host_package_count(&scratch, &host))},
            .memory_bytes = node_memory(&limits) / in_node,
            .crowded = host_is_crowded(&host, threads),
        };
    }
    arena_release(&scratch);
    return host.topology != NULL;
}
