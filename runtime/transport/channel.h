/* A one-way stream of chunks between two ranks, through a few slots of fixed size: shared memory within a
 * node, and MPI messages between nodes. That bounds a move's staging memory, whatever the tensor's size.
 * Nothing here waits. */
#ifndef WEFT_RUNTIME_TRANSPORT_CHANNEL_H
#define WEFT_RUNTIME_TRANSPORT_CHANNEL_H

#include "runtime/transport.h"
#include "runtime/transport/filling.h"

typedef struct Channel Channel;

/* Local. The same arguments give the same channel, which lasts as long as the transport. */
Channel *channel_open(Transport *transport, int peer, bool sending);

/* A slot's bytes, the same at both ends. */
int64_t channel_capacity(const Channel *channel);
bool channel_is_remote(const Channel *channel);

/* NULL unless this end fills shared memory. */
Filling *channel_filling(Channel *channel);

/* The next slot to fill or to read, or NULL if there is none yet. */
void *channel_slot(Channel *channel);

/* Hands that slot, with `bytes` in it, to the other end. */
void channel_pass(Channel *channel, int64_t bytes);

/* Whether what was passed will arrive without more calls from this end. */
bool channel_is_flushed(Channel *channel);

/* Users take turns in the order of their tickets. */
uint64_t channel_take_ticket(Channel *channel);
bool channel_serves(const Channel *channel, uint64_t ticket);
void channel_end_turn(Channel *channel);

#endif
