/* The ways to compute a convolution on one thread, and what they share.
 *
 * A method computes the output or the weights of a problem in which nothing is empty. The input's pass is
 * rewritten as passes for an output before it gets here. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_METHOD_H
#define WEFT_OPS_KERNELS_CONVOLUTION_METHOD_H

#include "ops/kernels/cache.h"
#include "ops/kernels/gemm.h"
#include "ops/kernels/instruction_set.h"
#include "ops/primitives/windows/convolution.h"

/* Without memory it only measures: a method takes what it would need, and returns. */
typedef struct {
    char *memory;
    int64_t used;
} Scratch;

typedef struct {
    double (*cycles)(const Convolution *problem); /* An estimate. Infinite where the method does not apply. */
    void (*run)(const Convolution *problem, Scratch *scratch);
    bool across_groups; /* It takes all groups at once. Other methods get one at a time. */
} Method;

DECLARE_VARIANTS(Method, direct_method);
DECLARE_VARIANTS(Method, winograd_method);
DECLARE_VARIANTS(Method, planar_method);
DECLARE_VARIANTS(Method, depthwise_method);
DECLARE_VARIANTS(Method, product_method);

enum { METHOD_COUNT = 5 };

/* The first applies to every problem. */
typedef struct {
    const Method *at[METHOD_COUNT];
} Methods;

/* For the instruction set in use. */
Methods methods_in_use(void);

static inline void *scratch_take(Scratch *scratch, int64_t bytes) {
    int64_t start = scratch->used;
    scratch->used += round_up(bytes, LINE_BYTES);
    return scratch->memory ? scratch->memory + start : NULL;
}

#define SCRATCH_ARRAY(scratch, Type, count) ((Type *)scratch_take((scratch), (int64_t)sizeof(Type) * (count)))

/* The loops of a problem. The spatial ones count outputs. */
typedef enum {
    LOOP_GROUPS,
    LOOP_SAMPLES,
    LOOP_DEPTH,
    LOOP_HEIGHT,
    LOOP_WIDTH,
    LOOP_FILTERS,
    LOOP_CHANNELS,
    LOOP_COUNT
} ConvolutionLoop;

int64_t loop_extent(const Convolution *problem, ConvolutionLoop loop);

/* Keeps `count` steps of a loop from `start`, or as many as there are. */
void loop_narrow(Convolution *problem, ConvolutionLoop loop, int64_t start, int64_t count);

int64_t tap_count(const Convolution *problem);
int64_t position_count(const Convolution *problem); /* Of outputs, over all samples. */

/* The weights of a row-major tap of the first group, as [channels, filters]. */
Matrix tap_weights(const Convolution *problem, int64_t tap);

/* The offset of each position of a row-major counter over `shape`. Returns how many there are. */
int64_t list_offsets(int64_t *offsets, const Shape *shape, const int64_t *strides);

/* The same for the output's positions. */
int64_t list_output_offsets(int64_t *offsets, const Convolution *problem);

static inline bool channels_adjoin(const Tensor *tensor) {
    return tensor->strides[CHANNEL_AXIS] == 1;
}

static inline bool columns_adjoin(const Tensor *tensor) {
    return tensor->strides[SPACE_AXIS + WIDTH] == 1;
}

/* What it costs to copy one element, by vectors or alone. */
static inline double copy_cycles(bool by_vectors) {
    return by_vectors ? 0.25 : 1.5;
}

#endif
