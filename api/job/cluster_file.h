/* Descriptions of clusters: a job's `parallel.cluster`, and the files that calibration writes.
 * docs/search.md has the format. */
#ifndef WEFT_API_CLUSTER_FILE_H
#define WEFT_API_CLUSTER_FILE_H

#include "formats/document.h"
#include "strategy/cluster.h"

/* A zero is something that the description leaves open. */
typedef struct {
    const char *place;
    int nodes;
    int ranks_per_node;
    int ranks_per_package;
    int threads;
    int64_t memory; /* Of a node. */
    Rates rates;
} ClusterDescription;

/* The entry is a path beside `job_path`, a map, or NULL. */
bool cluster_read(Arena *arena, const Entry *entry, const char *job_path, ClusterDescription *cluster,
                  Error *error);

bool cluster_write(const ClusterDescription *cluster, const char *path, Error *error);

#endif
