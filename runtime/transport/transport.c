#include "core/integer.h"
#include "runtime/transport/state.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool transport_under_launcher(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

static Transport *transport_alone(void) {
    Arena arena = {0};
    Transport *transport = ARENA_NEW(&arena, Transport);
    *transport = (Transport){.arena = arena, .size = 1, .node_size = 1};
    return transport;
}

static Transport *transport_join(MPI_Comm communicator) {
    Transport *transport = transport_alone();
    int threading = MPI_THREAD_SINGLE;
    MPI_Query_thread(&threading);
    transport->uses_mpi = true;
    transport->allows_courier = threading >= MPI_THREAD_SERIALIZED;
    MPI_Comm_dup(communicator, &transport->all);
    MPI_Comm_rank(transport->all, &transport->rank);
    MPI_Comm_size(transport->all, &transport->size);
    MPI_Comm_split_type(transport->all, MPI_COMM_TYPE_SHARED, transport->rank, MPI_INFO_NULL,
                        &transport->node);
    MPI_Comm_rank(transport->node, &transport->node_rank);
    MPI_Comm_size(transport->node, &transport->node_size);
    transport->crowded = transport->node_size > sysconf(_SC_NPROCESSORS_ONLN);
    channels_create(transport);
    return transport;
}

Transport *transport_create(Error *error) {
    int started = 0;
    int finalized = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finalized);
    if (!started && !transport_under_launcher()) {
        return transport_alone();
    }
    int threading = 0;
    if (finalized ||
        (!started && MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS)) {
        error_set(error, STATUS_FAILED, "MPI cannot be started%s",
                  finalized ? " again once it has been finalised" : "");
        return NULL;
    }
    Transport *transport = transport_join(MPI_COMM_WORLD);
    transport->started_mpi = !started;
    return transport;
}

Transport *transport_create_on(const void *communicator, Error *error) {
    int started = 0;
    int finalized = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finalized);
    if (!started || finalized || *(const MPI_Comm *)communicator == MPI_COMM_NULL) {
        error_set(error, STATUS_BAD_INPUT, "the communicator is null, or MPI is not running");
        return NULL;
    }
    return transport_join(*(const MPI_Comm *)communicator);
}

void transport_destroy(Transport *transport) {
    if (!transport) {
        return;
    }
    courier_stop(transport);
    if (transport->uses_mpi) {
        channels_destroy(transport);
        MPI_Comm_free(&transport->node);
        MPI_Comm_free(&transport->all);
    }
    if (transport->started_mpi) {
        MPI_Finalize();
    }
    Arena arena = transport->arena;
    arena_release(&arena);
}

int transport_rank(const Transport *transport) {
    return transport->rank;
}

int transport_size(const Transport *transport) {
    return transport->size;
}

int transport_node_rank(const Transport *transport) {
    return transport->node_rank;
}

int transport_node_size(const Transport *transport) {
    return transport->node_size;
}

int64_t transport_received_bytes(const Transport *transport) {
    return transport->received_bytes;
}

const char *transport_library(Arena *arena) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    return arena_format(arena, "%.*s", (int)strcspn(version, ",\n"), version);
}

bool transport_agree(Transport *transport, Error *error) {
    int64_t earliest = error_is_set(error) ? transport->size - transport->rank : 0;
    transport_maximum(transport, &earliest, 1);
    if (earliest) {
        transport_broadcast(transport, error, sizeof *error, transport->size - (int)earliest);
    }
    return !earliest;
}

void transport_barrier(Transport *transport) {
    if (transport->size > 1) {
        MPI_Barrier(transport->all);
    }
}

void transport_broadcast(Transport *transport, void *bytes, int64_t size, int root) {
    for (int64_t done = 0; transport->size > 1 && done < size; done += INT_MAX) {
        MPI_Bcast((char *)bytes + done, (int)smaller(size - done, INT_MAX), MPI_BYTE, root, transport->all);
    }
}

static void gather(MPI_Comm communicator, int members, const void *own, int64_t size, void *all) {
    if (members > 1) {
        MPI_Allgather(own, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, communicator);
    } else {
        memcpy(all, own, size);
    }
}

void transport_gather_all(Transport *transport, const void *own, int64_t size, void *all) {
    gather(transport->all, transport->size, own, size, all);
}

void transport_gather_node(Transport *transport, const void *own, int64_t size, void *all) {
    gather(transport->node, transport->node_size, own, size, all);
}

void transport_maximum(Transport *transport, int64_t *numbers, int count) {
    if (transport->size > 1 && count > 0) {
        MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT64_T, MPI_MAX, transport->all);
    }
}
