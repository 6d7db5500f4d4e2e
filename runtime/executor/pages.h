/* Large memory straight from the system. */
#ifndef WEFT_RUNTIME_PAGES_H
#define WEFT_RUNTIME_PAGES_H

#include "core/arena.h"

/* Zeroed and untouched, on huge pages where the system allows, and unmapped with the arena. NULL and an error
 * if there is none. */
char *pages_allocate(Arena *arena, int64_t bytes, Error *error);

/* Gives the system back what released arenas have left with the allocator. */
void pages_return_unused(void);

#endif
