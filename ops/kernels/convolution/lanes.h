/* Loading and storing vectors that are strided or incomplete. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_LANES_H
#define WEFT_OPS_KERNELS_CONVOLUTION_LANES_H

#include "core/integer.h"
#include "ops/kernels/vector.h"

#if LANES == 16
#define FIRST_LANES(count) ((__mmask16)((1U << (count)) - 1))
#elif LANES == 8
#define FIRST_LANES(count) ((__m256i)((VectorMask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(count)))
#endif

/* Keeps the compiler from loading the vector again in each instruction that uses it. */
ALWAYS_INLINE Vector load_once(const float *from) {
    Vector x = vector_load(from);
#if defined(__x86_64__)
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* A vector of which only `count` lanes exist, `stride` apart. The others load as zeros. */
ALWAYS_INLINE Vector load_lanes(const float *from, int64_t stride, int64_t count) {
    if (stride == 1 && count >= LANES) {
        return vector_load(from);
    }
#if LANES == 16
    if (stride == 1) {
        return _mm512_maskz_loadu_ps(FIRST_LANES(count), from);
    }
#elif LANES == 8
    if (stride == 1) {
        return _mm256_maskload_ps(from, FIRST_LANES(count));
    }
#endif
    float lanes[LANES] = {0};
    for (int64_t lane = 0; lane < smaller(count, LANES); lane++) {
        memcpy(&lanes[lane], from + lane * stride, sizeof(float));
    }
    return vector_load(lanes);
}

ALWAYS_INLINE void store_lanes(float *to, int64_t stride, int64_t count, Vector x) {
    if (stride == 1 && count >= LANES) {
        vector_store(to, x);
        return;
    }
    float lanes[LANES];
    vector_store(lanes, x);
    for (int64_t lane = 0; lane < smaller(count, LANES); lane++) {
        memcpy(to + lane * stride, &lanes[lane], sizeof(float));
    }
}

#endif
