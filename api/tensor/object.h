/* What tensors, lists and functions share: counted references, scopes, and failing with NULL. */
#ifndef WEFT_API_TENSOR_OBJECT_H
#define WEFT_API_TENSOR_OBJECT_H

#include "api/handles.h"

#include <stdatomic.h>

/* The first member of each. */
typedef struct Object {
    atomic_int references;
    struct Object *earlier; /* Among the objects that this thread made. */
    void (*finish)(struct Object *object);
} Object;

/* Belongs to the current scope. Only `zeroed` bytes of it start as zeros. `finish` may be NULL. */
void *object_create(size_t zeroed, size_t bytes, void (*finish)(Object *object));

/* Replaces this thread's failure by one of bad input. The macro evaluates to NULL. */
void record_refusal(const char *format, ...) PRINTF_LIKE(1, 2);
#define REFUSE_CALL(...) (record_refusal(__VA_ARGS__), NULL)

/* Moves the error to this thread's, and returns NULL. */
void *fail_call(const char *operation, Error *error);

struct WeftList {
    Object object;
    int count;
    WeftTensor *items[];
};

#endif
