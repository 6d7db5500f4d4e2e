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

static inline float unit_interval(uint32_t word) {
    return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

static void draw(const RandomSpec *spec, int64_t group, float *restrict numbers) {
    const uint64_t name = spec->stream + (uint64_t)spec->seed * UINT64_C(0x9e3779b97f4a7c15);
    const philox4x32_key_t key = {{(uint32_t)name, (uint32_t)(name >> 32)}};
    const uint32_t group_low = (uint32_t)group;
    const uint32_t group_high = (uint32_t)(group >> 32);
    const uint32_t step = (uint32_t)spec->step;
#pragma omp simd
    for (uint32_t lane = 0; lane < COUNTERS; lane++) {
        const philox4x32_ctr_t counter = {{lane, group_low, group_high, step}};
        const philox4x32_ctr_t words = philox4x32(counter, key);
        numbers[lane] = unit_interval(words.v[0]);
        numbers[lane + COUNTERS] = unit_interval(words.v[1]);
        numbers[lane + 2 * COUNTERS] = unit_interval(words.v[2]);
        numbers[lane + 3 * COUNTERS] = unit_interval(words.v[3]);
    }
    if (spec->distribution == RANDOM_NORMAL) {
        make_normal(numbers);
    }
    for (int index = 0; index < RANDOM_GROUP; index += LANES) {
        vector_store(numbers + index, vector_load(numbers + index) * spec->scale + spec->offset);
    }
}

const RandomNumbers VARIANT(random_numbers) = {.draw = draw};
