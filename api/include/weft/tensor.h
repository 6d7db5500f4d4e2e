/* Tensors: making them, and reading them. weft/scope.h says who owns them, and how failures show. */
#ifndef WEFT_TENSOR_H
#define WEFT_TENSOR_H

#include "weft/scope.h"

#include <stdbool.h>

typedef enum {
    WEFT_F32,
    WEFT_F64,
    WEFT_F16,
    WEFT_BF16,
    WEFT_I8,
    WEFT_I16,
    WEFT_I32,
    WEFT_I64,
    WEFT_U8,
    WEFT_U16,
    WEFT_U32,
    WEFT_U64,
    WEFT_BOOL, /* One byte, 0 or 1. */
} WeftDType;

enum { WEFT_MAX_RANK = 8 };

/* Dimensions, or a list of axes. */
typedef struct {
    int rank;
    int64_t dims[WEFT_MAX_RANK];
} WeftShape;

#define WEFT_SHAPE(...) \
    ((WeftShape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define WEFT_SCALAR ((WeftShape){0})

/* Has elements, or stands for a value of a function that is being traced. */
typedef struct WeftTensor WeftTensor;

/* A copy of row-major elements. */
WEFT_API WeftTensor *weft_tensor(WeftDType dtype, WeftShape shape, const void *elements);

/* The caller's aligned memory, which must outlast the tensor and its views. Strides count elements, and NULL
 * is row-major. */
WEFT_API WeftTensor *weft_wrap(WeftDType dtype, WeftShape shape, void *elements, const int64_t *strides);

WEFT_API WeftTensor *weft_full(WeftDType dtype, WeftShape shape, double value);
WEFT_API WeftTensor *weft_arange(WeftDType dtype, int64_t count);

/* Like Python's numbers in NumPy, these take the type of the tensor that they meet, if it is of their kind.
 */
WEFT_API WeftTensor *weft_real(double value);
WEFT_API WeftTensor *weft_integer(int64_t value);

/* Neither copies. The first takes the DLPack tensor over, unless it fails. Call the second's deleter. */
struct DLManagedTensor;
WEFT_API WeftTensor *weft_from_dlpack(struct DLManagedTensor *managed);
WEFT_API struct DLManagedTensor *weft_to_dlpack(WeftTensor *x);

typedef struct {
    enum { WEFT_INIT_FILL, WEFT_INIT_UNIFORM, WEFT_INIT_NORMAL } kind;
    double first;
    double second;
} WeftInitializer;

#define WEFT_FILL(value) ((WeftInitializer){WEFT_INIT_FILL, (value), 0})
#define WEFT_UNIFORM(low, high) ((WeftInitializer){WEFT_INIT_UNIFORM, (low), (high)})
#define WEFT_NORMAL(mean, deviation) ((WeftInitializer){WEFT_INIT_NORMAL, (mean), (deviation)})

/* A named tensor that has no memory until its elements are asked for, so that each rank of a job makes only
 * its own block. Random elements depend on the name, the place and the job's seed, which is 0 outside a job.
 * Within one function, parameters of one name are one parameter. */
WEFT_API WeftTensor *weft_parameter(const char *name, WeftDType dtype, WeftShape shape, WeftInitializer init);

/* A parameter that shares the elements of x. */
WEFT_API WeftTensor *weft_parameter_of(const char *name, WeftTensor *x);

/* A copy of block `index`, counted row-major, when each dimension is cut into so many `blocks`. Of a
 * parameter without memory, only that block is made. */
WEFT_API WeftTensor *weft_block(WeftTensor *x, WeftShape blocks, int64_t index);

/* For NULL they give f32, a scalar and 0. */
WEFT_API WeftDType weft_dtype(const WeftTensor *x);
WEFT_API WeftShape weft_shape(const WeftTensor *x);
WEFT_API int64_t weft_size(const WeftTensor *x);

/* The first element. `strides`, unless NULL, gets a number of elements for each dimension. */
WEFT_API void *weft_data(WeftTensor *x, int64_t *strides);

/* Copies the elements out, row-major, as `dtype`. */
WEFT_API WeftStatus weft_read(WeftTensor *x, WeftDType dtype, void *elements);

/* The only element, or NaN on failure. */
WEFT_API double weft_item(WeftTensor *x);

/* Such as "f32 [2, 2]\n[[1, 2],\n [3, 4]]", with the middle of a large tensor left out. The scope owns it. */
WEFT_API const char *weft_text(WeftTensor *x);

/* Any number of tensors, none of them NULL. It keeps them. */
typedef struct WeftList WeftList;

WEFT_API WeftList *weft_list(int count, WeftTensor *const *items);
WEFT_API int weft_list_count(const WeftList *list);
WEFT_API WeftTensor *weft_list_item(const WeftList *list, int index); /* Lasts as long as the list. */

#define WEFT_ARRAY(Type, ...) (int)(sizeof((Type[]){__VA_ARGS__}) / sizeof(Type)), ((Type[]){__VA_ARGS__})
#define WEFT_LIST(...) weft_list(WEFT_ARRAY(WeftTensor *, __VA_ARGS__))

#endif
