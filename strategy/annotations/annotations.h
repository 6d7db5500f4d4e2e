/* A job's `shard` and `layouts`: finding what they name, checking them, and binding the strategy to them. */
#ifndef WEFT_STRATEGY_ANNOTATIONS_H
#define WEFT_STRATEGY_ANNOTATIONS_H

#include "strategy/strategy.h"

/* Starts the strategy over, with only what the job says. The error lists every fault in that. */
bool strategy_annotate(Strategy *strategy, const Cluster *cluster, Staging staging, Error *error);

/* The ranks that annotations speak of, for a message. */
const char *annotated_ranks_text(const Strategy *strategy, Arena *arena);

/* Sets each group's `shard`. Adds a line to the error, unless that is NULL, for each pattern that matches
 * nothing. */
void shards_match(Group *groups, int count, const Parallelism *parallelism, Arena *arena, Error *error);

/* Cuts the group's nodes as its `shard` says, or adds a line to the error for each fault in it. */
void shard_apply(Strategy *strategy, const Group *group, Error *error);

/* By value id: the annotation that names the value, or NULL. The error is as for shards_match. */
const LayoutAnnotation **layouts_match(const Graph *graph, const Parallelism *parallelism, Arena *arena,
                                       Error *error);

/* Marks the nodes that `recompute` and `stages` name. The error is as for shards_match. */
void named_nodes_apply(Strategy *strategy, Arena *arena, Error *error);

/* Pins the values to their layouts, or adds a line to the error for each fault. */
void layouts_apply(Strategy *strategy, const LayoutAnnotation *const *matches, Error *error);

#endif
