/* The problem as the search sees it: with the same optimum, but without the variables that others decide, the
 * choices that cannot help, and the moments that cannot pass the limit. */
#ifndef WEFT_STRATEGY_SOLVER_MODEL_MODEL_H
#define WEFT_STRATEGY_SOLVER_MODEL_MODEL_H

#include "strategy/solver/costs/matrix.h"
#include "strategy/solver/model/timeline.h"

typedef struct Usage {
    Period period;  /* Not empty. */
    int64_t *bytes; /* For each choice, above the least. */
    struct Usage *next;
} Usage;

typedef struct {
    int to;
    Matrix *matrix; /* Its rows are the owner's choices. It has its transpose. */
} Arc;

typedef struct {
    int count;
    int arc_count;
    const int64_t *costs;
    const Arc *arcs;
    const Usage *usages;
} Site;

/* How a variable of the problem gets its choice. */
typedef struct {
    int site; /* -1 if it has only choices[0] left. */
    const int *choices;
} Source;

typedef struct {
    bool impossible; /* If so, nothing else is set. */
    int site_count;
    int moment_count;
    int widest; /* The most choices of any site. */
    Site *sites;
    int64_t *base;    /* For each moment: the memory that no choice avoids, less the limit. */
    int64_t constant; /* The cost that no choice avoids. */
    int64_t scale;    /* Costs are the problem's times this, so that they can be priced and shared finely. */
    int64_t dearest;  /* Nothing that is allowed costs more, in the problem's units. */
    Source *sources;
} Model;

/* What to model. The problem has been checked. */
typedef struct {
    const Timeline *timeline;
    int64_t memory_limit;
    int64_t dearest; /* As in the model. 0 makes everything that is allowed free. */
} Question;

Model model_build(Arena *arena, const Question *question, Budget *budget);

/* Fills moment_count + 1 levels with the memory above the limit, and returns the highest. */
int64_t model_levels(const Model *model, const int *choices, int64_t *levels);

#endif
