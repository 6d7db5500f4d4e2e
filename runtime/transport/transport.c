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
    *transport =
        (Transport){.arena = arena, .size = 1, .node_size = 1, .timeout = DEFAULT_TIMEOUT, .speaks = true};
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
    transport->speaks = transport->rank == 0;
    channels_create(transport);
    watch_start(transport);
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
    transport_barrier(transport); /* What follows cannot give up on a rank. */
    bool lost = transport_is_lost(transport);
    if (lost && !transport->speaks) {
        sleep(1); /* The first rank to exit ends the job, which must not be before the report. */
    }
    if (transport->uses_mpi && !lost) {
        channels_destroy(transport);
        MPI_Comm_free(&transport->node);
        MPI_Comm_free(&transport->all);
    }
    if (transport->started_mpi && !lost) {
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

void transport_set_timeout(Transport *transport, double seconds) {
    transport->timeout = seconds;
}

bool transport_is_lost(const Transport *transport) {
    return error_is_set(&transport->loss);
}

bool transport_speaks(const Transport *transport) {
    return transport->speaks;
}

bool transport_agree(Transport *transport, Error *error) {
    enum { EARLIEST, ANY_SUCCEEDED };
    int64_t votes[] = {[EARLIEST] = error_is_set(error) ? transport->size - transport->rank : 0,
                       [ANY_SUCCEEDED] = !error_is_set(error)};
    if (transport_maximum(transport, votes, COUNT_OF(votes)) && !votes[EARLIEST]) {
        return true;
    }
    int failed = transport->size - (int)votes[EARLIEST];
    transport_broadcast(transport, error, sizeof *error, failed);
    /* Bad input is the same for all ranks of one machine, whichever of them met it. */
    bool place_matters = error->status == STATUS_FAILED || transport->node_size < transport->size;
    if (transport_is_lost(transport)) {
        *error = transport->loss;
    } else if (votes[ANY_SUCCEEDED] && place_matters) {
        error_locate(error, "%s", transport_label(transport, failed));
    }
    return false;
}

static bool has_company(const Transport *transport) {
    return transport->size > 1 && !transport_is_lost(transport);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows only MPI_Wait, which cannot give up.
static void finish(Transport *transport, MPI_Request *request) {
    int done = 0;
    Wait wait = {0};
    do {
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    } while (!done && wait_pause(transport, &wait));
}

void transport_barrier(Transport *transport) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (has_company(transport)) {
        MPI_Ibarrier(transport->all, &request);
        finish(transport, &request);
    }
}

void transport_broadcast(Transport *transport, void *bytes, int64_t size, int root) {
    for (int64_t done = 0; has_company(transport) && done < size; done += INT_MAX) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibcast((char *)bytes + done, (int)smaller(size - done, INT_MAX), MPI_BYTE, root, transport->all,
                   &request);
        finish(transport, &request);
    }
}

static void gather(Transport *transport, bool node_only, const void *own, int64_t size, void *all) {
    int members = node_only ? transport->node_size : transport->size;
    for (int member = 0; member < members; member++) {
        memcpy((char *)all + member * size, own, size);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    if (has_company(transport) && members > 1) {
        MPI_Iallgather(own, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE,
                       node_only ? transport->node : transport->all, &request);
        finish(transport, &request);
    }
}

void transport_gather_all(Transport *transport, const void *own, int64_t size, void *all) {
    gather(transport, false, own, size, all);
}

void transport_gather_node(Transport *transport, const void *own, int64_t size, void *all) {
    gather(transport, true, own, size, all);
}

bool transport_maximum(Transport *transport, int64_t *numbers, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (has_company(transport) && count > 0) {
        MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT64_T, MPI_MAX, transport->all, &request);
        finish(transport, &request);
    }
    return !transport_is_lost(transport);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
