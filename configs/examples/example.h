/* What the examples share: stopping at the first failure, and speaking on rank 0 only. */
#ifndef WEFT_EXAMPLE_H
#define WEFT_EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

static inline void check(WeftStatus status) {
    if (status != WEFT_OK) {
        fprintf(stderr, "%s\n", weft_error_message());
        exit(status);
    }
}

static inline void expect(bool holds, const char *claim) {
    if (!holds) {
        fprintf(stderr, "It is not so that %s. %s\n", claim, weft_error_message());
        exit(EXIT_FAILURE);
    }
}

static inline void show(const WeftWorld *world, const char *name, WeftTensor *x) {
    expect(x != NULL, "the tensor is there");
    if (weft_world_rank(world) == 0) {
        printf("%s: %s\n", name, weft_text(x));
    }
}

static inline double largest_difference(WeftTensor *x, WeftTensor *y) {
    return weft_item(weft_max(weft_abs(weft_subtract(x, y)), WEFT_ALL_AXES, false));
}

/* The same numbers on every rank. */
static inline WeftTensor *uniform(const char *name, WeftShape shape) {
    return weft_cast(weft_parameter(name, WEFT_F32, shape, WEFT_UNIFORM(-1, 1)), WEFT_F32);
}

/* x w' + b, with the parameters "weight" and "bias". The context is the number of outputs. */
static inline WeftList *dense(const WeftList *arguments, void *context) {
    WeftTensor *x = weft_list_item(arguments, 0);
    int64_t outputs = *(const int64_t *)context;
    int64_t inputs = weft_shape(x).dims[1];
    WeftTensor *weight = weft_parameter("weight", WEFT_F32, WEFT_SHAPE(outputs, inputs), WEFT_NORMAL(0, 0.5));
    WeftTensor *bias = weft_parameter("bias", WEFT_F32, WEFT_SHAPE(outputs), WEFT_FILL(0));
    return WEFT_LIST(weft_add(weft_einsum("si,oi->so", x, weight), bias));
}

/* One hidden layer of tanh, and one output. */
static inline WeftList *network(const WeftList *arguments, void *context) {
    (void)context;
    WeftFunction *hidden = weft_module("hidden", weft_function(dense, &(int64_t){32}));
    WeftFunction *last = weft_module("last", weft_function(dense, &(int64_t){1}));
    return WEFT_CALL(last, weft_tanh(weft_apply(hidden, arguments)));
}

#endif
