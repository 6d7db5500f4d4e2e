/* The sizes of Winograd's method that are used on two axes at once, and their transforms. For *_simd.c files.
 * See transforms.h for the identity that they all satisfy. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_SCHEMES_H
#define WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_SCHEMES_H

#include "ops/kernels/convolution/winograd/transforms.h"

/* Along one axis, a tile has as many inputs as points. */
typedef struct {
    int points;
    int taps;
    int outputs;
    int stride;
} Scheme;

enum {
    ODD_POINTS = 5, /* 0, 1, -1, 2 and infinity, for two taps and four outputs. */
    /* At stride 2, the outer two of three taps meet only the even inputs, which take those five points. The
     * middle tap meets the four odd inputs, each of which is a point of its own. */
    STRIDED_POINTS = 9,
    MOST_TAPS = 5,
};

/* Eight paired points on both axes would lose more digits than f32 can spare. */
static const Scheme SCHEMES[] = {
    {4, 3, 2, 1}, {6, 3, 4, 1}, {6, 5, 2, 1}, {ODD_POINTS, 2, 4, 1}, {STRIDED_POINTS, 3, 4, 2}};

ALWAYS_INLINE void scheme_inputs(Vector *at_points, const Vector *x, Scheme scheme) {
    if (scheme.points % 2 == 0) {
        transform_inputs(at_points, x, scheme.points);
        return;
    }
    const int step = scheme.stride;
    at_points[3] = x[3 * step] - x[step];
    at_points[0] = at_points[3] - 2 * (x[2 * step] - x[0]);
    at_points[1] = x[3 * step] - x[2 * step] - 2 * x[step];
    at_points[2] = x[3 * step] - 3 * x[2 * step] + 2 * x[step];
    at_points[4] = x[4 * step] - x[2 * step] - 2 * at_points[3];
    UNROLLED for (int own = 0; own < scheme.points - ODD_POINTS; own++) {
        at_points[ODD_POINTS + own] = x[2 * own + 1];
    }
}

/* Of the taps, or else of the outputs. */
ALWAYS_INLINE void scheme_evaluate(Vector *at_points, const Vector *x, Scheme scheme, bool taps) {
    const int count = taps ? scheme.taps : scheme.outputs;
    if (scheme.points % 2 == 0) {
        evaluate(at_points, x, scheme.points, count);
        return;
    }
    const Vector last = x[count - 1];
    const Vector even = taps ? x[0] : x[0] + x[2];
    const Vector odd = taps ? last : x[1] + last;
    at_points[0] = x[0];
    at_points[1] = even + odd;
    at_points[2] = even - odd;
    at_points[3] = taps ? x[0] + 2 * last : x[0] + 2 * x[1] + 4 * x[2] + 8 * last;
    at_points[4] = last;
    UNROLLED for (int own = 0; own < scheme.points - ODD_POINTS; own++) {
        at_points[ODD_POINTS + own] = x[taps ? 1 : own];
    }
}

ALWAYS_INLINE void scheme_collect(Vector *x, const Vector *at_points, Scheme scheme, bool taps) {
    if (scheme.points % 2 == 0) {
        collect(x, at_points, scheme.points, taps ? scheme.taps : scheme.outputs);
        return;
    }
    const Vector even = at_points[1] + at_points[2];
    const Vector odd = at_points[1] - at_points[2];
    x[0] = at_points[0] + even + at_points[3];
    if (taps) {
        x[1] = vector_of(0);
        x[scheme.taps - 1] = odd + 2 * at_points[3] + at_points[4];
    } else {
        x[1] = odd + 2 * at_points[3];
        x[2] = even + 4 * at_points[3];
        x[3] = odd + 8 * at_points[3] + at_points[4];
    }
    UNROLLED for (int own = 0; own < scheme.points - ODD_POINTS; own++) {
        x[taps ? 1 : own] += at_points[ODD_POINTS + own];
    }
}

static inline float scheme_scale(const Scheme *scheme, int point) {
    static const float DIVISORS[STRIDED_POINTS] = {2, -2, -6, 6, 1, 1, 1, 1, 1};
    return scheme->points % 2 ? 1 / DIVISORS[point] : point_scale(scheme->points, point);
}

#endif
