/* Tensors that have elements, against what NumPy gives. */
#include "tests/support/library.h"

#include <dlpack/dlpack.h>
#include <math.h>

#define INTEGERS(...) \
    weft_tensor(WEFT_I32, WEFT_SHAPE(COUNT_OF(((int32_t[]){__VA_ARGS__}))), (int32_t[]){__VA_ARGS__})

static WeftTensor *counted(WeftShape shape) {
    return weft_reshape(weft_arange(WEFT_I32, weft_size(weft_full(WEFT_BOOL, shape, 0))), shape);
}

static WeftTensor *one(WeftDType dtype) {
    return weft_full(dtype, WEFT_SHAPE(1), 1);
}

TEST(eager, types_are_promoted_as_in_numpy) {
    static const WeftDType CASES[][3] = {
        {WEFT_I8, WEFT_U8, WEFT_I16},    {WEFT_I64, WEFT_U64, WEFT_F64},  {WEFT_U32, WEFT_I8, WEFT_I64},
        {WEFT_BOOL, WEFT_U16, WEFT_U16}, {WEFT_I8, WEFT_F16, WEFT_F16},   {WEFT_I16, WEFT_F16, WEFT_F32},
        {WEFT_I32, WEFT_F32, WEFT_F64},  {WEFT_F16, WEFT_BF16, WEFT_F32}, {WEFT_U8, WEFT_I32, WEFT_I32}};
    test_scope();
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        CHECK(weft_dtype(weft_add(one(CASES[index][0]), one(CASES[index][1]))) == CASES[index][2]);
        CHECK(weft_dtype(weft_add(one(CASES[index][1]), one(CASES[index][0]))) == CASES[index][2]);
    }
    CHECK_TEXT(weft_add(one(WEFT_F16), weft_real(0.5)), "f16 [1]\n[1.5]");
    CHECK_TEXT(weft_add(one(WEFT_U8), weft_integer(255)), "u8 [1]\n[0]");
    CHECK_TEXT(weft_add(one(WEFT_I8), weft_real(0.5)), "f64 [1]\n[1.5]");
    CHECK_TEXT(weft_add(one(WEFT_BOOL), one(WEFT_BOOL)), "bool [1]\n[true]");
    CHECK_TEXT(weft_less(one(WEFT_U8), weft_integer(300)), "bool [1]\n[true]");
    CHECK_TEXT(weft_greater(one(WEFT_U64), weft_integer(-1)), "bool [1]\n[true]");
    CHECK_FAILS(!weft_add(one(WEFT_U8), weft_integer(256)), "256 does not fit u8");
}

TEST(eager, arithmetic_and_reductions) {
    test_scope();
    WeftTensor *x = INTEGERS(7, -7, 0);
    CHECK_TEXT(weft_mod(x, weft_integer(-3)), "i32 [3]\n[-2, -1, 0]");
    CHECK_TEXT(weft_floor_divide(x, weft_integer(2)), "i32 [3]\n[3, -4, 0]");
    CHECK_TEXT(weft_divide(x, weft_integer(2)), "f64 [3]\n[3.5, -3.5, 0]");
    CHECK_TEXT(weft_power(x, weft_integer(3)), "i32 [3]\n[343, -343, 0]");
    CHECK_TEXT(weft_not_equal(weft_abs(x), x), "bool [3]\n[false, true, false]");
    CHECK_TEXT(weft_where(x, weft_real(1.5), x), "f64 [3]\n[1.5, 1.5, 0]");
    CHECK_TEXT(weft_all(x, WEFT_ALL_AXES, false), "bool []\nfalse");
    CHECK_TEXT(weft_any(x, WEFT_ALL_AXES, true), "bool [1]\n[true]");
    CHECK_TEXT(weft_all(weft_full(WEFT_F32, WEFT_SHAPE(0), 0), WEFT_ALL_AXES, false), "bool []\ntrue");
    CHECK_TEXT(weft_mean(counted(WEFT_SHAPE(2, 2)), WEFT_AXES(-1), false), "f64 [2]\n[0.5, 2.5]");
    CHECK_TEXT(weft_sum(weft_full(WEFT_I8, WEFT_SHAPE(3), 100), WEFT_ALL_AXES, false), "i64 []\n300");
    CHECK_TEXT(weft_argmax(x, 0), "i64 []\n0");
    CHECK_TEXT(weft_concat(WEFT_LIST(x, one(WEFT_U32)), 0), "i64 [4]\n[7, -7, 0, 1]");
    CHECK_TEXT(weft_arange(WEFT_U16, 2000), "u16 [2000]\n[0, 1, 2, ..., 1997, 1998, 1999]");
}

TEST(eager, vector_kernels_agree_with_f64) {
    test_scope();
    Dice dice = {1};
    WeftTensor *results[2][5];
    WeftTensor *given = random_handle(&dice, WEFT_F32, WEFT_SHAPE(67, 131));
    for (int wide = 0; wide < 2; wide++) {
        WeftTensor *x = weft_cast(given, wide ? WEFT_F64 : WEFT_F32);
        WeftTensor *turned = weft_transpose(x, WEFT_ALL_AXES);
        results[wide][0] = weft_where(weft_less(turned, weft_real(0)), weft_tanh(turned),
                                      WEFT_INDEX(x, WEFT_ALL, WEFT_AT(3)));
        results[wide][1] = weft_sum(turned, WEFT_AXES(1), true);
        results[wide][2] = weft_matmul(x, turned);
        results[wide][3] = weft_softmax(WEFT_INDEX(x, WEFT_SLICE(WEFT_NONE, WEFT_NONE, -2)), 0);
        results[wide][4] = weft_attention(x, x, x, weft_real(0));
    }
    for (int index = 0; index < COUNT_OF(results[0]); index++) {
        CHECK_CLOSE(results[0][index], results[1][index], 1e-5);
    }
}

TEST(eager, small_reductions_agree_with_large_ones) {
    typedef WeftTensor *Reducer(WeftTensor *, WeftShape, bool);
    static Reducer *const REDUCERS[] = {weft_sum, weft_product, weft_mean, weft_max,
                                        weft_min, weft_all,     weft_any};
    test_scope();
    Dice dice = {2};
    for (WeftDType dtype = WEFT_F32; dtype <= WEFT_BOOL; dtype++) {
        WeftTensor *large = weft_cast(
            weft_multiply(random_handle(&dice, WEFT_F32, WEFT_SHAPE(2, 90, 3)), weft_real(1.5)), dtype);
        for (int index = 0; index < COUNT_OF(REDUCERS); index++) {
            WeftTensor *all = REDUCERS[index](large, WEFT_AXES(0, 2), false);
            WeftTensor *few =
                REDUCERS[index](WEFT_INDEX(large, WEFT_ALL, WEFT_SLICE(0, 9, 1)), WEFT_AXES(0, 2), false);
            CHECK(weft_dtype(all) == weft_dtype(few));
            CHECK_CLOSE(few, WEFT_INDEX(all, WEFT_SLICE(0, 9, 1)),
                        dtype == WEFT_F16 || dtype == WEFT_BF16 ? 1e-2 : 1e-6);
        }
    }
}

TEST(eager, indexing) {
    test_scope();
    WeftTensor *x = counted(WEFT_SHAPE(2, 3, 4));
    CHECK_TEXT(WEFT_INDEX(x, WEFT_AT(-1), WEFT_SLICE(WEFT_NONE, WEFT_NONE, -2), WEFT_SLICE(1, 99, 2)),
               "i32 [2, 2]\n[[21, 23],\n [13, 15]]");
    CHECK_TEXT(WEFT_INDEX(x, WEFT_AT(0), WEFT_ELLIPSIS, WEFT_NEW_AXIS, WEFT_AT(1)),
               "i32 [3, 1]\n[[1],\n [5],\n [9]]");
    CHECK_TEXT(WEFT_INDEX(x, WEFT_SLICE(1, 1, 1)), "i32 [0, 3, 4]\n[]");
    CHECK_TEXT(WEFT_INDEX(x, WEFT_BY(weft_greater(x, weft_integer(21)))), "i32 [2]\n[22, 23]");
    CHECK_TEXT(WEFT_INDEX(x, WEFT_ALL, WEFT_BY(INTEGERS(0, -1)), WEFT_BY(INTEGERS(1, 2))),
               "i32 [2, 2]\n[[1, 10],\n [13, 22]]");
    CHECK_TEXT(WEFT_INDEX(x, WEFT_AT(1), WEFT_ALL, WEFT_BY(INTEGERS(3))), "i32 [1, 3]\n[[15, 19, 23]]");
    CHECK_FAILS(!WEFT_INDEX(x, WEFT_AT(2)), "2 is out of range for a dimension of 2");
    CHECK_FAILS(!WEFT_INDEX(x, WEFT_BY(INTEGERS(0)), WEFT_BY(INTEGERS(3))), "3 is out of range");
    CHECK_FAILS(!WEFT_INDEX(x, WEFT_BY(one(WEFT_BOOL))), "a mask of [1] does not fit");
    CHECK_FAILS(!WEFT_INDEX(one(WEFT_I8), WEFT_AT(0), WEFT_AT(0)), "too many indices");
}

TEST(eager, assignment_reaches_the_callers_memory) {
    test_scope();
    float memory[6] = {0, 1, 2, 3, 4, 5};
    WeftTensor *x = weft_wrap(WEFT_F32, WEFT_SHAPE(6), memory, NULL);
    CHECK(WEFT_ASSIGN(x, WEFT_INDEX(x, WEFT_SLICE(0, -1, 1)), WEFT_SLICE(1, WEFT_NONE, 1)) == WEFT_OK);
    CHECK_TEXT(x, "f32 [6]\n[0, 0, 1, 2, 3, 4]");
    CHECK(WEFT_ASSIGN(weft_view(x, WEFT_SHAPE(-1, 3)), weft_integer(9), WEFT_ALL, WEFT_AT(0)) == WEFT_OK);
    CHECK(WEFT_ASSIGN(x, INTEGERS(6, 7, 8), WEFT_BY(INTEGERS(1, -1, 1))) == WEFT_OK);
    CHECK_TEXT(x, "f32 [6]\n[9, 8, 1, 9, 3, 7]");
    CHECK(WEFT_ASSIGN(x, INTEGERS(-1, -2), WEFT_BY(weft_equal(x, weft_integer(9)))) == WEFT_OK);
    CHECK(WEFT_ASSIGN(x, weft_real(0.5), WEFT_BY(weft_greater(x, weft_integer(3)))) == WEFT_OK);
    CHECK_TEXT(x, "f32 [6]\n[-1, 0.5, 1, -2, 3, 0.5]");
    CHECK(memory[3] == -2);
    CHECK_FAILS(WEFT_ASSIGN(weft_expand(x, WEFT_SHAPE(2, -1)), x, WEFT_ALL) != WEFT_OK, "expanded");
    CHECK_FAILS(!weft_view(weft_transpose(weft_view(x, WEFT_SHAPE(2, 3)), WEFT_ALL_AXES), WEFT_SHAPE(6)),
                "strides");
}

TEST(eager, null_carries_the_failure_to_the_end) {
    test_scope();
    WeftTensor *bad = weft_add(INTEGERS(1, 2), INTEGERS(1, 2, 3));
    WeftTensor *later = weft_sum(weft_matmul(weft_tanh(bad), weft_exp(one(WEFT_F32))), WEFT_ALL_AXES, false);
    CHECK_FAILS(isnan(weft_item(later)), "the shapes [2] and [3] do not broadcast");
    CHECK_FAILS(weft_read(later, WEFT_F32, &(float){0}) != WEFT_OK, "do not broadcast");
    CHECK_FAILS(!weft_full(WEFT_F32, WEFT_SHAPE(INT64_MAX, 2), 0), "more than 2^44");
    CHECK_FAILS(!weft_matmul(INTEGERS(1, 2), INTEGERS(1, 2, 3)), "matmul: cannot multiply");
}

TEST(eager, a_kept_view_and_dlpack_outlast_their_scope) {
    test_scope();
    WeftScope scope = weft_scope_begin();
    WeftTensor *column = weft_keep(WEFT_INDEX(counted(WEFT_SHAPE(2, 3)), WEFT_ALL, WEFT_AT(1)));
    DLManagedTensor *managed = weft_to_dlpack(column);
    weft_scope_end(scope);
    REQUIRE(managed);
    CHECK(managed->dl_tensor.dtype.code == kDLInt && managed->dl_tensor.strides[0] == 3);
    WeftTensor *back = weft_from_dlpack(managed);
    CHECK(weft_data(back, NULL) == weft_data(column, NULL));
    weft_release(column);
    CHECK_TEXT(back, "i32 [2]\n[1, 4]");
}

TEST(eager, a_parameters_block_is_made_alone) {
    test_scope();
    WeftTensor *w = weft_parameter("w", WEFT_F32, WEFT_SHAPE(7, 5), WEFT_NORMAL(0, 1));
    WeftTensor *block = weft_block(w, WEFT_SHAPE(3, 2), 5);
    CHECK_TEXT(w, "w: f32 [7, 5] not yet made");
    CHECK_CLOSE(block, WEFT_INDEX(w, WEFT_SLICE(4, 7, 1), WEFT_SLICE(2, 5, 1)), 0);
    WeftTensor *huge = weft_parameter("huge", WEFT_F32, WEFT_SHAPE(1 << 20, 1 << 20), WEFT_UNIFORM(1, 2));
    CHECK(weft_size(weft_block(huge, WEFT_SHAPE(1 << 20, 1 << 10), 0)) == 1 << 10);
}

static WeftList *small_operations(const WeftList *arguments, void *ids) {
    WeftTensor *x = weft_list_item(arguments, 0);
    WeftTensor *rows = WEFT_INDEX((WeftTensor *)ids, WEFT_AT(0));
    WeftTensor *tied = weft_log(WEFT_MAP("Round", x)); /* With infinities and NaN too. */
    return WEFT_LIST(
        weft_cast(weft_argmax(tied, 1), WEFT_F32), weft_softmax(x, 1), weft_log_softmax(x, 0),
        weft_take(x, ids, 1), weft_take(x, weft_integer(-1), 2),
        WEFT_INDEX(x, WEFT_SLICE(-1, WEFT_NONE, -2), WEFT_NEW_AXIS, WEFT_BY(ids), WEFT_AT(1)),
        weft_concat(WEFT_LIST(x, weft_cast(WEFT_INDEX(x, WEFT_ALL, WEFT_SLICE(1, 3, 1)), WEFT_F64)), -2),
        WEFT_ASSIGNED(x, weft_arange(WEFT_F32, 3), WEFT_ALL, WEFT_BY(rows), WEFT_AT(0)));
}

TEST(eager, operations_without_a_graph_agree_with_traced_ones) {
    test_scope();
    WeftTensor *x = weft_transpose(random_handle(&(Dice){2}, WEFT_F32, WEFT_SHAPE(2, 4, 3)), WEFT_ALL_AXES);
    WeftTensor *ids = weft_view(INTEGERS(3, 0, -1, 2, 2, -4), WEFT_SHAPE(2, 3));
    WeftFunction *function = weft_function(small_operations, ids);
    const WeftList *direct = WEFT_CALL(function, x);
    const WeftList *traced = WEFT_CALL(weft_value_and_grad(function, (WeftGradOptions){0}), x);
    REQUIRE(direct && traced);
    for (int index = 0; index < weft_list_count(direct); index++) {
        CHECK_CLOSE(weft_list_item(direct, index), weft_list_item(traced, index), 1e-6);
    }
    CHECK(!WEFT_ASSIGN(x, weft_arange(WEFT_F32, 3), WEFT_ALL, WEFT_BY(INTEGERS(3, 0, -1)), WEFT_AT(0)));
    CHECK_FAILS(WEFT_ASSIGN(x, weft_integer(9), WEFT_BY(INTEGERS(0, 3))), "3 is out of range");
    CHECK_CLOSE(x, weft_list_item(traced, weft_list_count(direct) - 1), 0);
    CHECK_FAILS(!weft_take(x, ids, 0), "3 is out of range");
    CHECK_FAILS(!weft_concat(WEFT_LIST(x, ids), 0), "concat");
}
