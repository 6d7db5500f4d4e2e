/* A copy of the inputs that one box of outputs reads, with the padding written out. In it, the element for a
 * position and a tap lies at the sum of an offset for each, so inner loops need no bounds. For *_simd.c
 * files.
 */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_STAGE_H
#define WEFT_OPS_KERNELS_CONVOLUTION_STAGE_H

#include "ops/kernels/convolution/boxes.h"
#include "ops/kernels/convolution/lanes.h"
#include "ops/kernels/gemm/tile.h"

/* An axis is staged as the one run of inputs that the box spans or, where that is longer, as a run for each
 * tap. */
typedef struct {
    int64_t runs;
    int64_t length; /* Of a run. */
    int64_t step;   /* Between the inputs of a run. */
    int64_t stride; /* Between their copies. */
} StagedAxis;

typedef struct {
    float *data;
    int64_t floats;
    StagedAxis axes[MAX_SPATIAL];
    int64_t channel_stride;
    int64_t position_strides[1 + MAX_SPATIAL]; /* Samples first. */
    int64_t tap_strides[MAX_SPATIAL];
} Stage;

typedef enum {
    STAGE_CHANNELS_LAST,
    STAGE_PLANAR,
    STAGE_ROWS, /* Planar, and the elements for a row of outputs adjoin. */
} StageOrder;

Stage VARIANT(stage_take)(const Convolution *problem, const Shape *box, int64_t channels, StageOrder order,
                          Scratch *scratch);

/* The block's outputs fit the box. What they do not read becomes zero. */
void VARIANT(stage_fill)(const Stage *stage, const Convolution *block);

/* The offsets of the block's positions, and of its taps by its channels, both row-major. These return how
 * many there are. */
int64_t VARIANT(stage_positions)(const Stage *stage, const Convolution *block, int64_t *offsets);
int64_t VARIANT(stage_taps)(const Stage *stage, const Convolution *block, int64_t channels, int64_t *offsets);

/* About how many inputs are staged for each output of a channel. */
static inline int64_t staged_per_output(const Convolution *problem) {
    int64_t count = 1;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        count *= smaller(problem->geometry.slides[axis].stride, problem->geometry.slides[axis].taps);
    }
    return count;
}

#endif
