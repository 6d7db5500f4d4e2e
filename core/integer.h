/* Integer arithmetic that C leaves out. */
#ifndef WEFT_CORE_INTEGER_H
#define WEFT_CORE_INTEGER_H

#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp(int64_t x, int64_t low, int64_t high) {
    return smaller(larger(x, low), high);
}

/* Rounds towards minus infinity. */
static inline int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t ceil_divide(int64_t a, int64_t b) {
    return -floor_divide(-a, b);
}

static inline int64_t round_up(int64_t x, int64_t multiple) {
    return ceil_divide(x, multiple) * multiple;
}

/* The size of the fewest parts of nearly equal size, none much above `most`. */
static inline int64_t even_part(int64_t extent, int64_t most) {
    return ceil_divide(extent, ceil_divide(extent, larger(most, 1)));
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Where block `index` of `blocks` over `extent` starts: floor(index * extent / blocks), without overflow. */
static inline int64_t block_start(int64_t extent, int64_t blocks, int64_t index) {
    return extent / blocks * index + extent % blocks * index / blocks;
}

#endif
