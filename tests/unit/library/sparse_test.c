/* Sparse tensors and gradients, against dense ones. */
#include "tests/support/library.h"

static WeftTensor *with_gaps(Dice *dice, WeftShape shape) {
    return weft_multiply(random_handle(dice, WEFT_F64, shape), random_handle(dice, WEFT_BOOL, shape));
}

static WeftList *product(const WeftList *arguments, void *context) {
    (void)context;
    return WEFT_LIST(weft_sin(weft_matmul(weft_list_item(arguments, 0), weft_list_item(arguments, 1))));
}

TEST(sparse, products_and_conversions_equal_dense_ones) {
    test_scope();
    Dice dice = {1};
    WeftTensor *batch = with_gaps(&dice, WEFT_SHAPE(3, 5, 5));
    WeftTensor *matrix = weft_multiply(with_gaps(&dice, WEFT_SHAPE(5, 5)),
                                       weft_reshape(weft_arange(WEFT_F64, 5), WEFT_SHAPE(5, 1)));
    WeftTensor *dense[] = {batch, matrix, matrix};
    WeftTensor *sparse[] = {weft_to_coo(batch, 1), weft_to_coo(matrix, 0), weft_to_row_sparse(matrix)};
    const WeftShape others[] = {WEFT_SHAPE(5), WEFT_SHAPE(5, 5), WEFT_SHAPE(3, 5, 5), WEFT_SHAPE(2, 1, 5, 5)};
    for (int index = 0; index < COUNT_OF(dense); index++) {
        CHECK_CLOSE(weft_to_dense(sparse[index]), dense[index], 0);
        for (int shape = 0; shape < COUNT_OF(others); shape++) {
            WeftTensor *other = random_handle(&dice, WEFT_F64, others[shape]);
            CHECK_CLOSE(weft_matmul(sparse[index], other), weft_matmul(dense[index], other), 1e-14);
            CHECK_CLOSE(weft_matmul(other, sparse[index]), weft_matmul(other, dense[index]), 1e-14);
        }
    }
    CHECK_CLOSE(weft_to_dense(weft_to_coo(batch, 0)), batch, 0);
    WeftTensor *zeros = weft_full(WEFT_F64, WEFT_SHAPE(5, 5), 0);
    CHECK_CLOSE(weft_matmul(weft_to_coo(zeros, 0), matrix), zeros, 0);
}

TEST(sparse, a_coo_gradient_has_the_same_indices) {
    test_scope();
    WeftTensor *indices = weft_tensor(WEFT_I32, WEFT_SHAPE(3, 2), (int32_t[]){1, 2, 0, 0, 1, 2});
    WeftTensor *x =
        weft_coo(indices, weft_tensor(WEFT_F64, WEFT_SHAPE(3), (double[]){1, 2, 3}), WEFT_SHAPE(2, 3));
    CHECK_TEXT(weft_to_dense(x), "f64 [2, 3]\n[[2, 0, 0],\n [0, 0, 4]]");
    WeftTensor *y = random_handle(&(Dice){2}, WEFT_F64, WEFT_SHAPE(3, 4));
    WeftFunction *gradient =
        weft_grad(weft_function(product, NULL), (WeftGradOptions){.all_arguments = true});
    WeftList *sparse = WEFT_CALL(gradient, x, y);
    WeftList *dense = WEFT_CALL(gradient, weft_to_dense(x), y);
    CHECK(weft_format(weft_list_item(sparse, 0)) == WEFT_COO);
    CHECK_CLOSE(weft_sparse_indices(weft_list_item(sparse, 0)), indices, 0);
    CHECK_CLOSE(weft_sparse_values(weft_list_item(sparse, 0)),
                WEFT_INDEX(weft_list_item(dense, 0), WEFT_BY(WEFT_INDEX(indices, WEFT_ALL, WEFT_AT(0))),
                           WEFT_BY(WEFT_INDEX(indices, WEFT_ALL, WEFT_AT(1)))),
                1e-14);
    CHECK_CLOSE(weft_list_item(sparse, 1), weft_list_item(dense, 1), 1e-14);
}

TEST(sparse, an_index_out_of_range_is_refused) {
    test_scope();
    int64_t indices[] = {0, 3};
    WeftTensor *wrapped = weft_wrap(WEFT_I64, WEFT_SHAPE(1, 2), indices, NULL);
    WeftTensor *value = weft_full(WEFT_F32, WEFT_SHAPE(1), 1);
    CHECK_FAILS(!weft_coo(wrapped, value, WEFT_SHAPE(9, 3)), "entry 0 has the index 3");
    CHECK_FAILS(!weft_row_sparse(wrapped, value, WEFT_SHAPE(9)), "do not fit");
    WeftTensor *x = weft_coo(wrapped, value, WEFT_SHAPE(9, 4));
    CHECK_FAILS(!weft_exp(x), "is sparse");
    indices[1] = -1;
    CHECK_FAILS(!weft_to_dense(x), "the index -1 is out of range");
}

static WeftList *two_lookups(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *table = weft_list_item(arguments, 0);
    WeftTensor *ids = weft_list_item(arguments, 1);
    return WEFT_LIST(weft_multiply(weft_take(table, ids, 0),
                                   weft_take(table, weft_negative(WEFT_INDEX(ids, WEFT_AT(0))), 0)));
}

TEST(sparse, lookups_give_a_row_sparse_gradient) {
    test_scope();
    WeftTensor *table = random_handle(&(Dice){3}, WEFT_F64, WEFT_SHAPE(50, 3));
    WeftTensor *ids = weft_tensor(WEFT_I32, WEFT_SHAPE(2, 2), (int32_t[]){4, 9, 4, -1});
    WeftFunction *function = weft_function(two_lookups, NULL);
    WeftTensor *sparse = WEFT_APPLY(weft_grad(function, (WeftGradOptions){.sparse = true}), table, ids);
    CHECK(weft_format(sparse) == WEFT_ROW_SPARSE && weft_size(weft_sparse_indices(sparse)) == 6);
    CHECK_CLOSE(weft_to_dense(sparse), WEFT_APPLY(weft_grad(function, (WeftGradOptions){0}), table, ids),
                1e-15);
}
