/* The ranks that work together. Every rank makes the calls that take a world, in the same order, but for
 * weft_world_rank and weft_world_size. Such a call fails on all ranks, with one message, or on none. */
#ifndef WEFT_WORLD_H
#define WEFT_WORLD_H

#include "weft/status.h"

#include <stdbool.h>

typedef struct WeftWorld WeftWorld;

/* Whether mpirun or srun started this process. */
WEFT_API bool weft_under_launcher(void);

/* The launcher's ranks, starting MPI if nobody has, or this process alone. A failure leaves NULL. */
WEFT_API WeftStatus weft_world_create(WeftWorld **world);

/* The caller's own ranks. `communicator` points to an MPI_Comm, which is duplicated. */
WEFT_API WeftStatus weft_world_create_on(const void *communicator, WeftWorld **world);

/* Finalises MPI only if this world started it. NULL is fine. */
WEFT_API void weft_world_destroy(WeftWorld *world);

/* For NULL they give 0 and 1. */
WEFT_API int weft_world_rank(const WeftWorld *world);
WEFT_API int weft_world_size(const WeftWorld *world);

/* Measures the ranks' cores and links, in a few seconds, into a file for a job's `parallel.cluster`. Like a
 * job, it binds the ranks and their threads to cores. */
WEFT_API WeftStatus weft_world_calibrate(WeftWorld *world, const char *out);

/* Local, and safe in a signal handler or another thread. Has the world's training run, or else its next one,
 * write a checkpoint after the step under way and return WEFT_OK. One rank's request is enough. */
WEFT_API void weft_world_request_stop(WeftWorld *world);

/* Local. Whether a call failed because a rank died, stalled or was cut off. MPI is of no more use then:
 * report it, and either destroy the world and exit, or call MPI_Abort. */
WEFT_API bool weft_world_is_lost(const WeftWorld *world);

/* Local. Whether this is the one rank that should report a failure: rank 0, or the first that a lost world
 * has left. */
WEFT_API bool weft_world_speaks(const WeftWorld *world);

/* Takes the status of this rank's last call, and gives all ranks the status and message of the first rank
 * that failed. Use it after a call that takes no world, so that no rank goes on alone. */
WEFT_API WeftStatus weft_world_agree(WeftWorld *world, WeftStatus status);

#endif
