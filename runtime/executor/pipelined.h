/* Running a step with micro-batches. It is one program and one executor to its caller. */
#ifndef WEFT_RUNTIME_PIPELINED_H
#define WEFT_RUNTIME_PIPELINED_H

#include "parallel/pipeline/pipeline.h"
#include "runtime/executor/executor.h"

/* Local. Compiles each segment once for each variant of the micro-batches. The program lists the tasks as
 * they run, and its workspace has room for the carried values too. */
const Program *pipelined_compile(const Pipeline *pipeline, int rank, int threads, Arena *arena);

/* As executor_create, for such a program. The store has had the pipeline's `lasting` added. */
Executor *pipelined_create(const ExecutorSpec *spec, Arena *arena, Error *error);

#endif
