#include "runtime/executor/pages.h"

#include "core/pages.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/mman.h>

typedef struct {
    void *start;
    size_t bytes;
} Pages;

static void unmap(void *resource) {
    const Pages *pages = resource;
    munmap(pages->start, pages->bytes);
}

char *pages_allocate(Arena *arena, int64_t bytes, Error *error) {
    if (bytes < HUGE_PAGE_BYTES / 2) {
        return arena_allocate_bulk(arena, bytes, error);
    }
    int64_t whole_pages = pages_huge_bytes(bytes);
    Pages pages = {.bytes = (size_t)(pages_resident_bytes(bytes) + HUGE_PAGE_BYTES)};
    pages.start = mmap(NULL, pages.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages.start == MAP_FAILED) {
        error_set(error, STATUS_FAILED, "out of memory for %" PRId64 " bytes", bytes);
        return NULL;
    }
    arena_defer(arena, unmap, arena_copy(arena, &pages, sizeof pages));
    char *aligned =
        (char *)pages.start + (HUGE_PAGE_BYTES - (uintptr_t)pages.start % HUGE_PAGE_BYTES) % HUGE_PAGE_BYTES;
    madvise(aligned, (size_t)whole_pages, MADV_HUGEPAGE); /* Only advice, which the system may refuse. */
    return aligned;
}

void pages_return_unused(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
