#include "runtime/checkpoint/blocks.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { VERSION = 1, LENGTH, CHECKSUM, PREAMBLE_WORDS, LARGEST_FILE = 1 << 20 };

/* No mutation would get past the header's checksum and the file's length, so this makes them right. */
static void mend(Arena *arena, const File *file, Error *error) {
    uint64_t preamble[PREAMBLE_WORDS];
    if (!file_read_at(file, 0, preamble, sizeof preamble, error) || preamble[LENGTH] > LARGEST_FILE) {
        return;
    }
    char *text = arena_allocate(arena, preamble[LENGTH]);
    if (file_read_at(file, sizeof preamble, text, (int64_t)preamble[LENGTH], error)) {
        preamble[CHECKSUM] = XXH3_64bits_withSeed(text, preamble[LENGTH], preamble[VERSION]);
        file_write_at(file, 0, preamble, sizeof preamble, error);
    }
    Manifest manifest = {0};
    if (!manifest_read(arena, file, &manifest, error) && manifest.size > 0 && manifest.size < LARGEST_FILE &&
        ftruncate(file->descriptor, manifest.size)) {
        abort();
    }
}

/* The same for each tile. */
static void seal_tiles(const File *file, const Manifest *manifest, const StoredTensor *tensor, Error *error) {
    static char elements[MOST_TILE_BYTES];
    Shape blocks = stored_blocks(tensor);
    Shape tiles = stored_tiles(tensor);
    int64_t block_index[MAX_RANK] = {0};
    do {
        StoredBlock block = stored_block(tensor, block_index);
        int64_t tile_index[MAX_RANK] = {0};
        do {
            StoredTile tile = stored_tile(tensor, &block, tile_index);
            file_read_at(file, tile.offset, elements, tile.bytes, error);
            uint64_t checksum = stored_tile_checksum(manifest, &tile, elements);
            file_write_at(file, tile.offset + tile.bytes, &checksum, sizeof checksum, error);
        } while (shape_next(&tiles, tile_index));
    } while (shape_next(&blocks, block_index));
}

void fuzz_file(Arena *arena, const char *path, Error *error) {
    Manifest manifest = {0};
    const File *file = file_open(arena, path, FILE_UPDATE, error);
    mend(arena, file, error);
    error_clear(error);
    bool read = manifest_read(arena, file, &manifest, error);
    for (int index = 0; read && index < manifest.tensors.count; index++) {
        const StoredTensor *tensor = &manifest.tensors.items[index];
        Block block = {.held = true, .region = region_whole(&tensor->shape)};
        if (tensor->shape.rank) {
            Span *rows = block.region.stripes[0].spans;
            rows->start = rows->extent / 3;
            rows->count -= rows->start;
        }
        seal_tiles(file, &manifest, tensor, error);
        if (!tensor_allocate(arena, tensor->dtype, region_shape(&block.region), &block.tensor, error) ||
            !block_read(file, &manifest, tensor, &block, error)) {
            abort();
        }
    }
}
