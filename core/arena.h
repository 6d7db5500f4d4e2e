/* Memory that is released all at once, and growing lists and text that live in it. */
#ifndef WEFT_CORE_ARENA_H
#define WEFT_CORE_ARENA_H

#include "core/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct ArenaChunk ArenaChunk;
typedef struct ArenaCleanup ArenaCleanup;

/* Starts zeroed. */
typedef struct {
    ArenaChunk *chunks;
    ArenaCleanup *cleanups;
} Arena;

/* Zeroed memory for bookkeeping, never NULL: the process aborts if even this runs out. */
void *arena_allocate(Arena *arena, size_t bytes) __attribute__((returns_nonnull));

/* Zeroed, cache-line aligned memory whose size comes from the user. NULL and an error if there is none. */
void *arena_allocate_bulk(Arena *arena, int64_t bytes, Error *error);

void *arena_copy(Arena *arena, const void *source, size_t bytes) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));

/* Has arena_release call `release(resource)`, latest first, while the arena's memory is still there. */
void arena_defer(Arena *arena, void (*release)(void *), void *resource);

/* Leaves the arena empty and usable. */
void arena_release(Arena *arena);

/* An arena that lies in its own memory, and so has one address for life. Destroying NULL is fine. */
Arena *arena_create(void) __attribute__((returns_nonnull));
void arena_destroy(Arena *arena);

#define ARENA_NEW(arena, Type) ((Type *)arena_allocate((arena), sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) ((Type *)arena_allocate((arena), sizeof(Type) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A list starts zeroed. Pushing may move its items. */
#define LIST(Type)                                                                                 \
    struct {                                                                                       \
        Type *items; /* NOLINT(bugprone-macro-parentheses): a type cannot stand in parentheses. */ \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

/* The item must not read the list's count. */
#define LIST_PUSH(arena, list, ...)                                                                   \
    ((list)->items =                                                                                  \
         arena_grow((arena), (list)->items, (list)->count, &(list)->capacity, sizeof *(list)->items), \
     (list)->items[(list)->count++] = (__VA_ARGS__))

/* Returns `items`, or a larger copy, with room for one more than `count`. */
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size)
    __attribute__((returns_nonnull));

#endif
