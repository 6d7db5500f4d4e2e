/* For tests of the public tensors and functions. */
#ifndef WEFT_TESTS_SUPPORT_LIBRARY_H
#define WEFT_TESTS_SUPPORT_LIBRARY_H

#include "tests/support/test.h"
#include "tests/support/values.h"
#include "weft/weft.h"

/* Begins a scope that ends with the test. */
void test_scope(void);

WeftTensor *random_handle(Dice *dice, WeftDType dtype, WeftShape shape);

/* As tensor_distance has it, and infinite if either is NULL. */
double handle_distance(WeftTensor *got, WeftTensor *expected);

#define CHECK_CLOSE(got, expected, bound)                                                          \
    CHECK_THAT(handle_distance((got), (expected)) <= (bound), "%s is not %s. %s", #got, #expected, \
               weft_error_message())

/* The tensor prints so. */
#define CHECK_TEXT(x, text) check_text((x), (text), __FILE__, __LINE__)
void check_text(WeftTensor *x, const char *text, const char *file, int line);

/* The call failed, with this in its message. */
#define CHECK_FAILS(failed, text) check_fails((failed), (text), __FILE__, __LINE__)
void check_fails(bool failed, const char *text, const char *file, int line);

/* By central differences: the Jacobian of one result by one f64 argument, which is row-major. */
WeftTensor *numerical_jacobian(WeftFunction *function, const WeftList *arguments, int result, int argument);

/* A tanh network with one hidden layer and two outputs, of x [samples, 3] and w [3, 5]. Its second matrix is
 * the parameter "out". */
WeftList *small_network(const WeftList *arguments, void *context);

#endif
