/* A sweep: elementwise functions and reductions over one iteration space, in one pass over memory.
 *
 * The space is cut into tiles, and a tile into chunks of eight vectors. Each chunk passes through a list of
 * stages, one for each function, which hand their results on in the processor's registers. Arithmetic is f32,
 * with truth as 1 or 0. Tensors of other types are converted as they are read or written. */
#ifndef WEFT_OPS_KERNELS_SWEEP_H
#define WEFT_OPS_KERNELS_SWEEP_H

#include "ops/primitives/elementwise/elementwise.h"

enum { MAX_SWEEP_TENSORS = 32, MAX_SWEEP_STEPS = 64 };

/* Values are numbered: first the inputs, then the results of the steps. */
typedef struct {
    Map map;
    int operands[MAX_MAP_OPERANDS];
} SweepStep;

typedef struct {
    int value;    /* A step's, unless it reduces. */
    bool reduces; /* Over the axes along which its tensor, which is f32, has stride 0. */
    Reduction reduction;
} SweepOutput;

typedef struct {
    int input_count;
    int output_count;
    int step_count;
    Tensor tensors[MAX_SWEEP_TENSORS]; /* The inputs, then the outputs. All have one shape, which is not
                                          empty. */
    SweepOutput outputs[MAX_SWEEP_TENSORS];
    SweepStep steps[MAX_SWEEP_STEPS];
} SweepSpec;

typedef struct Sweep Sweep;

/* Reads the tensors' types, shape and strides, and not where their data is. */
Sweep *sweep_create(const SweepSpec *spec, Arena *arena);

/* The outermost loop, which a call may cut short: its extent, and a tensor's stride along it. */
int64_t sweep_outer_extent(const Sweep *sweep);
int64_t sweep_outer_stride(const Sweep *sweep, int tensor);

SweepOutput sweep_output(const Sweep *sweep, int tensor);

int64_t sweep_scratch_bytes(const Sweep *sweep, int threads);

typedef struct {
    void *const
        *data; /* Of each tensor. An output that does not reduce may be the very elements of an input. */
    int64_t outer_extent;
    void *scratch; /* Aligned to 64 bytes. */
    int threads;
    uint32_t distant; /* A bit for each tensor that is unlikely to be in the core's own caches. */
} SweepCall;

/* The same call gives the same bits. */
void sweep_run(const Sweep *sweep, const SweepCall *call);

/* Combines `count` adjacent numbers into a row of f32 or f64 totals. */
void sweep_accumulate(Reduction reduction, Row totals, const float *terms, int64_t count);

#endif
