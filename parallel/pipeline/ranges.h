/* Which ranks each stage of a pipeline has. */
#ifndef WEFT_PARALLEL_PIPELINE_RANGES_H
#define WEFT_PARALLEL_PIPELINE_RANGES_H

#include "parallel/layouts/layout.h"

/* The ranks are dealt out in order, in runs of `grain`, as evenly as those divide. The first stage is then
 * among the narrowest, and the last among the widest. */
typedef struct {
    int count;
    int ranks;
    int grain;
} Stages;

RankRange stage_ranks(const Stages *stages, int stage);
int stage_last_rank(const Stages *stages, int stage);
int stage_of_rank(const Stages *stages, int rank);
int stages_widest(const Stages *stages);

/* From the widest stage's ranks to this one's. Digits within a run stay as they are, and the one that counts
 * the runs gets the stage's number of them. */
const Cut *cut_on_stage(LayoutPool *pool, const Cut *cut, const Stages *stages, int stage);
const Layout *layout_on_stage(LayoutPool *pool, const Layout *layout, const Stages *stages, int stage);

#endif
