/* Counter-based random numbers: an element depends on the key and on its place in the whole tensor, nothing
 * else. */
#ifndef WEFT_OPS_PRIMITIVES_RANDOM_H
#define WEFT_OPS_PRIMITIVES_RANDOM_H

#include "ops/build.h"

extern const Op op_random;

typedef struct {
    Distribution distribution;
    int64_t seed;
    int64_t step;
    uint64_t stream; /* From random_stream. */
    float scale;     /* Each number is offset + scale * draw. */
    float offset;
    int threads; /* How many may share the work. */
} RandomSpec;

uint64_t random_stream(const char *name);

/* Fills a block, of any type and strides, with its part of the whole tensor's numbers. */
void random_fill(const Tensor *block, const Region *region, const RandomSpec *spec);

#endif
