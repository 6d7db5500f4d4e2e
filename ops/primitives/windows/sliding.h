/* What convolutions and pools share: how windows slide over space, in a rule and in a kernel's blocks. */
#ifndef WEFT_OPS_PRIMITIVES_SLIDING_H
#define WEFT_OPS_PRIMITIVES_SLIDING_H

#include "core/integer.h"
#include "ops/build.h"

/* Kernels always see three spatial axes. Those that a problem lacks come first, with extent 1. */
enum { DEPTH, HEIGHT, WIDTH };

/* One axis. "Input" and "output" are the sides of the forward pass, whichever of them a node computes. */
typedef struct {
    int64_t inputs;
    int64_t outputs;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad;
} Slide;

typedef struct {
    int64_t spatial; /* How many of the axes the tensors have, as their last. */
    Slide slides[MAX_SPATIAL];
} Geometry;

typedef enum { SIDE_INPUT, SIDE_OUTPUT } Side;

/* The input that a tap of an output reads. It may lie outside. */
static inline int64_t slide_input(const Slide *slide, int64_t output, int64_t tap) {
    return output * slide->stride - slide->pad + tap * slide->dilation;
}

static inline bool slide_has_input(const Slide *slide, int64_t input) {
    return input >= 0 && input < slide->inputs;
}

/* The output whose tap reads this input, or -1. */
int64_t slide_output(const Slide *slide, int64_t input, int64_t tap);

/* The outputs for which a tap lies inside, and the taps that do for an output. */
Interval slide_outputs_inside(const Slide *slide, int64_t tap);
Interval slide_taps_inside(const Slide *slide, int64_t output);

/* Checks what a builder was given. `x` is [samples, channels, space...] on one side, and the sliding's
 * extents are the other's. False, with the graph's error set, if they make no sense. */
bool geometry_make(Graph *graph, const Value *x, Side side, const int64_t *taps, const Sliding *sliding,
                   Geometry *geometry);

/* Adds a factor for each position on one side, and appends them to the mapping. */
void geometry_add_factors(const Geometry *geometry, Side side, Rule *rule, Mapping *mapping);

/* Ties the last dimensions of an operand on `side` to their factors, which count the other side. */
void geometry_add_windows(const Geometry *geometry, Side side, Rule *rule, int operand);

/* A kernel's block of a tensor whose last axes are spatial. */
typedef struct {
    const Tensor *tensor;
    const int64_t *starts;
} Placed;

/* The geometry between two blocks, as if they were whole tensors. */
Geometry geometry_of_blocks(const Geometry *whole, Placed input, Placed output);

/* A view with all three spatial axes. */
Tensor geometry_widen(const Geometry *geometry, const Tensor *tensor);

/* A view with one more axis, of extent 1. */
Tensor with_unit_axis(const Tensor *tensor, int axis);

Tensor with_axes_exchanged(const Tensor *tensor, int first, int second);

Shape geometry_taps(const Geometry *geometry);
Shape geometry_outputs(const Geometry *geometry);

#endif
