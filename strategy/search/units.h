/* The search's variables. A unit is a forward node with all whose cuts follow from its own: its gradient, the
 * views that it reads, the parameters that it reads first, and their updates. */
#ifndef WEFT_STRATEGY_SEARCH_UNITS_H
#define WEFT_STRATEGY_SEARCH_UNITS_H

#include "strategy/cuts/segments.h"

typedef struct Unit Unit;

/* A computed value, or a variable that lasts, on its way through views to a node or out of the step. */
typedef struct {
    const Node *node; /* NULL on the way out. */
    int operand;
    const Value *value; /* As it arrives. */
    const Value *like;  /* On the way out: the variable whose layout it takes, or NULL for its own. */
    const Value *root;  /* Before the views. */
    const Unit *source; /* Where the root is made. */
    int slot;           /* The root's number among that unit's results. */
    int family;         /* The unit's first read that could share a move with this one. */
    bool saved;         /* It is the read that makes an activation stay until the backward pass. */
} Read;

struct Unit {
    int number;
    int kind; /* Equal for units that differ only in where they stand, as repeated layers do. */
    Moment moment;
    NodeList anchors; /* One node, or several heavy ones of one form on one operand, which are cut alike. */
    NodeList views;   /* These and the next three are in the graph's order. */
    NodeList parameters;
    NodeList followers;
    NodeList updates;
    LIST(const Value *) results;
    LIST(Read) reads;
};

typedef struct {
    Strategy *strategy;
    Segments segments;
    LIST(Unit *) units;
    LIST(const Unit *) kinds; /* The first unit of each. */
    const NodeChoice *given;  /* By node id: what the annotations left. */
    const Layout *const *pinned;
    const NodeCuts *batch; /* By node id: plain data parallelism. */
    const bool *sparse;    /* By value id, from updated_sparsely. */
    bool holds_gradients;  /* All are there at once, to be clipped or handed out. */
} Units;

Units units_find(Strategy *strategy, Arena *arena);

/* Whether a read passes through the node. */
bool units_see_through(const Units *units, const Node *node);

#endif
