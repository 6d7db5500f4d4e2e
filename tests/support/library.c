#include "tests/support/library.h"

#include "api/tensor/handle.h"

#include <math.h>
#include <string.h>

static void end_scope(void *scope) {
    weft_scope_end(*(WeftScope *)scope);
}

void test_scope(void) {
    arena_defer(test_arena, end_scope,
                arena_copy(test_arena, &(WeftScope){weft_scope_begin()}, sizeof(WeftScope)));
}

WeftTensor *random_handle(Dice *dice, WeftDType dtype, WeftShape shape) {
    Shape own;
    shape_from_public("test", &shape, false, &own);
    return weft_tensor(dtype, shape, random_tensor(dice, (DType)dtype, own).data);
}

double handle_distance(WeftTensor *got, WeftTensor *expected) {
    return handle_elements("test", got) && handle_elements("test", expected)
               ? tensor_distance(&got->tensor, &expected->tensor, 1)
               : INFINITY;
}

void check_text(WeftTensor *x, const char *text, const char *file, int line) {
    test_check(!strcmp(weft_text(x), text), file, line, "it is %s %s", weft_text(x),
               x ? "" : weft_error_message());
}

void check_fails(bool failed, const char *text, const char *file, int line) {
    test_check(failed && weft_error_status() == WEFT_BAD_INPUT && strstr(weft_error_message(), text), file,
               line, "%s, with the message '%s'", failed ? "it failed" : "it succeeded",
               weft_error_message());
}

WeftTensor *numerical_jacobian(WeftFunction *function, const WeftList *arguments, int result, int argument) {
    const double step = 1e-5;
    WeftTensor *x = weft_list_item(arguments, argument);
    double *elements = weft_data(x, NULL);
    WeftTensor *y = weft_list_item(weft_call(function, arguments), result);
    WeftTensor *columns = weft_full(WEFT_F64, WEFT_SHAPE(weft_size(y), weft_size(x)), 0);
    for (int64_t index = 0; index < weft_size(x); index++) {
        WeftScope scope = weft_scope_begin();
        const double middle = elements[index];
        WeftTensor *sides[2];
        for (int side = 0; side < 2; side++) {
            elements[index] = middle + (side ? step : -step);
            sides[side] = weft_cast(weft_list_item(weft_call(function, arguments), result), WEFT_F64);
        }
        elements[index] = middle;
        WeftTensor *slope = weft_divide(weft_subtract(sides[1], sides[0]), weft_real(2 * step));
        WEFT_ASSIGN(columns, weft_reshape(slope, WEFT_SHAPE(-1)), WEFT_ALL, WEFT_AT(index));
        weft_scope_end(scope);
    }
    WeftShape shape = weft_shape(y);
    for (int axis = 0; axis < weft_shape(x).rank; axis++) {
        shape.dims[shape.rank++] = weft_shape(x).dims[axis];
    }
    return y ? weft_reshape(columns, shape) : NULL;
}

WeftList *small_network(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *hidden = weft_tanh(weft_matmul(weft_list_item(arguments, 0), weft_list_item(arguments, 1)));
    return WEFT_LIST(
        weft_matmul(hidden, weft_parameter("out", WEFT_F64, WEFT_SHAPE(5, 2), WEFT_NORMAL(0, 1))));
}
