/* Convolutions with few channels and filters, with vectors along the rows.
 *
 * Rows are whole vectors, so Winograd's method is cheap along the height, and where it applies, a band of
 * rows is computed at eight points. Elsewhere a band is one row, at one point that transforms nothing. Either
 * way an output is a sum of "terms": the channels by the taps that are left. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_PLANAR_H
#define WEFT_OPS_KERNELS_CONVOLUTION_PLANAR_H

#include "ops/kernels/convolution/stage.h"
#include "ops/kernels/convolution/winograd/transforms.h"

/* A register tile is four filters by three vectors of a row, or by three terms. */
enum { FILTERS = 4, ACROSS = 3 };

typedef struct {
    int points;
    int rows;      /* Of a band's outputs. */
    int64_t terms; /* Rounded up to whole tiles, like the filters, in `term_room`. */
    int64_t term_room;
    int64_t filters;
    Boxes boxes;
    Stage stage;
    int64_t *offsets;   /* Of each term, in the inputs at a point. */
    int64_t row_stride; /* In `inputs` and `outputs`. */
    int64_t input_rows; /* At a point: the taps in depth by the channels. */
    float *inputs;      /* A band's, at each point. */
    float *outputs;     /* [points, filters, row], for the weights' pass. */
    float *weights; /* [points, terms, filters]. In the weights' pass, each is a vector of partial sums. */
} Plan;

/* A band of the output. */
typedef struct {
    const Tensor *tensor;
    float *data;
    int64_t rows;
    const float *inputs;
    int64_t point_stride; /* In `inputs`. */
} Band;

/* The first writes the band, and the second adds its share to the plan's weights. */
void VARIANT(band_outputs)(const Plan *plan, const Band *band, Lookahead *lookahead);
void VARIANT(band_weights)(const Plan *plan, const Band *band, Lookahead *lookahead);

#endif
