/* A model while it is being reduced. */
#ifndef WEFT_STRATEGY_SOLVER_MODEL_DRAFT_H
#define WEFT_STRATEGY_SOLVER_MODEL_DRAFT_H

#include "strategy/solver/costs/network.h"
#include "strategy/solver/model/model.h"

/* What a variable has besides its vertex. */
typedef struct {
    int *originals; /* The problem's number for each choice that is left. */
    Usage *usages;
    int usage_count;
    int leader;   /* -1, or the variable whose choice decides this one's. */
    int *follows; /* From the leader's choices to this one's, both by the problem's numbers. */
    bool queued;
} Member;

typedef struct {
    const SolverProblem *problem;
    Arena *arena;
    Budget *budget;
    Network network;
    Member *members;
    Profile base;        /* As in the model. */
    LIST(int) followers; /* In the order in which they got leaders. */
    LIST(int) queue;     /* Variables whose surroundings have changed. */
    int *picks;          /* Room for a number for each choice of any variable. */
    bool impossible;
} Draft;

/* Applies every reduction, for as long as one helps and work is left. */
void draft_reduce(Draft *draft);

/* Bars each choice that another matches in cost and memory, whatever the neighbours choose. */
void draft_bar_dominated(Draft *draft, int variable);

#endif
