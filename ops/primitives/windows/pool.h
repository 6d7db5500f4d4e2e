/* Max pooling, and the two linear maps that differentiate it and each other. */
#ifndef WEFT_OPS_PRIMITIVES_POOL_H
#define WEFT_OPS_PRIMITIVES_POOL_H

#include "ops/op.h"
#include "ops/primitives/windows/sliding.h"

typedef enum {
    POOL_MAXIMUM, /* input -> output, tap */
    POOL_PLACE,   /* output, tap -> input: each output is added to the input that its tap reads. */
    POOL_PICK,    /* input, tap -> output */
    POOL_PASS_COUNT
} PoolPass;

/* A call, as a problem on whole tensors [samples, channels, depth, height, width]. */
typedef struct {
    PoolPass pass;
    Geometry geometry;
    Tensor input;
    Tensor output;
    Tensor taps; /* In the output's shape. */
} Pool;

Pool pool_of_call(const Call *call);

#endif
