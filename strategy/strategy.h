/* A strategy while it is being made: the partitioner's assignment, and where each choice in it came from. */
#ifndef WEFT_STRATEGY_STRATEGY_H
#define WEFT_STRATEGY_STRATEGY_H

#include "parallel/assignment.h"
#include "strategy/plan.h"

typedef enum {
    REASON_NONE,
    REASON_ANNOTATION,
    REASON_SAVED_PLAN,
    REASON_PROPAGATION,
    REASON_BATCH,
    REASON_SEARCH,
} Reason;

typedef LIST(const Node *) NodeList;

/* The primitives that one node of the user's became, or those of the loss. */
typedef struct {
    const UserNode *user; /* NULL for the loss. */
    const char *name;
    NodeList nodes;
    const ShardAnnotation *shard;
} Group;

/* Where the optimizer works on a parameter and keeps its state, and where the gradient is reduced to. */
typedef struct {
    const Layout *update;
    const Layout *gradient;
    const Value *parameter; /* In the entry of a piece of optimizer state: whose it is. */
} UpdateChoice;

struct Strategy {
    Assignment *assignment;
    const Parallelism *parallelism;
    NodeList leaders; /* The forward pass and the variables, in order. Every other node's cuts follow from
                         theirs. */
    int group_count;
    Group *groups; /* One for each user's node, then the loss's. */
    Staging staging;
    Stages stages;
    int *placed;           /* By node id: 1 + the chunk that it must be in, or 0. */
    Reason *reasons;       /* By node id. */
    UpdateChoice *updates; /* By a parameter's value id. Zeroed for one that is updated where it is kept. */
};

/* The graph's groups, without annotations. Only the first `node_count` nodes count. */
Group *graph_groups(const Graph *graph, int node_count, Arena *arena);

Strategy *strategy_create(const PlanRequest *request);

/* Back to nothing cut, for the ranks of the widest stage. */
void strategy_clear(Strategy *strategy, const Cluster *cluster, Staging staging);

/* With choices of its own, in the arena. */
Strategy strategy_copy(const Strategy *strategy, Arena *arena);

static inline NodeChoice *strategy_choice(const Strategy *strategy, const Node *node) {
    return &strategy->assignment->nodes[node->id];
}

static inline int strategy_stage(const Strategy *strategy, const Node *node) {
    return strategy_choice(strategy, node)->chunk % strategy->stages.count;
}

/* Whether a node of the step is one of the strategy's leaders. */
bool node_leads(const Node *node);

/* Whether the node multiplies two operands that vary and sums, as contractions and convolutions do. */
bool node_is_heavy(const Node *node);

/* Has the node that makes the value make it in this layout. */
void strategy_place(Strategy *strategy, const Value *value, const Layout *layout, Reason reason);

/* The layout in which a group first takes a value, without halos, or NULL if it does not. */
const Layout *group_input_layout(const Strategy *strategy, const Group *group, const Value *value);

#endif
