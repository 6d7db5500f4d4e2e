#include "runtime/results.h"

#include "core/integer.h"
#include "runtime/checkpoint/draft.h"

struct Results {
    const Safetensors *contents;
    Draft *draft;
};

Results *results_open(Arena *arena, Transport *transport, Safetensors *contents, const char *path,
                      Error *error) {
    safetensors_lay_out(contents, error);
    Results results = {.contents = contents,
                       .draft = draft_open(arena, transport, path, safetensors_outline(contents), error)};
    return results.draft ? arena_copy(arena, &results, sizeof results) : NULL;
}

static bool should_write(const Results *results, const Block *block, const Error *error) {
    return block->held && layout_is_first_holder(block->layout, transport_rank(results->draft->transport)) &&
           !error_is_set(error);
}

void results_write(const Results *results, const char *name, const Block *block, Error *error) {
    if (should_write(results, block, error)) {
        safetensors_write(results->draft->file, safetensors_entry(results->contents, name), &block->region,
                          &block->tensor, error);
    }
}

void results_write_rows(const Results *results, const char *name, const Block *block, int axis, int64_t first,
                        Error *error) {
    const SafetensorsEntry *entry = safetensors_entry(results->contents, name);
    const Stripe *rows = &block->region.stripes[axis];
    int64_t extent = entry->tensor.shape.dims[axis];
    for (int64_t local = 0; should_write(results, block, error) && local < stripe_count(rows);
         local += stripe_run(rows, local)) {
        int64_t start = first + stripe_index(rows, local);
        int64_t count = smaller(stripe_run(rows, local), extent - start);
        if (count <= 0) {
            return;
        }
        Region region = block->region;
        region.stripes[axis] =
            (Stripe){.span_count = 1, .spans = {{.extent = extent, .start = start, .count = count}}};
        Tensor run = tensor_slice(&block->tensor, axis, local, count);
        safetensors_write(results->draft->file, entry, &region, &run, error);
    }
}

bool results_commit(Results *results, Error *error) {
    return draft_commit(results->draft, error);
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
