/* What the products and the transforms of Winograd's method share. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_PLAN_H
#define WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_PLAN_H

#include "ops/kernels/convolution/stage.h"
#include "ops/kernels/convolution/winograd/schemes.h"

/* A matrix for each point. */
typedef struct {
    float *data;
    int64_t point_stride;
    int64_t stride; /* Between tiles or, for the weights, between panels. */
} Transformed;

typedef struct {
    const Convolution *problem;
    int scheme; /* An index into SCHEMES. */
    int points;
    int side;             /* Of a tile of outputs. */
    Boxes boxes;          /* Each is a batch of tiles. */
    int64_t layer_stride; /* Between the channels of two taps in depth. */
    int64_t depth;        /* Of the products: all those channels. */
    int64_t filter_vectors;
    Transformed inputs;  /* [tiles, depth] */
    Transformed weights; /* [depth, filters], in panels. */
    Transformed outputs; /* [tiles, filters] */
    float *zeros;        /* The channels of a pixel that lies outside. */
    float *pixels;       /* A tile's pixels, for tensors whose channels are not whole, adjoining vectors. */
    int64_t pixel_stride;
} Winograd;

static inline float *at_point(const Transformed *transformed, int point) {
    return transformed->data + point * transformed->point_stride;
}

/* These transform a part, or transform it back if it is the one that is wanted. */
void VARIANT(winograd_tiles)(const Winograd *plan, const Convolution *block, ConvolutionPart part);
void VARIANT(winograd_weights)(const Convolution *problem, const void *context);

#endif
