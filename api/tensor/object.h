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

/* Has the current scope keep an object that it did not make. Returns the object. */
void *object_adopt(void *object);

/* Each records a failure as this thread's, and returns NULL. The second also clears its error. */
void *refuse_call(const char *format, ...) PRINTF_LIKE(1, 2);
void *fail_call(const char *operation, Error *error);

/* The status for a call that was given NULL or met it on the way. */
WeftStatus failed_status(void);

struct WeftList {
    Object object;
    int count;
    WeftTensor *items[];
};

#endif
