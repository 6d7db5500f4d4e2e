/* Vectors of f32, as wide as the instruction set that this file is being compiled for.
 *
 * The build compiles each *_simd.c once for each instruction set. Such a file exports one table of functions
 * named VARIANT(name), and its caller picks among the copies with the macros of instruction_set.h. */
#ifndef WEFT_OPS_KERNELS_VECTOR_H
#define WEFT_OPS_KERNELS_VECTOR_H

#include <sleef.h>
#include <stdint.h>
#include <string.h>

/* SLEEF(expf, u10) is SLEEF's expf for this width, good to 1.0 units in the last place. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define VECTOR_REGISTERS 32
#define SLEEF(function, accuracy) Sleef_##function##16_##accuracy##avx512f
#define SLEEF_EXACT(function) Sleef_##function##16_avx512f
#define NATIVE_SQUARE_ROOT _mm512_sqrt_ps
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define VECTOR_REGISTERS 16
#define SLEEF(function, accuracy) Sleef_##function##8_##accuracy##avx2
#define SLEEF_EXACT(function) Sleef_##function##8_avx2
#define NATIVE_SQUARE_ROOT _mm256_sqrt_ps
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define VECTOR_REGISTERS 32
#define SLEEF(function, accuracy) Sleef_##function##4_##accuracy
#define SLEEF_EXACT(function) Sleef_##function##4
#define NATIVE_SQUARE_ROOT vsqrtq_f32
#else
#include <emmintrin.h>
#define LANES 4
#define VECTOR_REGISTERS 16
#define SLEEF(function, accuracy) Sleef_##function##4_##accuracy##sse2
#define SLEEF_EXACT(function) Sleef_##function##4_sse2
#define NATIVE_SQUARE_ROOT _mm_sqrt_ps
#endif

#define VARIANT(name) JOIN_EXPANDED(name, INSTRUCTION_SET)
#define JOIN_EXPANDED(name, suffix) JOIN(name, suffix)
#define JOIN(name, suffix) name##_##suffix

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t VectorMask __attribute__((vector_size(LANES * sizeof(float)))); /* What a comparison gives. */

ALWAYS_INLINE Vector vector_of(float x) {
    return x - (Vector){0};
}

ALWAYS_INLINE Vector vector_load(const float *from) {
    Vector x;
    memcpy(&x, from, sizeof x);
    return x;
}

ALWAYS_INLINE void vector_store(float *to, Vector x) {
    memcpy(to, &x, sizeof x);
}

ALWAYS_INLINE Vector vector_select(VectorMask mask, Vector x, Vector y) {
    return (Vector)((mask & (VectorMask)x) | (~mask & (VectorMask)y));
}

ALWAYS_INLINE Vector vector_truth(VectorMask mask) {
    return (Vector)(mask & (VectorMask)vector_of(1));
}

ALWAYS_INLINE Vector vector_absolute(Vector x) {
    return (Vector)((VectorMask)x & INT32_MAX);
}

ALWAYS_INLINE Vector vector_square_root(Vector x) {
    return NATIVE_SQUARE_ROOT(x);
}

ALWAYS_INLINE Vector vector_exp(Vector x) {
    return SLEEF(expf, u10)(x);
}

ALWAYS_INLINE Vector vector_sigmoid(Vector x) {
    return 1 / (1 + vector_exp(-x));
}

ALWAYS_INLINE float vector_sum(Vector x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        sum += x[lane];
    }
    return sum;
}

#endif
