#include "runtime/checkpoint/draft.h"

#include <unistd.h>

static void remove_draft(void *resource) {
    const Draft *draft = resource;
    if (draft->owned) {
        unlink(draft->draft_path);
    }
}

Draft *draft_open(Arena *arena, Transport *transport, const char *path, FileOutline outline, Error *error) {
    Draft *draft = ARENA_NEW(arena, Draft);
    *draft = (Draft){.transport = transport, .path = path, .draft_path = file_draft_path(arena, path)};
    arena_defer(arena, remove_draft, draft);
    if (!error_is_set(error) && transport_rank(transport) == 0) {
        draft->owned = true;
        file_create_outline(draft->draft_path, outline, error);
    }
    if (!transport_agree(transport, error)) {
        return NULL;
    }
    draft->file = file_open(arena, draft->draft_path, FILE_UPDATE, error);
    return transport_agree(transport, error) ? draft : NULL;
}

bool draft_commit(Draft *draft, Error *error) {
    if (!error_is_set(error)) {
        file_sync(draft->file, error);
    }
    if (!transport_agree(draft->transport, error)) {
        return false;
    }
    if (draft->owned && file_commit(draft->draft_path, draft->path, error)) {
        draft->owned = false;
    }
    return transport_agree(draft->transport, error);
}
