#include "core/integer.h"
#include "runtime/checkpoint/blocks.h"

#include <inttypes.h>
#include <string.h>

/* Indices along one axis that a tile and the wanted block both have. */
typedef struct {
    int64_t in_tile;
    int64_t in_block;
    int64_t length;
} Shared;

/* Along one axis, one tile of one stored block. The tiles to read are the product of the axes' bands. */
typedef struct {
    int64_t block;
    int64_t tile;
    LIST(Shared) runs;
} Band;

typedef LIST(Band) Bands;

/* The stripe's first own index whose index in the whole tensor is at least `whole`. */
static int64_t stripe_find(const Stripe *stripe, int64_t whole) {
    int64_t low = 0;
    for (int64_t high = stripe_count(stripe); low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (stripe_index(stripe, middle) < whole) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Goes through both stripes at once, leaping over what only one of them has. */
static void find_runs(Arena *arena, const Stripe *stored, Interval tile, const Stripe *wanted, Band *band) {
    for (int64_t from = tile.start; from < tile.end;) {
        int64_t whole = stripe_index(stored, from);
        int64_t to = stripe_find(wanted, whole);
        if (to == stripe_count(wanted)) {
            return;
        }
        if (stripe_index(wanted, to) > whole) {
            from = stripe_find(stored, stripe_index(wanted, to));
            continue;
        }
        int64_t length = smaller(tile.end - from, smaller(stripe_run(stored, from), stripe_run(wanted, to)));
        LIST_PUSH(arena, &band->runs,
                  (Shared){.in_tile = from - tile.start, .in_block = to, .length = length});
        from += length;
    }
}

static Bands find_bands(Arena *arena, const StoredAxis *axis, int64_t blocks, const Stripe *wanted) {
    Bands bands = {0};
    for (int64_t block = 0; block < blocks; block++) {
        Stripe stored = stored_stripe(axis, block);
        int64_t count = stripe_count(&stored);
        for (int64_t tile = 0; tile < axis->tiles; tile++) {
            Band band = {.block = block, .tile = tile};
            Interval own = {block_start(count, axis->tiles, tile), block_start(count, axis->tiles, tile + 1)};
            find_runs(arena, &stored, own, wanted, &band);
            if (band.runs.count) {
                LIST_PUSH(arena, &bands, band);
            }
        }
    }
    return bands;
}

static void copy_shared(const Tensor *to, const Tensor *from, const Band *bands, int axis) {
    if (axis == to->shape.rank) {
        tensor_copy(to, from);
        return;
    }
    for (int index = 0; index < bands[axis].runs.count; index++) {
        const Shared *run = &bands[axis].runs.items[index];
        Tensor in_block = tensor_slice(to, axis, run->in_block, run->length);
        Tensor in_tile = tensor_slice(from, axis, run->in_tile, run->length);
        copy_shared(&in_block, &in_tile, bands, axis + 1);
    }
}

typedef struct {
    const File *file;
    const Manifest *manifest;
    const StoredTensor *tensor;
    char *stage;
    Bands bands[MAX_RANK];
} Reader;

/* `position` picks a band of each axis. */
static bool read_tile(const Reader *reader, const int64_t *position, const Tensor *target, Error *error) {
    Band bands[MAX_RANK] = {0};
    int64_t block_index[MAX_RANK] = {0};
    int64_t tile_index[MAX_RANK] = {0};
    for (int axis = 0; axis < target->shape.rank; axis++) {
        // NOLINTNEXTLINE(clang-analyzer-core.*): a block with elements has a band on every axis.
        bands[axis] = reader->bands[axis].items[position[axis]];
        block_index[axis] = bands[axis].block;
        tile_index[axis] = bands[axis].tile;
    }
    StoredBlock block = stored_block(reader->tensor, block_index);
    StoredTile tile = stored_tile(reader->tensor, &block, tile_index);
    if (!file_read_at(reader->file, tile.offset, reader->stage, tile.bytes + CHECKSUM_BYTES, error)) {
        return false;
    }
    uint64_t checksum = stored_tile_checksum(reader->manifest, &tile, reader->stage);
    if (memcmp(&checksum, reader->stage + tile.bytes, sizeof checksum) != 0) {
        return REFUSE(error, "%s: '%s' does not match its checksum, from byte %" PRId64, reader->file->path,
                      reader->tensor->name, tile.offset);
    }
    copy_shared(target, (Tensor[]){tensor_dense(reader->stage, target->dtype, tile.shape)}, bands, 0);
    return true;
}

bool block_read(const File *file, const Manifest *manifest, const StoredTensor *tensor, const Block *block,
                Error *error) {
    if (!block->held || !tensor_bytes(&block->tensor)) {
        return true;
    }
    Arena scratch = {0};
    int64_t room = smaller(shape_count(&tensor->shape) * dtype_size(tensor->dtype), MOST_TILE_BYTES);
    Reader reader = {.file = file,
                     .manifest = manifest,
                     .tensor = tensor,
                     .stage = arena_allocate(&scratch, room + CHECKSUM_BYTES)};
    Shape blocks = stored_blocks(tensor);
    Shape grid = {.rank = blocks.rank};
    for (int axis = 0; axis < grid.rank; axis++) {
        reader.bands[axis] =
            find_bands(&scratch, &tensor->axes[axis], blocks.dims[axis], &block->region.stripes[axis]);
        grid.dims[axis] = reader.bands[axis].count;
    }
    int64_t position[MAX_RANK] = {0};
    bool read = true;
    do {
        read = read_tile(&reader, position, &block->tensor, error);
    } while (read && shape_next(&grid, position));
    arena_release(&scratch);
    return read;
}
