#include "ops/kernels/random_numbers.h"
#include "ops/kernels/vector.h"

#include <Random123/philox.h>
#include <math.h>

enum { WORDS = 4, COUNTERS = RANDOM_GROUP / WORDS };

/* The Box-Muller transform of the group's two halves. */
static void make_normal(float *numbers) {
    for (int index = 0; index < RANDOM_GROUP / 2; index += LANES) {
        float *first = numbers + index;
        float *second = first + RANDOM_GROUP / 2;
        Vector radius = vector_square_root(-2 * SLEEF(logf, u35)(1 - vector_load(first)));
        Vector angle = vector_load(second) * (float)(2 * M_PI);
        vector_store(first, radius * SLEEF(cosf, u35)(angle));
        vector_store(second, radius * SLEEF(sinf, u35)(angle));
    }
}

/* Philox's words, each in the low half of a lane, where one instruction gives its whole product. The high
 * halves are ignored. Compilers take over twice as long over Random123's own rounds, which the tests hold
 * these to. */
typedef uint64_t Words __attribute__((vector_size(sizeof(Vector))));

ALWAYS_INLINE Words whole_product(Words x, uint32_t factor) {
#if LANES == 16
    return (Words)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
#elif LANES == 8
    return (Words)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
#elif defined(__SSE2__)
    return (Words)_mm_mul_epu32((__m128i)x, _mm_set1_epi64x(factor));
#else
    return (Words)vmull_n_u32(vmovn_u64((uint64x2_t)x), factor);
#endif
}

ALWAYS_INLINE void take_round(Words *words, const Words *keys) {
    const Words first = whole_product(words[0], PHILOX_M4x32_0);
    const Words second = whole_product(words[2], PHILOX_M4x32_1);
    words[0] = (second >> 32) ^ words[1] ^ keys[0];
    words[2] = (first >> 32) ^ words[3] ^ keys[1];
    words[1] = second;
    words[3] = first;
}

typedef struct {
    Words rounds[philox4x32_rounds][2];
} Keys;

/* Of a vector's worth of counters, from `counter` on along its first word. */
ALWAYS_INLINE void draw_uniform(philox4x32_ctr_t counter, const Keys *keys, float *numbers) {
    static const uint64_t EVEN_NUMBERS[] = {0, 2, 4, 6, 8, 10, 12, 14};
    const Words zero = {0};
    Words steps;
    memcpy(&steps, EVEN_NUMBERS, sizeof steps);
    Words even[WORDS] = {steps + counter.v[0], zero + counter.v[1], zero + counter.v[2], zero + counter.v[3]};
    Words odd[WORDS] = {even[0] + 1, even[1], even[2], even[3]};
    UNROLLED for (int round = 0; round < philox4x32_rounds; round++) {
        take_round(even, keys->rounds[round]);
        take_round(odd, keys->rounds[round]);
    }
    UNROLLED for (int word = 0; word < WORDS; word++) {
        const VectorBits both = (VectorBits)((even[word] & UINT32_MAX) | odd[word] << 32);
        vector_store(numbers + word * COUNTERS,
                     __builtin_convertvector((VectorMask)(both >> 8), Vector) * 0x1p-24F);
    }
}

ALWAYS_INLINE void draw_group(const RandomSpec *spec, const Keys *keys, int64_t group,
                              float *restrict numbers) {
    for (uint32_t first = 0; first < COUNTERS; first += LANES) {
        const philox4x32_ctr_t counter = {
            {first, (uint32_t)group, (uint32_t)(group >> 32), (uint32_t)spec->step}};
        draw_uniform(counter, keys, numbers + first);
    }
    if (spec->distribution == RANDOM_NORMAL) {
        make_normal(numbers);
    }
    for (int index = 0; index < RANDOM_GROUP; index += LANES) {
        vector_store(numbers + index, vector_load(numbers + index) * spec->scale + spec->offset);
    }
}

static void draw(const RandomSpec *spec, int64_t first_group, int64_t groups, float *numbers) {
    const uint64_t name = spec->stream + (uint64_t)spec->seed * UINT64_C(0x9e3779b97f4a7c15);
    Keys keys;
    for (uint32_t round = 0; round < philox4x32_rounds; round++) {
        keys.rounds[round][0] = (Words){0} + (name + round * PHILOX_W32_0);
        keys.rounds[round][1] = (Words){0} + ((name >> 32) + round * PHILOX_W32_1);
    }
    for (int64_t group = 0; group < groups; group++) {
        draw_group(spec, &keys, first_group + group, numbers + group * RANDOM_GROUP);
    }
}

const RandomNumbers VARIANT(random_numbers) = {.draw = draw};
