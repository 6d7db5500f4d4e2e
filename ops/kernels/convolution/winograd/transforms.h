/* Winograd's minimal filtering along one axis, on vectors. For *_simd.c files, with constant sizes.
 *
 * With points = outputs + taps - 1, the sum over outputs j and taps k of  y[j] w[k] x[j + k]  equals the sum
 * over points p of  evaluate(y)[p] evaluate(w)[p] transform_inputs(x)[p] point_scale(p).  Differentiating by
 * y or by w gives a pass, which ends in `collect`, the transpose of `evaluate`.
 *
 * The points are 0, then pairs +a and -a, then infinity. There are 4, 6 or 8. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_H
#define WEFT_OPS_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_H

#include "ops/kernels/gemm/tile.h"

enum { MOST_POINTS = 8 };

ALWAYS_INLINE int pair_count(int points) {
    return points / 2 - 1;
}

/* Nearly reciprocal values keep the transforms well conditioned, and these have exact powers. */
ALWAYS_INLINE float pair_point(int points, int pair) {
    if (points == 8) {
        return pair == 0 ? 1 : pair == 1 ? 0.5F : 2;
    }
    return points == 4 ? 1 : pair == 0 ? 0.625F : 1.5F;
}

/* Pairs are counted cyclically. */
ALWAYS_INLINE float pair_square(int points, int pair) {
    return pair_point(points, pair % pair_count(points)) * pair_point(points, pair % pair_count(points));
}

/* Applies the product of (z^2 - a^2) over `count` pairs from `first` to x, where z shifts x by one. */
ALWAYS_INLINE Vector vanish(const Vector *x, int points, int first, int count) {
    float u = pair_square(points, first);
    float v = pair_square(points, first + 1);
    float w = pair_square(points, first + 2);
    switch (count) {
    case 0:
        return x[0];
    case 1:
        return x[2] - u * x[0];
    case 2:
        return x[4] - (u + v) * x[2] + u * v * x[0];
    default:
        return x[6] - (u + v + w) * x[4] + (u * v + u * w + v * w) * x[2] - u * v * w * x[0];
    }
}

ALWAYS_INLINE void transform_inputs(Vector *at_points, const Vector *x, int points) {
    const int pairs = pair_count(points);
    at_points[0] = vanish(x, points, 0, pairs);
    at_points[points - 1] = vanish(x + 1, points, 0, pairs);
    UNROLLED for (int pair = 0; pair < pairs; pair++) {
        Vector even = vanish(x + 2, points, pair + 1, pairs - 1);
        Vector odd = vanish(x + 1, points, pair + 1, pairs - 1);
        at_points[1 + 2 * pair] = even + pair_point(points, pair) * odd;
        at_points[2 + 2 * pair] = even - pair_point(points, pair) * odd;
    }
}

/* The polynomial in `square` whose up to four coefficients are every other one of `count`. */
ALWAYS_INLINE Vector alternate_sum(const Vector *x, int count, float square) {
    Vector sum = count > 2 ? x[0] + square * x[2] : x[0];
    sum = count > 4 ? sum + square * square * x[4] : sum;
    return count > 6 ? sum + square * square * square * x[6] : sum;
}

/* The polynomial with `count` coefficients, at least two, at each point. */
ALWAYS_INLINE void evaluate(Vector *at_points, const Vector *x, int points, int count) {
    at_points[0] = x[0];
    at_points[points - 1] = x[count - 1];
    UNROLLED for (int pair = 0; pair < pair_count(points); pair++) {
        Vector even = alternate_sum(x, count, pair_square(points, pair));
        Vector odd = alternate_sum(x + 1, count - 1, pair_square(points, pair));
        at_points[1 + 2 * pair] = even + pair_point(points, pair) * odd;
        at_points[2 + 2 * pair] = even - pair_point(points, pair) * odd;
    }
}

ALWAYS_INLINE void collect(Vector *x, const Vector *at_points, int points, int count) {
    float powers[] = {1, 1, 1};
    UNROLLED for (int index = 0; index < count; index++) {
        float sign = index % 2 ? -1 : 1;
        Vector sum = powers[0] * (at_points[1] + sign * at_points[2]);
        if (points > 4) {
            sum += powers[1] * (at_points[3] + sign * at_points[4]);
        }
        if (points > 6) {
            sum += powers[2] * (at_points[5] + sign * at_points[6]);
        }
        x[index] = index == 0 ? sum + at_points[0] : index == count - 1 ? sum + at_points[points - 1] : sum;
        powers[0] *= pair_point(points, 0);
        powers[1] *= pair_point(points, 1);
        powers[2] *= pair_point(points, 2);
    }
}

static inline float point_scale(int points, int point) {
    if (point == points - 1) {
        return 1;
    }
    int own = point ? (point - 1) / 2 : -1;
    double square = point ? pair_square(points, own) : 0;
    double product = point ? 2 * square : 1;
    for (int pair = 0; pair < pair_count(points); pair++) {
        product *= pair == own ? 1 : square - pair_square(points, pair);
    }
    return (float)(1 / product);
}

#endif
