#include "core/arena.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CHUNK_BYTES = 4096, /* Chunks double from here, so that a short-lived arena is cheap. */
    LARGEST_CHUNK_BYTES = 1 << 20,
    CACHE_LINE = 64,
};

struct ArenaChunk {
    ArenaChunk *previous;
    size_t used;
    size_t capacity;
    alignas(max_align_t) char bytes[];
};

struct ArenaCleanup {
    ArenaCleanup *previous;
    void (*release)(void *);
    void *resource;
};

static ArenaChunk *chunk_create(size_t capacity) {
    ArenaChunk *chunk = calloc(1, sizeof(ArenaChunk) + capacity);
    if (!chunk) {
        abort();
    }
    chunk->capacity = capacity;
    return chunk;
}

static ArenaChunk *chunk_with_room(Arena *arena, size_t bytes) {
    ArenaChunk *last = arena->chunks;
    if (last && last->capacity - last->used >= bytes) {
        return last;
    }
    size_t usual = last ? 2 * last->capacity : FIRST_CHUNK_BYTES;
    usual = usual < LARGEST_CHUNK_BYTES ? usual : LARGEST_CHUNK_BYTES;
    ArenaChunk *chunk = chunk_create(bytes > usual ? bytes : usual);
    ArenaChunk **link = last && bytes > usual ? &last->previous : &arena->chunks;
    chunk->previous = *link;
    *link = chunk;
    return chunk;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    ArenaChunk *chunk = chunk_with_room(arena, bytes);
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void *arena_allocate_bulk(Arena *arena, int64_t bytes, Error *error) {
    char *memory = bytes >= 0 ? calloc(1, (size_t)bytes + CACHE_LINE) : NULL;
    if (!memory) {
        error_set(error, STATUS_FAILED, "out of memory for %" PRId64 " bytes", bytes);
        return NULL;
    }
    arena_defer(arena, free, memory);
    return memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE) % CACHE_LINE;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *copy = arena_allocate(arena, bytes);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_allocate(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
    ArenaCleanup *cleanup = ARENA_NEW(arena, ArenaCleanup);
    *cleanup = (ArenaCleanup){.previous = arena->cleanups, .release = release, .resource = resource};
    arena->cleanups = cleanup;
}

void arena_release(Arena *arena) {
    for (ArenaCleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->previous) {
        cleanup->release(cleanup->resource);
    }
    ArenaChunk *chunk = arena->chunks;
    *arena = (Arena){0};
    while (chunk) {
        ArenaChunk *previous = chunk->previous;
        free(chunk);
        chunk = previous;
    }
}

Arena *arena_create(void) {
    Arena first = {0};
    Arena *arena = ARENA_NEW(&first, Arena);
    *arena = first;
    return arena;
}

void arena_destroy(Arena *arena) {
    if (arena) {
        arena_release(arena);
    }
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
    if (items && count < *capacity) {
        return items;
    }
    *capacity = count ? 2 * count : 4;
    void *larger = arena_allocate(arena, (size_t)*capacity * item_size);
    return items ? memcpy(larger, items, (size_t)count * item_size) : larger;
}
