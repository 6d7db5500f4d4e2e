/* One segment of a pipeline on one rank. It has an executor for each variant of the micro-batches, which is
 * turned to a micro-batch's memory and place in the batch before each run. */
#ifndef WEFT_RUNTIME_EXECUTOR_SEGMENT_H
#define WEFT_RUNTIME_EXECUTOR_SEGMENT_H

#include "runtime/executor/carried.h"
#include "runtime/executor/state.h"

typedef struct SegmentRunner SegmentRunner;

/* Local. NULL for a segment with nothing to do. */
SegmentRunner *segment_compile(const CarriedMemory *carried, int segment, int threads, Arena *arena);

const Program *segment_program(const SegmentRunner *runner, int microbatch);

/* The most workspace that one of its programs takes. */
int64_t segment_workspace_bytes(const SegmentRunner *runner);

/* As executor_create. Its inputs, for all micro-batches, are added to those of `whole`. */
bool segment_bind(SegmentRunner *runner, const ExecutorSpec *spec, Executor *whole, Arena *arena,
                  Error *error);

/* Ready to run that micro-batch, until it is turned again. */
Executor *segment_turn_to(const SegmentRunner *runner, int microbatch);

#endif
