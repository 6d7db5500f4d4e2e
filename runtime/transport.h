/* The ranks of a run. Only the transport's own files call MPI.
 *
 * Every function that takes a Transport and is not marked local is collective: all ranks call it, in one
 * order.
 *
 * None waits for ever. Once a rank has died or kept the others past the timeout, the transport is lost: calls
 * return at once, with this rank's own data in place of the others', and transport_agree fails and names that
 * rank. */
#ifndef WEFT_RUNTIME_TRANSPORT_H
#define WEFT_RUNTIME_TRANSPORT_H

#include "core/arena.h"

typedef struct Transport Transport;

enum { DEFAULT_TIMEOUT = 600 }; /* Seconds. Ranks also wait while one of them writes a large file. */

/* Whether mpirun or srun started this process. */
bool transport_under_launcher(void);

/* Joins the launcher's ranks, starting MPI if nobody has. Without a launcher it is one rank, and MPI stays
 * off. */
Transport *transport_create(Error *error);

/* Joins a caller's ranks. `communicator` points to an MPI_Comm, which is duplicated. */
Transport *transport_create_on(const void *communicator, Error *error);

/* Finalises MPI only if this transport started it and is not lost. NULL is fine. */
void transport_destroy(Transport *transport);

/* Local. */
int transport_rank(const Transport *transport);
int transport_size(const Transport *transport);
int transport_node_rank(const Transport *transport); /* Among the ranks that share this one's memory. */
int transport_node_size(const Transport *transport);
const char *transport_library(Arena *arena);                 /* "Open MPI v4.1.4", without starting MPI. */
const char *transport_label(Transport *transport, int rank); /* "rank 3 on HOST", among several ranks. */
void transport_set_timeout(Transport *transport, double seconds);
bool transport_is_lost(const Transport *transport);
bool transport_speaks(const Transport *transport); /* Rank 0, or the first rank left in a lost transport. */

/* True if no rank's error is set. Otherwise every rank's error becomes that of the lowest rank that has one.
 * Call it after anything that can fail on some ranks only, so that none is left waiting. */
bool transport_agree(Transport *transport, Error *error);

void transport_barrier(Transport *transport);
void transport_broadcast(Transport *transport, void *bytes, int64_t size, int root);

/* `all` has room for `size` bytes from each rank, or from each rank of this node. */
void transport_gather_all(Transport *transport, const void *own, int64_t size, void *all);
void transport_gather_node(Transport *transport, const void *own, int64_t size, void *all);

/* Replaces each number by its largest over the ranks. False if the transport is lost. */
bool transport_maximum(Transport *transport, int64_t *numbers, int count);

/* Local. The payload that exchanges have received from other ranks so far. */
int64_t transport_received_bytes(const Transport *transport);

#endif
