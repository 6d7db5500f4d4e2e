/* What the transport's files share. */
#ifndef WEFT_RUNTIME_TRANSPORT_STATE_H
#define WEFT_RUNTIME_TRANSPORT_STATE_H

#include "runtime/exchange.h"
#include "runtime/transport/channel.h"
#include "runtime/transport/watch.h"

#include <mpi.h>
#include <pthread.h>

enum { TAG_CHUNK, TAG_ALARM };

typedef struct Member Member;

/* Advances exchanges between nodes while the rank computes. It calls MPI only while one is under way. */
typedef struct {
    bool running;
    bool stopping;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} Courier;

struct Transport {
    Arena arena;
    bool uses_mpi;
    bool started_mpi;
    bool allows_courier;
    bool crowded; /* The node has more ranks than processors. */
    MPI_Comm all;
    MPI_Comm node;
    MPI_Win window;
    int rank;
    int size;
    int node_rank;
    int node_size;
    int *node_ranks;    /* By rank: its place in this node, or -1. */
    Channel **channels; /* By 2 * peer + sending. */
    int64_t received_bytes;
    Exchange *first_active;
    Exchange *last_active;
    Courier courier;
    const Member *members; /* By rank. */
    double timeout;
    Error loss; /* Set once a rank is gone. MPI is not called after that. */
    bool speaks;
};

/* Collective. */
void channels_create(Transport *transport);
void channels_destroy(Transport *transport);

void courier_stop(Transport *transport);

#endif
