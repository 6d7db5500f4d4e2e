#include "core/region.h"
#include "tests/support/test.h"
#include "tests/support/values.h"

#include <math.h>

TEST(tensor, every_half_survives_a_round_trip) {
    static const DType HALVES[] = {DTYPE_F16, DTYPE_BF16};
    int changed = 0;
    for (int kind = 0; kind < COUNT_OF(HALVES); kind++) {
        for (int bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t half = (uint16_t)bits;
            double wide = element_real(&half, HALVES[kind]);
            element_set_real(&half, HALVES[kind], wide);
            changed += !isnan(wide) && half != bits;
        }
    }
    CHECK(changed == 0);
}

TEST(tensor, halves_have_their_known_values) {
    CHECK(element_real(&(uint16_t){0x3c00}, DTYPE_F16) == 1);
    CHECK(element_real(&(uint16_t){0x0001}, DTYPE_F16) == 0x1p-24);
    CHECK(element_real(&(uint16_t){0xfbff}, DTYPE_F16) == -65504);
    CHECK(element_real(&(uint16_t){0x4049}, DTYPE_BF16) == 3.140625);
    uint16_t half = 0;
    element_set_real(&half, DTYPE_F16, 65520);
    CHECK(half == 0x7c00);
}

TEST(tensor, a_transposed_copy_keeps_every_element) {
    Tensor source = random_tensor(&(Dice){1}, DTYPE_F32, SHAPE(3, 67, 41));
    Tensor target =
        tensor_ordered(zero_tensor(DTYPE_F64, source.shape).data, DTYPE_F64, source.shape, (int[]){2, 0, 1});
    tensor_copy(&target, &source);
    int wrong = 0;
    for (int64_t index = 0; index < shape_count(&source.shape); index++) {
        wrong += tensor_real(&target, index) != ((float *)source.data)[index];
    }
    CHECK(wrong == 0);
}

TEST(tensor, a_reshape_is_a_view_only_where_strides_allow) {
    Tensor whole = random_tensor(&(Dice){2}, DTYPE_F32, SHAPE(4, 3, 10));
    Tensor narrow = tensor_slice(&whole, 2, 1, 6);
    Tensor view;
    CHECK(!tensor_reshape(&narrow, &SHAPE(4, 18), &view));
    REQUIRE(tensor_reshape(&narrow, &SHAPE(2, 6, 1, 2, 3), &view));
    for (int64_t index = 0; index < shape_count(&view.shape); index++) {
        CHECK(tensor_real(&view, index) == tensor_real(&narrow, index));
    }
}

TEST(tensor, a_strided_region_reads_its_own_elements) {
    Tensor whole = tensor_of(DTYPE_I32, SHAPE(8), (double[]){0, 1, 2, 3, 4, 5, 6, 7});
    Region region = {.rank = 1, .stripes = {{.span_count = 2, .spans = {{2, 0, 2}, {4, 1, 2}}}}};
    Tensor block = zero_tensor(DTYPE_F32, region_shape(&region));
    region_read(&region, &block, &whole);
    Tensor expected = tensor_of(DTYPE_F32, SHAPE(4), (double[]){1, 2, 5, 6});
    CHECK(tensor_distance(&block, &expected, 1) == 0);
}
