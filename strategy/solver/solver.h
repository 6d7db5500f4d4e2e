/* Picks one choice for each variable, for the least total cost within a limit on live memory.
 * It knows nothing of graphs, and one problem with one budget always gets the same answer. */
#ifndef WEFT_STRATEGY_SOLVER_SOLVER_H
#define WEFT_STRATEGY_SOLVER_SOLVER_H

#include "core/arena.h"

/* A choice or a pair that costs this much or more is never picked. Other costs are 0 or more, and the dearest
 * allowed entries of all tables must add up to less. */
#define SOLVER_FORBIDDEN (INT64_C(1) << 59)

/* About what one core does in a second. */
#define SOLVER_WORK_PER_SECOND INT64_C(1000000000)

#define SOLVER_NO_LIMIT INT64_MAX

typedef struct {
    int choice_count;     /* 1 or more. */
    const int64_t *costs; /* For each choice. */
} SolverVariable;

/* Edges may repeat, run either way, and join a variable to itself. Work on equal tables is done once, and
 * tables that share a pointer are also read once. */
typedef struct {
    int from;
    int to;
    const int64_t *costs; /* At [choice of `from` * choice count of `to` + choice of `to`]. */
} SolverEdge;

/* Memory that a variable holds from time `start` up to, and without, `end`. It may have several. */
typedef struct {
    int variable;
    int64_t start;
    int64_t end;
    const int64_t *bytes; /* For each choice, 0 or more. All usages' largest add up to less than 2^62. */
} SolverUsage;

typedef struct {
    int variable_count;
    int edge_count;
    int usage_count;
    const SolverVariable *variables;
    const SolverEdge *edges;
    const SolverUsage *usages;
    int64_t memory_limit; /* On the sum of the usages at each time, or SOLVER_NO_LIMIT. */
} SolverProblem;

/* All but `work` may stay zero. */
typedef struct {
    int64_t work;        /* Table entries to visit. The search overruns it only to finish a first answer. */
    double gap;          /* Stop once cost - bound <= gap * cost. */
    int64_t cutoff;      /* If positive: stop once the bound shows that nothing costs less than this. */
    int64_t peak_cutoff; /* If positive: where nothing fits, only a peak below this is of interest. */
    bool (*cancelled)(void *context); /* Asked now and then. True acts as the end of the budget. */
    void *context;
} SolverOptions;

typedef enum {
    SOLVER_SOLVED,      /* The choices fit, and are optimal if `bound` equals `cost`. */
    SOLVER_OVER_LIMIT,  /* Nothing was found that fits. The choices have the least peak that was reached. */
    SOLVER_CONFLICTING, /* Nothing was found that avoids all forbidden choices and pairs. */
    SOLVER_CUT_OFF, /* Nothing that fits costs less than the cutoff, or no peak was found below its own. */
} SolverOutcome;

typedef struct {
    SolverOutcome outcome;
    int *choices; /* For each variable. These, `cost` and `peak` mean something in the first two outcomes. */
    int64_t cost;
    int64_t peak;  /* Of live memory. */
    int64_t bound; /* Proven: nothing that fits costs less. SOLVER_FORBIDDEN proves that nothing fits. */
    int64_t work;  /* How much was spent. */
} SolverResult;

/* Only the choices go in the arena. False if the problem breaks the rules above. */
bool solver_solve(Arena *arena, const SolverProblem *problem, const SolverOptions *options,
                  SolverResult *result, Error *error);

#endif
