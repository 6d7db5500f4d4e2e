/* Vectors of f32, as wide as the instruction set that this file is being compiled for.
 *
 * The build compiles each *_simd.c once for each instruction set. Such a file exports one table of functions
 * named VARIANT(name), and its caller picks among the copies with the macros of instruction_set.h. */
#ifndef WEFT_OPS_KERNELS_VECTOR_H
#define WEFT_OPS_KERNELS_VECTOR_H

#include <sleef.h>
#include <stdint.h>
#include <string.h>

/* SLEEF(expf, u10) is SLEEF's expf for this width, good to 1.0 units in the last place.
 * NATIVE_MAXIMUM and NATIVE_MINIMUM pass on a NaN in their second operand, and on x86-64 only there. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define VECTOR_REGISTERS 32
#define SLEEF(function, accuracy) Sleef_##function##16_##accuracy##avx512f
#define SLEEF_EXACT(function) Sleef_##function##16_avx512f
#define NATIVE_SQUARE_ROOT _mm512_sqrt_ps
#define NATIVE_MAXIMUM _mm512_max_ps
#define NATIVE_MINIMUM _mm512_min_ps
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define VECTOR_REGISTERS 16
#define SLEEF(function, accuracy) Sleef_##function##8_##accuracy##avx2
#define SLEEF_EXACT(function) Sleef_##function##8_avx2
#define NATIVE_SQUARE_ROOT _mm256_sqrt_ps
#define NATIVE_MAXIMUM _mm256_max_ps
#define NATIVE_MINIMUM _mm256_min_ps
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define VECTOR_REGISTERS 32
#define SLEEF(function, accuracy) Sleef_##function##4_##accuracy
#define SLEEF_EXACT(function) Sleef_##function##4
#define NATIVE_SQUARE_ROOT vsqrtq_f32
#define NATIVE_MAXIMUM vmaxq_f32
#define NATIVE_MINIMUM vminq_f32
#else
#include <emmintrin.h>
#define LANES 4
#define VECTOR_REGISTERS 16
#define SLEEF(function, accuracy) Sleef_##function##4_##accuracy##sse2
#define SLEEF_EXACT(function) Sleef_##function##4_sse2
#define NATIVE_SQUARE_ROOT _mm_sqrt_ps
#define NATIVE_MAXIMUM _mm_max_ps
#define NATIVE_MINIMUM _mm_min_ps
#endif

#define VARIANT(name) JOIN_EXPANDED(name, INSTRUCTION_SET)
#define JOIN_EXPANDED(name, suffix) JOIN(name, suffix)
#define JOIN(name, suffix) name##_##suffix

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* For a loop of at most 16 turns, whose count is a constant once its function is inlined. Given a number,
 * Clang would unroll it before that, and then keep its arrays in memory. */
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t VectorMask __attribute__((vector_size(LANES * sizeof(float)))); /* What a comparison gives. */
typedef uint32_t VectorBits __attribute__((vector_size(LANES * sizeof(float))));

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

/* A NaN in x stays. */
ALWAYS_INLINE Vector vector_clamp(Vector x, Vector low, Vector high) {
    return NATIVE_MINIMUM(high, NATIVE_MAXIMUM(low, x));
}

ALWAYS_INLINE Vector vector_square_root(Vector x) {
    return NATIVE_SQUARE_ROOT(x);
}

/* Adding this rounds to an integer n, and leaves the exponent field of 2^(n - 1) in the low bits. */
#define ROUNDER (0x1.8p23F + 126)

/* Within 2 units in the last place, except that results below 2e-38 are 0. SLEEF's takes over twice as long,
 * spills every register around its call, and gives subnormal results that slow the products after it. */
ALWAYS_INLINE Vector vector_exp(Vector x) {
    x = vector_clamp(x, vector_of(-87.5F), vector_of(89));
    const Vector rounded = x * 1.44269504F + ROUNDER;
    const Vector n = rounded - ROUNDER;
    const Vector r = x - n * 0.693359375F + n * 2.12194440e-4F; /* x - n log(2), with log(2) in two parts. */
    Vector twice = r * 0.00276291193F + 0.0167374712F;          /* A minimax fit of 2 exp(r). */
    twice = ((twice * r + 0.0833367797F) * r + 0.33333041F) * r + 0.999999869F;
    twice = (twice * r + 2) * r + 2;
    return twice * (Vector)((VectorBits)rounded << 23);
}

/* 2^x for x up to 0. It has the same bounds as vector_exp, and fewer operations. */
ALWAYS_INLINE Vector vector_small_power(Vector x) {
    x = NATIVE_MAXIMUM(vector_of(-126), x);
    const Vector rounded = x + ROUNDER;
    const Vector r = x - (rounded - ROUNDER);
    Vector twice = (r * 0.0026529478F + 0.0193430334F) * r + 0.111014672F; /* A minimax fit of 2^(r + 1). */
    twice = ((twice * r + 0.480444849F) * r + 1.38629401F) * r + 2;
    return twice * (Vector)((VectorBits)rounded << 23);
}

ALWAYS_INLINE Vector vector_sigmoid(Vector x) {
    return 1 / (1 + vector_exp(-x));
}

/* Of x sigmoid(u), where `growth` is x du/dx. */
ALWAYS_INLINE Vector vector_gated_slope(Vector u, Vector growth) {
    const Vector share = vector_sigmoid(u);
    return share * (1 + (1 - share) * growth);
}

ALWAYS_INLINE Vector vector_with_sign_of(Vector size, Vector x) {
    return (Vector)((VectorMask)size | ((VectorMask)x & INT32_MIN));
}

/* This and the next are minimax fits, within 2 units in the last place. SLEEF's take two to six times as
 * long. */
ALWAYS_INLINE Vector vector_tanh(Vector x) {
    const Vector size = vector_absolute(x);
    const Vector square = x * x;
    Vector near = (square * -0.00571704869F + 0.0206505909F) * square - 0.0537434994F;
    near = ((near * square + 0.133314913F) * square - 0.333332839F) * square * size + size;
    const Vector far = 1 - 2 / (vector_exp(size + size) + 1);
    return vector_with_sign_of(vector_select(size < 0.625F, near, far), x);
}

ALWAYS_INLINE Vector vector_erf(Vector x) {
    const Vector size = NATIVE_MINIMUM(vector_of(4), vector_absolute(x));
    const Vector square = size * size;
    Vector near =
        ((square * 7.85402481e-05F - 0.000801024716F) * square + 0.00518833444F) * square - 0.026853816F;
    near = (((near * square + 0.112835853F) * square - 0.376126258F) * square + 0.128379166F) * size + size;
    const Vector past = size - 1;
    Vector log_rest =
        ((past * 0.00015424171F - 0.00171366232F) * past + 0.00974940197F) * past - 0.0414245796F;
    log_rest = ((log_rest * past - 0.843135362F) * past - 2.63896555F) * past - 1.84960553F;
    return vector_with_sign_of(vector_select(size < 1, near, 1 - vector_exp(log_rest)), x);
}

/* `tail` where x is negative, and 1 - `tail` elsewhere. */
ALWAYS_INLINE Vector vector_mirrored(Vector tail, Vector x) {
    return vector_select((VectorMask)x < 0, tail, 1 - tail);
}

/* The standard normal distribution function. The logarithm of its tail is a minimax fit. */
ALWAYS_INLINE Vector vector_normal_share(Vector x) {
    const Vector size = vector_absolute(x);
    Vector fit =
        ((size * -2.33494598e-06F + 3.37377787e-05F) * size - 0.000161293647F) * size - 0.000191703992F;
    fit = (((fit * size + 0.00712686591F) * size - 0.0525336154F) * size - 0.459198296F) * size - 1.151106F;
    return vector_mirrored(vector_small_power(fit * size - 1), x);
}

/* The same, plus x times the density. This tail crosses 0 once, and the fit is to what remains without that.
 */
ALWAYS_INLINE Vector vector_gelu_slope(Vector x) {
    const Vector size = vector_absolute(x);
    Vector fit = ((size * -1.93030191e-05F + 0.000346467976F) * size - 0.00284718024F) * size + 0.0146600623F;
    fit = (((fit * size - 0.0547302738F) * size - 0.560715079F) * size - 0.383184463F) * size - 0.588404834F;
    return vector_mirrored((0.751791525F - size) * vector_small_power(fit), x);
}

ALWAYS_INLINE float vector_sum(Vector x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        sum += x[lane];
    }
    return sum;
}

#endif
