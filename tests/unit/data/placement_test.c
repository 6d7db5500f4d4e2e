#include "runtime/placement.h"

#include "formats/file.h"
#include "runtime/placement/share.h"
#include "tests/support/test.h"

#include <cblas.h>
#include <omp.h>
#include <sched.h>

static void destroy_topology(void *topology) {
    hwloc_topology_destroy(topology);
}

static hwloc_cpuset_t cpus_of(const char *list) {
    hwloc_cpuset_t cpus = cpuset_create(test_arena);
    CHECK(hwloc_bitmap_list_sscanf(cpus, list) == 0);
    return cpus;
}

/* Two packages of four cores. Core i has the hardware threads i and i + 8, as Linux numbers them. */
static Host host_with(int ranks, const char *available) {
    Host host = {.ranks = ranks, .available = ARENA_ARRAY(test_arena, hwloc_const_cpuset_t, ranks)};
    REQUIRE(hwloc_topology_init(&host.topology) == 0);
    arena_defer(test_arena, destroy_topology, host.topology);
    REQUIRE(hwloc_topology_set_synthetic(host.topology, "pack:2 core:4 pu:2(indexes=2*8:1*2)") == 0);
    REQUIRE(hwloc_topology_load(host.topology) == 0);
    for (int rank = 0; rank < ranks; rank++) {
        host.available[rank] = cpus_of(available);
    }
    return host;
}

static bool gets(const Host *host, int rank, const char *cpus, int threads) {
    Share share = host_share(test_arena, host, rank);
    return hwloc_bitmap_isequal(share.cpus, cpus_of(cpus)) && share.threads == threads;
}

TEST(placement, ranks_get_neighbouring_cores) {
    Host one = host_with(1, "0-15");
    Host two = host_with(2, "0-15");
    Host three = host_with(3, "0-15");
    CHECK(gets(&one, 0, "0-15", 8));
    CHECK(gets(&two, 0, "0-3,8-11", 4) && gets(&two, 1, "4-7,12-15", 4));
    CHECK(gets(&three, 0, "0-1,8-9", 2) && gets(&three, 2, "5-7,13-15", 2));
}

TEST(placement, shares_are_disjoint_until_ranks_outnumber_processors) {
    for (int ranks = 1; ranks <= 16; ranks++) {
        Host host = host_with(ranks, "0-15");
        hwloc_cpuset_t taken = cpuset_create(test_arena);
        for (int rank = 0; rank < ranks; rank++) {
            Share share = host_share(test_arena, &host, rank);
            CHECK(!hwloc_bitmap_intersects(taken, share.cpus) &&
                  share.threads <= count_cores(host.topology, share.cpus));
            CHECK(!host_is_crowded(&host, share.threads));
            hwloc_bitmap_or(taken, taken, share.cpus);
        }
        CHECK(hwloc_bitmap_weight(taken) == 16);
    }
    Host crowded = host_with(17, "0-15");
    CHECK(gets(&crowded, 16, "0-15", 1) && host_is_crowded(&crowded, 1));
}

TEST(placement, bindings_and_quotas_are_kept) {
    Host sockets = host_with(3, "0-3,8-11");
    sockets.available[1] = cpus_of("5-6");
    CHECK(gets(&sockets, 0, "0-1,8-9", 2) && gets(&sockets, 1, "5-6", 2) &&
          gets(&sockets, 2, "2-3,10-11", 2));
    CHECK(!host_is_crowded(&sockets, 2) && host_is_crowded(&sockets, 3));
    Host container = host_with(2, "0-15");
    container.processor_quota = 4;
    CHECK(gets(&container, 0, "0-3,8-11", 2) && host_is_crowded(&container, 3));
}

TEST(placement, threads_are_pinned_only_if_they_fill_the_share) {
    hwloc_topology_t topology = host_with(1, "0-15").topology;
    hwloc_cpuset_t share = cpus_of("4-7,12-15");
    CHECK(hwloc_bitmap_isequal(share_place(test_arena, topology, share, 4, 1), cpus_of("5,13")));
    CHECK(hwloc_bitmap_isequal(share_place(test_arena, topology, share, 8, 1), cpus_of("12")));
    CHECK(hwloc_bitmap_isequal(share_place(test_arena, topology, share, 2, 1), share));
}

static void write_deep(const char *name, const char *text) {
    CHECK(folder_create(path_folder(test_arena, test_path(name)), test_error));
    test_write_text(name, text);
}

TEST(placement, the_tightest_cgroup_limit_counts) {
    write_deep("new/proc/self/cgroup", "0::/job/step/task\n");
    write_deep("new/sys/fs/cgroup/job/step/memory.max", "max\n");
    write_deep("new/sys/fs/cgroup/job/memory.max", "1000\n");
    write_deep("new/sys/fs/cgroup/memory.max", "2000\n");
    write_deep("new/sys/fs/cgroup/job/cpu.max", "max 100000\n");
    write_deep("new/sys/fs/cgroup/cpu.max", "250000 100000\n");
    GroupLimits limits = group_limits(test_path("new"));
    CHECK(limits.memory_bytes == 1000 && limits.processors == 2.5);

    write_deep("old/proc/self/cgroup", "4:memory:/job\n1:cpu,cpuacct:/\n0::/\n");
    write_deep("old/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n");
    write_deep("old/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_deep("old/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    limits = group_limits(test_path("old"));
    CHECK(limits.memory_bytes == 3000 && limits.processors == 0);
}

TEST(placement, a_preview_spreads_ranks_over_nodes) {
    Placement one;
    Placement many;
    REQUIRE(placement_preview(1, 0, &one, test_error) && placement_preview(1 << 16, 3, &many, test_error));
    CHECK(one.cluster.ranks_per_node == 1 && one.cluster.threads >= 1 && one.memory_bytes > 0);
    CHECK(many.cluster.ranks == 1 << 16 && many.cluster.ranks_per_node < 1 << 16 &&
          many.cluster.threads == 3);
    CHECK(many.memory_bytes == one.memory_bytes / many.cluster.ranks_per_node);
}

TEST(placement, one_process_gets_what_its_preview_says) {
    Placement preview;
    Placement placement = {0};
    Transport *transport = transport_create(test_error);
    REQUIRE(transport && placement_preview(1, 0, &preview, test_error));
    CHECK(placement_apply(test_arena, transport, 0, &placement, test_error));
    transport_destroy(transport);
    REQUIRE(placement.cpus);
    CHECK(placement.cluster.threads == preview.cluster.threads &&
          placement.memory_bytes == preview.memory_bytes);
    CHECK(openblas_get_num_threads() == 1 && omp_get_max_threads() == 1);
    hwloc_const_cpuset_t share = cpus_of(placement.cpus);
    int inside = 0;
#pragma omp parallel num_threads(placement.cluster.threads) reduction(+ : inside)
    inside += hwloc_bitmap_isset(share, sched_getcpu());
    CHECK(inside == placement.cluster.threads);
}
