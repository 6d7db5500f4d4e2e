#include "api/tensor/object.h"

#include <stdlib.h>
#include <string.h>

/* The objects of all open scopes, latest first. A scope is the count at which it began. */
static _Thread_local struct {
    Object *latest;
    int64_t count;
} owned;

typedef struct {
    Object object;
    void *kept;
} Holder;

void *object_create(size_t zeroed, size_t bytes, void (*finish)(Object *object)) {
    Object *object = malloc(bytes);
    if (!object) {
        error_set(call_begin(), STATUS_FAILED, "out of memory for %zu bytes", bytes);
        return NULL;
    }
    memset(object, 0, zeroed);
    atomic_init(&object->references, 1);
    object->earlier = owned.latest;
    object->finish = finish;
    owned.latest = object;
    owned.count++;
    return object;
}

static void finish_holder(Object *object) {
    weft_release(((Holder *)object)->kept);
}

/* Has the current scope keep an object that it did not make. Returns the object. */
static void *object_adopt(void *object) {
    Holder *holder = object ? object_create(sizeof *holder, sizeof *holder, finish_holder) : NULL;
    if (holder) {
        holder->kept = weft_keep(object);
    }
    return holder ? object : NULL;
}

void *weft_keep(void *object) {
    if (object) {
        atomic_fetch_add_explicit(&((Object *)object)->references, 1, memory_order_relaxed);
    }
    return object;
}

void weft_release(void *object) {
    Object *header = object;
    if (header && atomic_fetch_sub_explicit(&header->references, 1, memory_order_acq_rel) == 1) {
        if (header->finish) {
            header->finish(header);
        }
        free(header);
    }
}

WeftScope weft_scope_begin(void) {
    return owned.count;
}

/* Tells whether `spared` was among the scope's objects. If so, it is out of the list and still has its
 * reference.
 */
static bool end_scope(WeftScope scope, const Object *spared) {
    bool found = false;
    while (owned.count > scope && owned.latest) {
        Object *object = owned.latest;
        owned.latest = object->earlier;
        owned.count--;
        found |= object == spared;
        if (object != spared) {
            weft_release(object);
        }
    }
    return found;
}

void weft_scope_end(WeftScope scope) {
    end_scope(scope, NULL);
}

void *weft_scope_return(WeftScope scope, void *object) {
    Object *header = weft_keep(object);
    void *result = object;
    if (end_scope(scope, header) && header) {
        header->earlier = owned.latest;
        owned.latest = header;
        owned.count++;
    } else {
        result = object_adopt(object);
    }
    weft_release(object);
    return result; // NOLINT(clang-analyzer-unix.Malloc): the scope has a reference of its own.
}

WeftStatus weft_error_status(void) {
    return call_status();
}

void record_refusal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(call_begin(), STATUS_BAD_INPUT, format, arguments);
    va_end(arguments);
}

void *fail_call(const char *operation, Error *error) {
    error_set(call_begin(), error->status, "%s: %s", operation, error->message);
    error_clear(error);
    return NULL;
}

static void finish_list(Object *object) {
    WeftList *list = (WeftList *)object;
    for (int index = 0; index < list->count; index++) {
        weft_release(list->items[index]);
    }
}

WeftList *weft_list(int count, WeftTensor *const *items) {
    if (count < 0 || (count > 0 && !items)) {
        return REFUSE_CALL("list: there are no %d items", count);
    }
    for (int index = 0; index < count; index++) {
        if (!items[index]) {
            return NULL;
        }
    }
    WeftList *list = object_create(sizeof *list, sizeof *list + (size_t)count * sizeof *items, finish_list);
    for (int index = 0; list && index < count; index++) {
        list->items[list->count++] = weft_keep(items[index]);
    }
    return list;
}

int weft_list_count(const WeftList *list) {
    return list ? list->count : 0;
}

WeftTensor *weft_list_item(const WeftList *list, int index) {
    if (list && (index < 0 || index >= list->count)) {
        return REFUSE_CALL("a list of %d tensors has no item %d", list->count, index);
    }
    return list ? list->items[index] : NULL;
}
