/* Functions of tensors, and the transforms that make new ones of them. Transforms compose in any order.
 *
 * A transform traces its function at every call, and runs the graph in this process. To trace once and run on
 * many ranks, make the function a job's model: see weft/program.h. */
#ifndef WEFT_FUNCTION_H
#define WEFT_FUNCTION_H

#include "weft/tensor.h"

typedef struct WeftFunction WeftFunction;

/* Runs in a scope of its own. Its tensors may be traced, and then have a type and a shape but no elements. */
typedef WeftList *WeftBody(const WeftList *arguments, void *context);

/* The context must outlast the function. */
WEFT_API WeftFunction *weft_function(WeftBody *body, void *context);

WEFT_API WeftList *weft_call(WeftFunction *function, const WeftList *arguments);

/* The first result of a call. */
WEFT_API WeftTensor *weft_apply(WeftFunction *function, const WeftList *arguments);

#define WEFT_CALL(function, ...) weft_call((function), WEFT_LIST(__VA_ARGS__))
#define WEFT_APPLY(function, ...) weft_apply((function), WEFT_LIST(__VA_ARGS__))

/* The function as a module: "NAME." goes before the names of the parameters and nodes that its body makes. */
WEFT_API WeftFunction *weft_module(const char *name, WeftFunction *function);

/* Both return x, and matter only in a model. The first names x and the operation that made it. The second
 * gives that operation the number of blocks for each dimension of each operand, as a job's `shard` does. */
WEFT_API WeftTensor *weft_name(WeftTensor *x, const char *name);
WEFT_API WeftTensor *weft_shard(WeftTensor *x, int count, const WeftShape *blocks);
#define WEFT_SHARD(x, ...) weft_shard((x), WEFT_ARRAY(WeftShape, __VA_ARGS__))

/* What to differentiate by, and how. All zeros means the first argument. */
typedef struct {
    bool all_arguments;
    int argument_count; /* These two choose arguments by position. */
    const int *arguments;
    int parameter_count; /* Names or globs. Each stands for its matches, in the order of their first use. */
    const char *const *parameters;
    int auxiliary_count; /* So many last results are handed on, and not differentiated. */
    int cotangent_count; /* 0 for ones. Otherwise so many last arguments are the other results' cotangents. */
    bool allow_integers; /* An argument that is not floating gets zeros, instead of an error. */
    bool sparse;         /* A table that is only looked up gets a row-sparse gradient. */
    int64_t chunk; /* The most rows of a Jacobian in one backward pass, or 0 for the library's choice. */
} WeftGradOptions;

#define WEFT_ARGUMENTS(...) \
    .argument_count = (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), .arguments = ((int[]){__VA_ARGS__})
#define WEFT_PARAMETERS(...)                                                          \
    .parameter_count = (int)(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)), \
    .parameters = ((const char *[]){__VA_ARGS__})

/* Gives the gradients of the sum of result * cotangent, the arguments' before the parameters', and then the
 * auxiliary results. A sparse argument's gradient has its indices. */
WEFT_API WeftFunction *weft_grad(WeftFunction *function, WeftGradOptions options);

/* Gives all the function's results, and then the gradients. */
WEFT_API WeftFunction *weft_value_and_grad(WeftFunction *function, WeftGradOptions options);

/* Gives, for each result in turn, a Jacobian of its shape followed by that of each chosen argument or
 * parameter, and then the auxiliary results. */
WEFT_API WeftFunction *weft_jacobian(WeftFunction *function, WeftGradOptions options);

enum { WEFT_SHARED = -128 }; /* In place of an axis: the tensor is the same for all items. */

/* The axis that holds the items, for each argument and each result. No axes mean 0, and one is for all. */
typedef struct {
    int in_count;
    const int *in_axes;
    int out_count;
    const int *out_axes;
} WeftVmapOptions;

#define WEFT_IN_AXES(...) \
    .in_count = (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), .in_axes = ((int[]){__VA_ARGS__})
#define WEFT_OUT_AXES(...) \
    .out_count = (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), .out_axes = ((int[]){__VA_ARGS__})

/* The function for many items at once. */
WEFT_API WeftFunction *weft_vmap(WeftFunction *function, WeftVmapOptions options);

#endif
