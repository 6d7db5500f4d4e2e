/* What two blocks have in common along one dimension. The work goes by runs, never by elements. */
#ifndef WEFT_PARALLEL_OVERLAP_H
#define WEFT_PARALLEL_OVERLAP_H

#include "core/region.h"

/* `repeats` runs of `length` indices. The first starts at `source` in one block and at `target` in the other.
 */
typedef struct {
    int64_t source;
    int64_t target;
    int64_t length;
    int64_t repeats;
    int64_t source_step;
    int64_t target_step;
} Runs;

/* In ascending order. */
typedef struct {
    LIST(Runs) runs;
    int64_t count;
} Overlap;

Overlap overlap_find(Arena *arena, const Stripe *source, const Stripe *target);
int64_t overlap_count(const Stripe *source, const Stripe *target);

#endif
