#include "ops/kernels/random_numbers.h"
#include "tests/support/test.h"

#include <Random123/philox.h>

TEST(random_numbers, are_the_words_of_random123) {
    enum { COUNTERS = RANDOM_GROUP / 4 };
    const RandomSpec spec = {
        .distribution = RANDOM_UNIFORM, .step = 77, .stream = UINT64_C(0xfedcba9876543210), .scale = 1};
    const philox4x32_key_t key = {{0x76543210, 0xfedcba98}};
    int wrong = 0;
    for (int64_t group = 0; group < INT64_C(1) << 56; group = 3 * group + 1) {
        float numbers[RANDOM_GROUP];
        CHOOSE_VARIANT(random_numbers)->draw(&spec, group, 1, numbers);
        for (uint32_t index = 0; index < RANDOM_GROUP; index++) {
            const philox4x32_ctr_t counter = {
                {index % COUNTERS, (uint32_t)group, (uint32_t)(group >> 32), 77}};
            wrong += numbers[index] * 0x1p24F != (float)(philox4x32(counter, key).v[index / COUNTERS] >> 8);
        }
    }
    CHECK_THAT(wrong == 0, "%d numbers differ", wrong);
}
