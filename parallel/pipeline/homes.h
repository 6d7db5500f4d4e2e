/* Which segment runs each node of the whole graph. */
#ifndef WEFT_PARALLEL_PIPELINE_HOMES_H
#define WEFT_PARALLEL_PIPELINE_HOMES_H

#include "parallel/pipeline/pipeline.h"

enum {
    HOME_ANYWHERE = -2, /* Cheap enough to be made again in each segment that needs it. */
    HOME_HANDOVER = -3,
    HOME_ACCUMULATION = -4,
};

/* By node id: a segment, or one of the above. Sets the pipeline's `looped`. NULL if samples mix. */
int *find_homes(Pipeline *pipeline, Arena *arena, Error *error);

/* The segment that is to make a value for a handover or an accumulation. */
int home_of_value(const Pipeline *pipeline, const int *homes, const Value *value);

#endif
