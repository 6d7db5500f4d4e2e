#include "runtime/transport/filling.h"
#include "tests/support/test.h"

/* How many of `slots` go past the cache, if each way has this pace. */
static int count_skipping(Filling *filling, int slots, double through, double past) {
    int count = 0;
    for (int slot = 0; slot < slots; slot++) {
        const bool skips = filling_skips_cache(filling);
        filling_note(filling, skips ? past : through);
        count += skips;
    }
    return count;
}

TEST(filling, follows_the_faster_way_as_cores_move) {
    Filling filling = {0};
    CHECK(count_skipping(&filling, 1000, 22, 35) < 50);
    CHECK(count_skipping(&filling, 1000, 90, 27) > 950);
    CHECK(count_skipping(&filling, 1000, 22, 35) < TRIAL_PERIOD + 10);
}

TEST(filling, is_not_misled_by_an_interruption) {
    Filling filling = {0};
    count_skipping(&filling, 2 * TRIAL_PERIOD, 22, 22);
    count_skipping(&filling, 1, 1e6, 1e6);
    CHECK(count_skipping(&filling, TRIAL_PERIOD, 22, 22) == 1);
}
