/* Matching the names of tensors, nodes and modules against a user's patterns. */
#ifndef WEFT_CORE_GLOB_H
#define WEFT_CORE_GLOB_H

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* As in a shell, but * crosses dots and slashes, and a name always matches itself, brackets and all. */
static inline bool glob_matches(const char *pattern, const char *name) {
    return !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
}

#endif
