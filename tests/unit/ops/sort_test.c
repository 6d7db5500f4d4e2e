/* The radix sort, against the plain one. */
#include "ops/kernels/sort.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

TEST(sort, radix_equals_heap) {
    enum { LENGTH = 700 };
    Dice dice = {1};
    for (int bits = 1; bits < 63; bits += 6) {
        Tensor keys = zero_tensor(DTYPE_I64, SHAPE(LENGTH));
        Tensor places = zero_tensor(DTYPE_I64, SHAPE(LENGTH));
        for (int at = 0; at < LENGTH; at++) {
            ((int64_t *)keys.data)[at] =
                dice_between(&dice, bits % 4 == 1 ? 0 : -(INT64_C(1) << bits), INT64_C(1) << bits);
        }
        for (int descending = 0; descending < 2; descending++) {
            Graph *graph = test_graph();
            const Tensor expected =
                reference_value(graph, build_argsort(graph, given_input(graph, keys), 0, descending));
            radix_sort((Row){places.data, DTYPE_I64, 1}, (Row){keys.data, DTYPE_I64, 1}, LENGTH, descending,
                       arena_allocate(test_arena, radix_sort_scratch_bytes(LENGTH)));
            CHECK_THAT(tensor_distance(&places, &expected, 1) == 0, "%d bits", bits);
        }
    }
}
