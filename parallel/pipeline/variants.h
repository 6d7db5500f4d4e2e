/* Which micro-batches can share their programs. Those of one variant have blocks of the same shapes on every
 * rank, and differ only in where the blocks lie. */
#ifndef WEFT_PARALLEL_PIPELINE_VARIANTS_H
#define WEFT_PARALLEL_PIPELINE_VARIANTS_H

#include "parallel/pipeline/pipeline.h"

/* Sets the pipeline's `variants` and `variant_count`. */
void find_variants(Pipeline *pipeline, Arena *arena);

#endif
