/* Copying a graph while replacing some of its nodes: what every transform is built on. */
#ifndef WEFT_OPS_REWRITE_H
#define WEFT_OPS_REWRITE_H

#include "core/graph.h"

typedef struct {
    const Graph *source;
    Graph *target;
    Value **values; /* By the source's value id: what stands for it in the target, or NULL. */
    Node **nodes;   /* By the source's node id: its copy, or NULL. */
} Rewrite;

/* Either builds the node's results in the target and returns true, or returns false to have the node copied.
 * `operands` are the target's, and the target is stamped like the node. */
typedef bool Replacer(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                      void *context);

/* Copies the variables and the nodes that outputs and updates depend on, with the user's nodes, outputs and
 * updates, into a new graph in the source's arena. `replace` may be NULL. */
Rewrite graph_rewrite(const Graph *source, Replacer *replace, void *context);

#endif
