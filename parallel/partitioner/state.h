/* What the partitioner knows of each value while it goes through the graph. */
#ifndef WEFT_PARALLEL_PARTITIONER_STATE_H
#define WEFT_PARALLEL_PARTITIONER_STATE_H

#include "parallel/sequence.h"
#include "parallel/sharded.h"

/* The value in one layout, perhaps of another shape. */
typedef struct Copy {
    Value *sharded;
    bool fleeting; /* Made in the forward pass, and not to be kept for the backward one. */
    struct Copy *next;
} Copy;

typedef struct {
    Copy *copies;
    const Layout *natural; /* What it has without a move. NULL for a reshape that no layout describes. */
    const NodeCuts *cuts;  /* With which its node ran, unless it is deferred. */
    int depth;
    bool deferred;  /* Made when it is wanted, in the layout that is wanted. */
    bool lone_user; /* It and what it views have one user each, so a partial value may go on unreduced. */
    bool held;      /* Its first copy stays, whatever is repeated. */
} Holding;

typedef struct {
    const Assignment *assignment;
    LayoutPool *pool;
    Sequence sequence;
    Sharded *sharded;
    Arena *scratch;
    Holding *holdings; /* By value id. */
    Phase phase;       /* This and the chunk are those of the node whose turn it is. */
    int chunk;
} Partitioner;

static inline const Value *stand_in(const Partitioner *partitioner, const Value *value) {
    return partitioner->sequence.stand_ins[value->id];
}

static inline Holding *holding_of(const Partitioner *partitioner, const Value *value) {
    return &partitioner->holdings[stand_in(partitioner, value)->id];
}

static inline const NodeChoice *choice_of(const Partitioner *partitioner, const Node *node) {
    return &partitioner->assignment->nodes[node->id];
}

Copy *partitioner_add_copy(Partitioner *partitioner, const Value *value, Value *sharded, bool fleeting);

/* The value in this layout: a copy that is there, or else one that is made or moved now. */
Copy *partitioner_require(Partitioner *partitioner, const Value *value, const Layout *layout);

/* Runs a node with these cuts. Operands in `passed` stay partial, and so then do the results. */
Copy *partitioner_run(Partitioner *partitioner, const Node *node, const NodeCuts *cuts, unsigned passed,
                      const Layout *partial);

/* Gives the node its turn: runs it, or defers it until one of its results is required. */
void partitioner_visit(Partitioner *partitioner, const Node *node);

#endif
