#include "core/integer.h"
#include "runtime/transport/state.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SLOTS = 8,
    PAGE = 4096,
    LINE_PAIR = 128,             /* Processors fetch lines in pairs, so counters lie this far apart. */
    LARGEST_SLOT = 64 << 10,     /* A ring of these stays in the cache. */
    LARGEST_MESSAGE = 256 << 10, /* Past this, larger messages gain nothing on a network. */
    SHARED_BYTES = 2 << 20,  /* What a rank's incoming rings take together, unless slots would get tiny. */
    REMOTE_BYTES = 32 << 20, /* The same for messages, if every other rank sent some. */
};

/* The head of a ring in the receiver's shared memory. Its slots follow on the next page. */
typedef struct {
    alignas(LINE_PAIR) _Atomic uint64_t filled;
    alignas(LINE_PAIR) _Atomic uint64_t emptied;
} Ring;

struct Channel {
    Transport *transport;
    int peer;
    bool sending;
    int64_t capacity;
    char *slots;
    uint64_t passed;
    uint64_t tickets;
    uint64_t turns;
    Ring *ring; /* NULL between nodes. */
    Filling filling;
    MPI_Request requests[SLOTS];
};

static int64_t slot_bytes(int64_t budget, int peers, int64_t largest) {
    return clamp(budget / larger(peers, 1) / SLOTS / PAGE * PAGE, PAGE, largest);
}

static int64_t ring_bytes(const Transport *transport) {
    return PAGE + SLOTS * slot_bytes(SHARED_BYTES, transport->node_size - 1, LARGEST_SLOT);
}

static Ring *find_ring(const Transport *transport, int sender, int receiver) {
    MPI_Aint size = 0;
    int unit = 0;
    char *base = NULL;
    MPI_Win_shared_query(transport->window, receiver, &size, &unit, &base);
    base += round_up((int64_t)(uintptr_t)base, PAGE) - (int64_t)(uintptr_t)base;
    return (Ring *)(base + (sender - (sender > receiver)) * ring_bytes(transport));
}

void channels_create(Transport *transport) {
    Arena *arena = &transport->arena;
    int *neighbours = ARENA_ARRAY(arena, int, transport->node_size);
    transport_gather_node(transport, &transport->rank, sizeof transport->rank, neighbours);
    transport->channels = ARENA_ARRAY(arena, Channel *, 2 * transport->size);
    transport->node_ranks = ARENA_ARRAY(arena, int, transport->size);
    memset(transport->node_ranks, -1, transport->size * sizeof *transport->node_ranks);
    for (int place = 0; place < transport->node_size; place++) {
        transport->node_ranks[neighbours[place]] = place;
    }
    if (transport->node_size == 1) {
        return;
    }
    void *base = NULL;
    MPI_Win_allocate_shared(PAGE + (transport->node_size - 1) * ring_bytes(transport), 1, MPI_INFO_NULL,
                            transport->node, &base, &transport->window);
    for (int sender = 0; sender < transport->node_size; sender++) {
        if (sender != transport->node_rank) {
            Ring *ring = find_ring(transport, sender, transport->node_rank);
            atomic_store(&ring->filled, 0);
            atomic_store(&ring->emptied, 0);
        }
    }
    MPI_Barrier(transport->node);
}

void channels_destroy(Transport *transport) {
    for (int index = 0; index < 2 * transport->size; index++) {
        Channel *channel = transport->channels[index];
        for (int slot = 0; channel && !channel->ring && !channel->sending && slot < SLOTS; slot++) {
            MPI_Cancel(&channel->requests[slot]);
            MPI_Request_free(&channel->requests[slot]);
        }
    }
    if (transport->node_size > 1) {
        MPI_Win_free(&transport->window);
    }
}

static void open_remote(Channel *channel) {
    Transport *transport = channel->transport;
    channel->capacity = slot_bytes(REMOTE_BYTES, transport->size - 1, LARGEST_MESSAGE);
    channel->slots = arena_allocate(&transport->arena, SLOTS * channel->capacity);
    for (int slot = 0; slot < SLOTS; slot++) {
        channel->requests[slot] = MPI_REQUEST_NULL;
        if (!channel->sending) {
            MPI_Recv_init(channel->slots + slot * channel->capacity, (int)channel->capacity, MPI_BYTE,
                          channel->peer, TAG_CHUNK, transport->all, &channel->requests[slot]);
            MPI_Start(&channel->requests[slot]);
        }
    }
}

Channel *channel_open(Transport *transport, int peer, bool sending) {
    Channel **known = &transport->channels[2 * peer + sending];
    if (*known) {
        return *known;
    }
    Channel *channel = *known = ARENA_NEW(&transport->arena, Channel);
    *channel = (Channel){.transport = transport, .peer = peer, .sending = sending};
    const int neighbour = transport->node_ranks[peer];
    if (neighbour < 0) {
        open_remote(channel);
        return channel;
    }
    channel->ring = find_ring(transport, sending ? transport->node_rank : neighbour,
                              sending ? neighbour : transport->node_rank);
    channel->slots = (char *)channel->ring + PAGE;
    channel->capacity = (ring_bytes(transport) - PAGE) / SLOTS;
    return channel;
}

int64_t channel_capacity(const Channel *channel) {
    return channel->capacity;
}

bool channel_is_remote(const Channel *channel) {
    return !channel->ring;
}

Filling *channel_filling(Channel *channel) {
    return channel->ring && channel->sending ? &channel->filling : NULL;
}

void *channel_slot(Channel *channel) {
    int ready = 0;
    if (!channel->ring) {
        MPI_Request_get_status(channel->requests[channel->passed % SLOTS], &ready, MPI_STATUS_IGNORE);
    } else if (channel->sending) {
        ready = channel->passed - atomic_load_explicit(&channel->ring->emptied, memory_order_acquire) < SLOTS;
    } else {
        ready = channel->passed < atomic_load_explicit(&channel->ring->filled, memory_order_acquire);
    }
    return ready ? channel->slots + channel->passed % SLOTS * channel->capacity : NULL;
}

void channel_pass(Channel *channel, int64_t bytes) {
    const uint64_t slot = channel->passed++ % SLOTS;
    channel->transport->received_bytes += channel->sending ? 0 : bytes;
    if (channel->ring) {
        atomic_store_explicit(channel->sending ? &channel->ring->filled : &channel->ring->emptied,
                              channel->passed, memory_order_release);
        return;
    }
    int done = 0;
    MPI_Test(&channel->requests[slot], &done, MPI_STATUS_IGNORE);
    if (channel->sending) {
        MPI_Isend(channel->slots + slot * channel->capacity, (int)bytes, MPI_BYTE, channel->peer, TAG_CHUNK,
                  channel->transport->all, &channel->requests[slot]);
    } else {
        MPI_Start(&channel->requests[slot]);
    }
}

bool channel_is_flushed(Channel *channel) {
    int done = 1;
    if (!channel->ring && channel->sending) {
        MPI_Testall(SLOTS, channel->requests, &done, MPI_STATUSES_IGNORE);
    }
    return done;
}

uint64_t channel_take_ticket(Channel *channel) {
    return channel->tickets++;
}

bool channel_serves(const Channel *channel, uint64_t ticket) {
    return channel->turns == ticket;
}

void channel_end_turn(Channel *channel) {
    channel->turns++;
}
