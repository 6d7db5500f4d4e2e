/* weft_world_calibrate: measures the ranks' cluster into a file. */
#include "api/handles.h"
#include "api/job/cluster_file.h"
#include "core/integer.h"
#include "runtime/calibration.h"

static const double LINK_SECONDS = 0.15;

static bool measure(Transport *transport, const Placement *placement, Rates *rates, Error *error) {
    bool measured = calibrate_cores(transport, placement, rates, error);
    for (Level level = 0; measured && level < LEVEL_COUNT; level++) {
        measured =
            calibrate_link(transport, &placement->cluster, level, LINK_SECONDS, &rates->links[level], error);
    }
    return measured;
}

WeftStatus weft_world_calibrate(WeftWorld *world, const char *out) {
    if (!world) {
        return failed_status();
    }
    Arena arena = {0};
    Error *error = call_begin();
    Placement placement;
    Rates rates = {0};
    if (placement_apply(&arena, world->transport, 0, &placement, error) &&
        measure(world->transport, &placement, &rates, error)) {
        const Cluster *cluster = &placement.cluster;
        const ClusterDescription description = {.nodes =
                                                    (int)ceil_divide(cluster->ranks, cluster->ranks_per_node),
                                                .ranks_per_node = cluster->ranks_per_node,
                                                .ranks_per_package = cluster->ranks_per_package,
                                                .threads = cluster->threads,
                                                .memory = placement.memory_bytes * cluster->ranks_per_node,
                                                .rates = rates};
        if (transport_rank(world->transport) == 0) {
            cluster_write(&description, out, error);
        }
        transport_agree(world->transport, error);
    }
    arena_release(&arena);
    return call_status();
}
