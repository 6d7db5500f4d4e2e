/* Putting ranks and their threads on cores, and finding what memory a rank may count on. */
#ifndef WEFT_RUNTIME_PLACEMENT_H
#define WEFT_RUNTIME_PLACEMENT_H

#include "runtime/transport.h"
#include "strategy/cluster.h"

typedef struct {
    Cluster cluster;      /* The same on every rank, and so are the next two. */
    int64_t memory_bytes; /* The smallest share of a node's memory that a rank has, within cgroup limits. */
    bool crowded;         /* Some node has more threads than processors, so waiting must yield. */
    const char *cpus;     /* This rank's processors, such as "0-3". NULL in a preview. */
} Placement;

/* Collective. Binds this process and its OpenMP threads, and limits it to the vector instructions that all
 * ranks have. `threads` is a rank's count, or 0 for
 * OMP_NUM_THREADS or else the rank's cores. OpenMP's default becomes one thread, which keeps OpenBLAS to the
 * thread that calls it, so a parallel region says num_threads(cluster.threads). */
bool placement_apply(Arena *arena, Transport *transport, int threads, Placement *placement, Error *error);

/* What `ranks` ranks would get on this machine, without MPI and without binding anything. More than one
 * server holds are taken to be on nodes of 64. */
bool placement_preview(int ranks, int threads, Placement *placement, Error *error);

#endif
