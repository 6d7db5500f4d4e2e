/* The public transforms, against finite differences and loops. */
#include "tests/support/library.h"

static WeftList *network_arguments(Dice *dice) {
    return WEFT_LIST(random_handle(dice, WEFT_F64, WEFT_SHAPE(4, 3)),
                     random_handle(dice, WEFT_F64, WEFT_SHAPE(3, 5)));
}

static WeftTensor *item(WeftFunction *function, const WeftList *arguments, int index) {
    return weft_list_item(weft_call(function, arguments), index);
}

static WeftTensor *sum_two(WeftTensor *x) {
    return weft_sum(x, WEFT_AXES(0, 1), false);
}

TEST(transforms, gradients_of_gradients) {
    test_scope();
    WeftList *arguments = network_arguments(&(Dice){1});
    WeftFunction *function = weft_function(small_network, NULL);
    for (int order = 1; order <= 3; order++) {
        WeftFunction *gradient = weft_grad(
            function, (WeftGradOptions){.all_arguments = true, .auxiliary_count = order > 1 ? order - 1 : 0});
        for (int argument = 0; argument < 2; argument++) {
            CHECK_CLOSE(item(gradient, arguments, argument),
                        sum_two(numerical_jacobian(function, arguments, 0, argument)), 1e-7);
        }
        function = gradient;
    }
}

static WeftList *with_parameter(const WeftList *arguments, void *context) {
    WeftTensor *w = weft_parameter_of("w", context);
    WeftTensor *y = weft_multiply(weft_multiply(weft_list_item(arguments, 0), w), weft_stop_gradient(w));
    return WEFT_LIST(y, weft_argmax(y, 0));
}

TEST(transforms, parameters_cotangents_and_auxiliary_results) {
    test_scope();
    WeftTensor *w = weft_tensor(WEFT_F32, WEFT_SHAPE(2), (float[]){2, 3});
    WeftTensor *x = weft_tensor(WEFT_F32, WEFT_SHAPE(2), (float[]){5, 7});
    WeftFunction *function = weft_module("layer", weft_function(with_parameter, w));
    WeftGradOptions options = {WEFT_ARGUMENTS(0), WEFT_PARAMETERS("*.w"), .auxiliary_count = 1,
                               .cotangent_count = 1};
    WeftList *results = WEFT_CALL(weft_value_and_grad(function, options), x, weft_negative(w));
    CHECK_TEXT(weft_list_item(results, 0), "f32 [2]\n[20, 63]");
    CHECK_TEXT(weft_list_item(results, 1), "i64 []\n1");
    CHECK_TEXT(weft_list_item(results, 2), "f32 [2]\n[-8, -27]");
    CHECK_TEXT(weft_list_item(results, 3), "f32 [2]\n[-20, -63]");
    CHECK_FAILS(
        !WEFT_CALL(weft_grad(function, (WeftGradOptions){WEFT_PARAMETERS("w"), .auxiliary_count = 1}), x),
        "'w' matches no");
    CHECK_FAILS(!WEFT_CALL(weft_grad(function, (WeftGradOptions){0}), x), "result 1 is i64");
    CHECK_FAILS(!WEFT_CALL(weft_grad(function, options), x, weft_real(1)), "a cotangent is f32 []");
}

static WeftList *product_of_all(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *product = weft_real(1);
    for (int index = 0; index < weft_list_count(arguments); index++) {
        product = weft_multiply(product, weft_list_item(arguments, index));
    }
    return WEFT_LIST(product);
}

TEST(transforms, any_number_of_arguments_and_integers) {
    enum { COUNT = 20 };
    test_scope();
    WeftTensor *items[COUNT];
    for (int index = 0; index < COUNT; index++) {
        items[index] = index == 3 ? weft_full(WEFT_I8, WEFT_SCALAR, 3) : index ? items[0] : weft_real(2);
    }
    WeftFunction *function = weft_function(product_of_all, NULL);
    WeftList *arguments = weft_list(COUNT, items);
    CHECK_FAILS(!weft_call(weft_grad(function, (WeftGradOptions){.all_arguments = true}), arguments),
                "argument 3 is i8");
    WeftList *gradients = weft_call(
        weft_grad(function, (WeftGradOptions){.all_arguments = true, .allow_integers = true}), arguments);
    for (int index = 0; index < COUNT; index++) {
        CHECK(weft_item(weft_list_item(gradients, index)) == (index == 3 ? 0 : 3 << (COUNT - 2)));
    }
    CHECK(weft_item(item(weft_grad(function, (WeftGradOptions){WEFT_ARGUMENTS(5, 5)}), arguments, 0)) ==
          3 << (COUNT - 2));
}

/* Of x [2, 4, 5, 5] and w [4, 4 / groups, 3, 3], through most kinds of operation. The last result mixes
 * samples. */
static WeftList *many_layers(const WeftList *arguments, void *context) {
    WeftTensor *x = weft_list_item(arguments, 0);
    WeftTensor *w = weft_list_item(arguments, 1);
    WeftTensor *maps =
        weft_convolution(x, w, (WeftWindow){.padding = {1, 1}, .groups = *(const int *)context});
    WeftTensor *tokens =
        weft_reshape(weft_max_pool(weft_sin(maps), WEFT_SHAPE(2, 2), (WeftWindow){0}), WEFT_SHAPE(2, 4, 4));
    tokens = weft_attention(weft_normalize(tokens, WEFT_AXES(-1), 1e-5), tokens, weft_cumsum(tokens, 1),
                            weft_real(0));
    tokens = WEFT_ASSIGNED(tokens, WEFT_INDEX(x, WEFT_ALL, WEFT_ALL, WEFT_AT(0), WEFT_AT(1)), WEFT_ALL,
                           WEFT_AT(2));
    WeftTensor *labels = weft_mod(weft_arange(WEFT_I64, 8), weft_integer(3));
    WeftTensor *losses = weft_cross_entropy(weft_reshape(tokens, WEFT_SHAPE(8, 4)), labels, 1);
    return WEFT_LIST(weft_reshape(losses, WEFT_SHAPE(2, 4)),
                     weft_softmax(WEFT_INDEX(losses, WEFT_BY(labels)), 0));
}

TEST(transforms, jacobians_in_any_chunks) {
    test_scope();
    Dice dice = {2};
    WeftFunction *function = weft_function(many_layers, &(int){2});
    WeftList *arguments = WEFT_LIST(random_handle(&dice, WEFT_F64, WEFT_SHAPE(2, 4, 5, 5)),
                                    random_handle(&dice, WEFT_F64, WEFT_SHAPE(4, 2, 3, 3)));
    for (int index = 0; index < 4; index++) {
        WeftTensor *expected = numerical_jacobian(function, arguments, index / 2, index % 2);
        for (int chunk = 0; chunk < 6; chunk += 3 - chunk / 3) {
            CHECK_CLOSE(
                item(weft_jacobian(function, (WeftGradOptions){.all_arguments = true, .chunk = chunk}),
                     arguments, index),
                expected, 1e-6);
        }
    }
}

static WeftList *scaled_sums(const WeftList *arguments, void *context) {
    (void)context;
    return WEFT_LIST(
        weft_cumsum(weft_multiply(weft_list_item(arguments, 0), weft_list_item(arguments, 1)), -1));
}

/* The whole basis would take 320 GB for the first, whose samples are apart, and 35 MB for the second. */
TEST(transforms, long_jacobians_need_no_whole_basis) {
    test_scope();
    WeftFunction *jacobian = weft_jacobian(weft_function(scaled_sums, NULL), (WeftGradOptions){0});
    WeftTensor *apart = weft_view(weft_arange(WEFT_F64, 200000), WEFT_SHAPE(-1, 1));
    WeftTensor *mixed = weft_arange(WEFT_F64, 2100);
    CHECK_CLOSE(WEFT_APPLY(jacobian, weft_real(2), apart), apart, 0);
    CHECK_CLOSE(WEFT_APPLY(jacobian, weft_real(2), mixed), weft_cumsum(mixed, 0), 0);
}

TEST(transforms, a_hessian) {
    test_scope();
    WeftList *arguments = network_arguments(&(Dice){3});
    WeftGradOptions by_weight = {WEFT_ARGUMENTS(1)};
    WeftFunction *first = weft_jacobian(weft_function(small_network, NULL), by_weight);
    CHECK_CLOSE(weft_apply(weft_jacobian(first, by_weight), arguments),
                numerical_jacobian(first, arguments, 0, 1), 1e-7);
    CHECK_CLOSE(weft_apply(weft_grad(first, by_weight), arguments),
                sum_two(sum_two(numerical_jacobian(first, arguments, 0, 1))), 1e-7);
}

static void check_against_a_loop(WeftFunction *function, WeftTensor *const *batches, const int *axes) {
    WeftList *given = WEFT_LIST(axes[0] ? WEFT_INDEX(batches[0], WEFT_AT(0)) : batches[0],
                                axes[1] ? WEFT_INDEX(batches[1], WEFT_AT(0)) : batches[1]);
    WeftList *mapped = weft_call(
        weft_vmap(function, (WeftVmapOptions){.in_count = 2, .in_axes = axes, WEFT_OUT_AXES(-1)}), given);
    CHECK_THAT(mapped != NULL, "%s", weft_error_message());
    for (int index = 0; index < 3; index++) {
        WeftList *alone = WEFT_CALL(function, WEFT_INDEX(batches[0], WEFT_AT(axes[0] ? 0 : index)),
                                    WEFT_INDEX(batches[1], WEFT_AT(axes[1] ? 0 : index)));
        for (int result = 0; result < weft_list_count(mapped); result++) {
            CHECK_CLOSE(WEFT_INDEX(weft_list_item(mapped, result), WEFT_ELLIPSIS, WEFT_AT(index)),
                        weft_list_item(alone, result), 1e-10);
        }
    }
}

TEST(transforms, vmap_of_values_and_gradients_equals_a_loop) {
    static const int AXES[][2] = {{0, 0}, {0, WEFT_SHARED}, {WEFT_SHARED, 0}};
    test_scope();
    Dice dice = {4};
    for (int groups = 1; groups <= 2; groups++) {
        WeftTensor *batches[] = {random_handle(&dice, WEFT_F64, WEFT_SHAPE(3, 2, 4, 5, 5)),
                                 random_handle(&dice, WEFT_F64, WEFT_SHAPE(3, 4, 4 / groups, 3, 3))};
        WeftFunction *function = weft_value_and_grad(weft_function(many_layers, &groups),
                                                     (WeftGradOptions){.all_arguments = true});
        for (int index = 0; index < COUNT_OF(AXES); index++) {
            check_against_a_loop(function, batches, AXES[index]);
        }
    }
}

TEST(transforms, vmap_nests_and_refuses) {
    test_scope();
    Dice dice = {5};
    WeftTensor *x = random_handle(&dice, WEFT_F64, WEFT_SHAPE(3, 2));
    WeftTensor *y = random_handle(&dice, WEFT_F64, WEFT_SHAPE(3, 4));
    WeftFunction *product = weft_function(product_of_all, NULL);
    WeftFunction *inner = weft_vmap(product, (WeftVmapOptions){WEFT_IN_AXES(WEFT_SHARED, 1)});
    WeftFunction *outer = weft_vmap(inner, (WeftVmapOptions){WEFT_IN_AXES(1, WEFT_SHARED)});
    CHECK_CLOSE(WEFT_APPLY(outer, x, y), weft_einsum("ki,kj->ijk", x, y), 1e-15);
    CHECK_CLOSE(WEFT_APPLY(weft_grad(outer, (WeftGradOptions){0}), x, y),
                weft_expand(weft_sum(y, WEFT_AXES(1), true), WEFT_SHAPE(3, 2)), 1e-15);
    CHECK_FAILS(!WEFT_CALL(weft_vmap(product, (WeftVmapOptions){WEFT_IN_AXES(1)}), x, y),
                "2 items, and another 4");
    CHECK_FAILS(!WEFT_CALL(weft_vmap(product, (WeftVmapOptions){WEFT_OUT_AXES(WEFT_SHARED)}), x),
                "needs an axis");
    CHECK_FAILS(!WEFT_CALL(weft_vmap(product, (WeftVmapOptions){0}), x, y), "do not broadcast");
}

static WeftList *leak(const WeftList *arguments, void *context) {
    *(WeftTensor **)context = weft_keep(weft_list_item(arguments, 0));
    return WEFT_LIST(weft_list_item(arguments, 0));
}

TEST(transforms, a_traced_tensor_is_useless_after_its_call) {
    test_scope();
    WeftTensor *leaked = NULL;
    CHECK_TEXT(WEFT_APPLY(weft_grad(weft_function(leak, &leaked), (WeftGradOptions){0}), weft_real(3)),
               "f64 []\n1");
    CHECK_FAILS(!weft_exp(leaked), "traced in another call");
    CHECK_FAILS(!weft_data(leaked, NULL), "has no elements");
    weft_release(leaked);
}

static WeftList *reuse_a_buffer(const WeftList *arguments, void *context) {
    WeftTensor *x = weft_list_item(arguments, 0);
    WeftTensor *buffer = weft_full(WEFT_F32, WEFT_SHAPE(2), 1);
    WeftTensor *first = weft_multiply(x, WEFT_INDEX(buffer, WEFT_SLICE(WEFT_NONE, WEFT_NONE, -1)));
    (void)context;
    return WEFT_ASSIGN(buffer, weft_integer(10), WEFT_AT(0))
               ? NULL
               : WEFT_LIST(weft_add(first, weft_multiply(x, buffer)));
}

TEST(transforms, an_assignment_does_not_reach_back_to_earlier_uses) {
    test_scope();
    WeftFunction *slope = weft_grad(weft_function(reuse_a_buffer, NULL), (WeftGradOptions){0});
    CHECK_TEXT(WEFT_APPLY(slope, weft_arange(WEFT_F32, 2)), "f32 [2]\n[11, 2]");
}
