/* The scalar functions that list.h uses. Integers wrap, and dividing one by zero gives zero. */
#ifndef WEFT_OPS_PRIMITIVES_ELEMENTWISE_FORMULAS_H
#define WEFT_OPS_PRIMITIVES_ELEMENTWISE_FORMULAS_H

#include <math.h>
#include <stdint.h>

static inline int64_t wrapping_add(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x + (uint64_t)y);
}

static inline int64_t wrapping_multiply(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x * (uint64_t)y);
}

static inline int64_t truncating_divide(int64_t x, int64_t y) {
    return y == 0 || y == -1 ? wrapping_multiply(x, y) : x / y;
}

static inline int64_t truncating_remainder(int64_t x, int64_t y) {
    return y == 0 || y == -1 ? 0 : x % y;
}

static inline int64_t flooring_remainder(int64_t x, int64_t y) {
    int64_t rest = truncating_remainder(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline int64_t flooring_divide(int64_t x, int64_t y) {
    return truncating_divide(x, y) - (flooring_remainder(x, y) != truncating_remainder(x, y));
}

static inline int64_t integer_power(int64_t x, int64_t y) {
    if (y < 0 && x != 1 && x != -1) {
        return 0;
    }
    int64_t power = 1;
    for (uint64_t rest = (uint64_t)y; rest; rest >>= 1) {
        power = rest & 1 ? wrapping_multiply(power, x) : power;
        x = wrapping_multiply(x, x);
    }
    return power;
}

static inline double real_modulo(double x, double y) {
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline double real_floor_divide(double x, double y) {
    return y == 0 ? x / y : rint((x - real_modulo(x, y)) / y);
}

static inline double real_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* Of x sigmoid(linear x + cubic x^3). */
static inline double real_gated_slope(double x, double linear, double cubic) {
    const double share = real_sigmoid(x * (linear + cubic * x * x));
    return share * (1 + (1 - share) * x * (linear + 3 * cubic * x * x));
}

#endif
