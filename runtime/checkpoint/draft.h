/* A file that all ranks write at once, and that appears whole and on the disk, or not at all. */
#ifndef WEFT_RUNTIME_CHECKPOINT_DRAFT_H
#define WEFT_RUNTIME_CHECKPOINT_DRAFT_H

#include "formats/file.h"
#include "runtime/transport.h"

typedef struct {
    const File *file; /* For each rank to write its parts. */
    Transport *transport;
    const char *path;
    const char *draft_path;
    bool owned;
} Draft;

/* Both are collective, and fail on every rank if `error` is set on any. Unless the draft is committed, it
 * goes when the arena does. */
Draft *draft_open(Arena *arena, Transport *transport, const char *path, FileOutline outline, Error *error);
bool draft_commit(Draft *draft, Error *error);

#endif
