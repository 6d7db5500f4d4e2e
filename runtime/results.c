#include "runtime/results.h"

#include "core/integer.h"

#include <unistd.h>

struct Results {
    Transport *transport;
    const Safetensors *contents;
    const char *path;
    const char *draft;
    const File *file;
    bool owns_draft;
};

static void remove_draft(void *resource) {
    const Results *results = resource;
    if (results->owns_draft) {
        unlink(results->draft);
    }
}

Results *results_open(Arena *arena, Transport *transport, Safetensors *contents, const char *path,
                      Error *error) {
    Results *results = ARENA_NEW(arena, Results);
    *results = (Results){
        .transport = transport, .contents = contents, .path = path, .draft = file_draft_path(arena, path)};
    arena_defer(arena, remove_draft, results);
    if (safetensors_lay_out(contents, error) && transport_rank(transport) == 0) {
        results->owns_draft = true;
        safetensors_create(contents, results->draft, error);
    }
    if (!transport_agree(transport, error)) {
        return NULL;
    }
    results->file = file_open(arena, results->draft, FILE_UPDATE, error);
    return transport_agree(transport, error) ? results : NULL;
}

static bool should_write(const Results *results, const Block *block, const Error *error) {
    return block->held && layout_is_first_holder(block->layout, transport_rank(results->transport)) &&
           !error_is_set(error);
}

void results_write(const Results *results, const char *name, const Block *block, Error *error) {
    if (should_write(results, block, error)) {
        safetensors_write(results->file, safetensors_entry(results->contents, name), &block->region,
                          &block->tensor, error);
    }
}

void results_write_rows(const Results *results, const char *name, const Block *block, int64_t first,
                        Error *error) {
    const SafetensorsEntry *entry = safetensors_entry(results->contents, name);
    const Stripe *rows = &block->region.stripes[0];
    int64_t extent = entry->tensor.shape.dims[0];
    for (int64_t local = 0; should_write(results, block, error) && local < stripe_count(rows);
         local += stripe_run(rows, local)) {
        int64_t start = first + stripe_index(rows, local);
        int64_t count = smaller(stripe_run(rows, local), extent - start);
        if (count <= 0) {
            return;
        }
        Region region = block->region;
        region.stripes[0] =
            (Stripe){.span_count = 1, .spans = {{.extent = extent, .start = start, .count = count}}};
        Tensor run = tensor_slice(&block->tensor, 0, local, count);
        safetensors_write(results->file, entry, &region, &run, error);
    }
}

bool results_commit(Results *results, Error *error) {
    if (!error_is_set(error)) {
        file_sync(results->file, error);
    }
    if (!transport_agree(results->transport, error)) {
        return false;
    }
    if (results->owns_draft && file_commit(results->draft, results->path, error)) {
        results->owns_draft = false;
    }
    return transport_agree(results->transport, error);
}

bool results_save(Transport *transport, const Block *blocks, int count, const char *path, Error *error) {
    Arena arena = {0};
    Safetensors *contents = safetensors_begin(&arena);
    for (int i = 0; i < count; i++) {
        safetensors_add(contents, blocks[i].name, blocks[i].tensor.dtype, blocks[i].shape);
    }
    Results *results = results_open(&arena, transport, contents, path, error);
    for (int i = 0; results && i < count; i++) {
        results_write(results, blocks[i].name, &blocks[i], error);
    }
    bool saved = results && results_commit(results, error);
    arena_release(&arena);
    return saved;
}
