#include "ops/kernels/instruction_set.h"
#include "runtime/placement.h"
#include "tests/support/ranks.h"
#include "tests/support/test.h"

TEST(placement, unlike_ranks_take_what_all_have) {
    Transport *transport = test_transport();
    const bool is_last = transport_rank(transport) == transport_size(transport) - 1;
    Placement placement;
    instruction_set_limit(is_last ? INSTRUCTIONS_BASELINE : INSTRUCTIONS_AVX512);
    const bool spare = has_spare_adders();
    spare_adders_assume(!is_last);
    CHECK(placement_apply(test_arena, transport, is_last ? 1 : 2, &placement, test_error));
    CHECK(instruction_set() == INSTRUCTIONS_BASELINE && placement.cluster.threads == 1);
    CHECK(!has_spare_adders());
    instruction_set_limit(INSTRUCTIONS_AVX512);
    spare_adders_assume(spare);
}
