#include "runtime/checkpoint/checkpoint.h"

#include "runtime/checkpoint/blocks.h"
#include "runtime/checkpoint/draft.h"

#include <inttypes.h>

bool checkpoint_save(const TrainingState *state, const char *path, Error *error) {
    Arena scratch = {0};
    Manifest manifest = {.position = state->position};
    for (int index = 0; index < state->count; index++) {
        LIST_PUSH(&scratch, &manifest.tensors, stored_tensor_of(&scratch, state->blocks[index]));
    }
    FileOutline outline = {0};
    outline.header = manifest_encode(&scratch, &manifest, &outline.header_size, error);
    outline.size = manifest.size;
    Draft *draft = draft_open(&scratch, state->transport, path, outline, error);
    if (draft) {
        blocks_write(draft->file, &manifest, state->blocks, transport_rank(state->transport), error);
    }
    bool saved = draft && draft_commit(draft, error);
    arena_release(&scratch);
    return saved;
}

static bool check_position(const Position *stored, const Position *wanted, const char *path, Error *error) {
    if (stored->batch != wanted->batch || stored->samples != wanted->samples) {
        return REFUSE(error,
                      "%s: it is of another job, with batches of %" PRId64 " out of %" PRId64
                      " samples, not %" PRId64 " out of %" PRId64
                      "; remove the run's folder, or choose another with --set train.output=FOLDER",
                      path, stored->batch, stored->samples, wanted->batch, wanted->samples);
    }
    return true;
}

/* The stored tensor for each block, or NULL if the file is of another job. */
static const StoredTensor **match_tensors(Arena *arena, const Manifest *manifest, const TrainingState *state,
                                          const char *path, Error *error) {
    Table names = {.arena = arena};
    for (int index = 0; index < manifest->tensors.count; index++) {
        table_put_name(&names, manifest->tensors.items[index].name, &manifest->tensors.items[index]);
    }
    const StoredTensor **matches = ARENA_ARRAY(arena, const StoredTensor *, state->count);
    for (int index = 0; index < state->count; index++) {
        const Block *block = state->blocks[index];
        const StoredTensor *match = matches[index] = table_find_name(&names, block->name);
        if (!match || match->dtype != block->tensor.dtype || !shape_equal(&match->shape, &block->shape)) {
            error_set(error, STATUS_BAD_INPUT, "%s: it is of another job, which has no '%s' of %s %s", path,
                      block->name, dtype_name(block->tensor.dtype), shape_text(&block->shape).text);
            return NULL;
        }
    }
    return matches;
}

/* Local. Returns whether a failure, if there was one, is damage. */
static bool load_own(Arena *arena, const TrainingState *state, const char *path, Error *error) {
    Manifest manifest = {0};
    const File *file = file_open(arena, path, FILE_READ, error);
    if (!file || !manifest_read(arena, file, &manifest, error)) {
        return file && !manifest.too_new && error->status == STATUS_BAD_INPUT;
    }
    if (manifest.position.step != state->position.step) {
        error_set(error, STATUS_BAD_INPUT, "%s: it holds step %" PRId64, path, manifest.position.step);
        return true;
    }
    const StoredTensor **matches = match_tensors(arena, &manifest, state, path, error);
    if (!matches || !check_position(&manifest.position, &state->position, path, error)) {
        return false;
    }
    for (int index = 0; index < state->count && !error_is_set(error); index++) {
        block_read(file, &manifest, matches[index], state->blocks[index], error);
    }
    return error->status != STATUS_FAILED;
}

bool checkpoint_load(const TrainingState *state, const char *path, bool *damaged, Error *error) {
    Arena scratch = {0};
    int64_t other_failure = !load_own(&scratch, state, path, error);
    arena_release(&scratch);
    bool heard = transport_maximum(state->transport, &other_failure, 1);
    bool loaded = transport_agree(state->transport, error);
    *damaged = heard && !loaded && !other_failure;
    return loaded;
}
