/* Running a step with micro-batches. It is one executor to its caller, made of one for each segment and
 * micro-batch. */
#ifndef WEFT_RUNTIME_PIPELINED_H
#define WEFT_RUNTIME_PIPELINED_H

#include "parallel/pipeline/pipeline.h"
#include "runtime/executor/executor.h"

/* Fills a zeroed array with one rank's programs, or NULL for a segment with nothing to do. */
void pipelined_programs(const Pipeline *pipeline, int rank, int threads, const Program **programs,
                        Arena *arena);
int pipelined_program_count(const Pipeline *pipeline);

/* As executor_create, whose `program` it does not need. The store has had the pipeline's `lasting` added. */
Executor *pipelined_create(const Pipeline *pipeline, const Program *const *programs, const ExecutorSpec *spec,
                           Arena *arena, Error *error);

#endif
