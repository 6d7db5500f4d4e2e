/* Where a checkpoint keeps each element. */
#include "core/integer.h"
#include "runtime/checkpoint/format.h"

#include <xxhash.h>

enum { ROW_PREFERENCE = 4 }; /* Tiles are this much wider than high, since long rows copy faster. */

static int64_t longest_block(const StoredAxis *axis) {
    int64_t longest = 1;
    for (int place = 0; place < axis->part_count; place++) {
        longest *= ceil_divide(axis->parts[place].extent, axis->parts[place].blocks);
    }
    return longest;
}

static Shape largest_tile(const StoredTensor *tensor) {
    Shape shape = tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] =
            ceil_divide(longest_block(&tensor->axes[axis]), larger(tensor->axes[axis].tiles, 1));
    }
    return shape;
}

static void choose_tiles(StoredTensor *tensor) {
    Shape tile = largest_tile(tensor);
    while (shape_count(&tile) * dtype_size(tensor->dtype) > MOST_TILE_BYTES) {
        int longest = tile.rank - 1;
        int64_t length = ceil_divide(tile.dims[longest], ROW_PREFERENCE);
        for (int axis = 0; axis < tile.rank - 1; axis++) {
            longest = tile.dims[axis] > length ? axis : longest;
            length = larger(tile.dims[axis], length);
        }
        StoredAxis *split = &tensor->axes[longest];
        split->tiles = smaller(2 * split->tiles, longest_block(split));
        tile = largest_tile(tensor);
    }
}

StoredTensor stored_tensor_of(Arena *arena, const Block *block) {
    StoredTensor tensor = {.name = block->name, .dtype = block->tensor.dtype, .shape = block->shape};
    for (int axis = 0; axis < tensor.shape.rank; axis++) {
        const Cut *cut = block->layout->cuts[axis];
        StoredPart *parts = ARENA_ARRAY(arena, StoredPart, cut->part_count);
        for (int place = 0; place < cut->part_count; place++) {
            parts[place] = (StoredPart){cut->parts[place].extent, digits_size(&cut->parts[place].digits)};
        }
        tensor.axes[axis] = (StoredAxis){.part_count = cut->part_count, .parts = parts, .tiles = 1};
    }
    choose_tiles(&tensor);
    return tensor;
}

static int64_t count_blocks(const StoredAxis *axis) {
    int64_t count = 1;
    for (int place = 0; place < axis->part_count; place++) {
        count *= axis->parts[place].blocks;
    }
    return count;
}

Shape stored_blocks(const StoredTensor *tensor) {
    Shape blocks = {.rank = tensor->shape.rank};
    for (int axis = 0; axis < blocks.rank; axis++) {
        blocks.dims[axis] = count_blocks(&tensor->axes[axis]);
    }
    return blocks;
}

Shape stored_tiles(const StoredTensor *tensor) {
    Shape tiles = {.rank = tensor->shape.rank};
    for (int axis = 0; axis < tiles.rank; axis++) {
        tiles.dims[axis] = tensor->axes[axis].tiles;
    }
    return tiles;
}

int64_t stored_bytes(const StoredTensor *tensor) {
    Shape blocks = stored_blocks(tensor);
    Shape tiles = stored_tiles(tensor);
    Shape tile = largest_tile(tensor);
    int size = dtype_size(tensor->dtype);
    if (!shape_is_valid(&blocks) || shape_count(&blocks) > MAX_RANKS || !shape_is_valid(&tiles) ||
        shape_count(&tile) * size > MOST_TILE_BYTES) {
        return -1;
    }
    int64_t checksums = shape_count(&blocks) * shape_count(&tiles);
    return checksums > MAX_ELEMENTS ? -1 : shape_count(&tensor->shape) * size + checksums * CHECKSUM_BYTES;
}

Stripe stored_stripe(const StoredAxis *axis, int64_t index) {
    Stripe stripe = {.span_count = axis->part_count};
    for (int place = axis->part_count - 1; place >= 0; place--) {
        const StoredPart *part = &axis->parts[place];
        int64_t start = block_start(part->extent, part->blocks, index % part->blocks);
        int64_t end = block_start(part->extent, part->blocks, index % part->blocks + 1);
        stripe.spans[place] = (Span){.extent = part->extent, .start = start, .count = end - start};
        index /= part->blocks;
    }
    return stripe;
}

/* Counts what comes before one box of a grid whose boxes are stored in row-major order. */
typedef struct {
    int64_t before;
    int64_t size; /* Of the box, over the dimensions so far. */
} Precedence;

static void add_dimension(Precedence *precedence, Span span) {
    precedence->before = precedence->before * span.extent + precedence->size * span.start;
    precedence->size *= span.count;
}

StoredBlock stored_block(const StoredTensor *tensor, const int64_t *index) {
    StoredBlock block = {.shape = tensor->shape};
    Precedence elements = {.size = 1};
    int64_t earlier_blocks = 0;
    for (int axis = 0; axis < block.shape.rank; axis++) {
        Stripe stripe = stored_stripe(&tensor->axes[axis], index[axis]);
        for (int place = 0; place < stripe.span_count; place++) {
            add_dimension(&elements, stripe.spans[place]);
        }
        block.shape.dims[axis] = stripe_count(&stripe);
        earlier_blocks = earlier_blocks * count_blocks(&tensor->axes[axis]) + index[axis];
    }
    Shape tiles = stored_tiles(tensor);
    block.offset = tensor->offset + elements.before * dtype_size(tensor->dtype) +
                   earlier_blocks * shape_count(&tiles) * CHECKSUM_BYTES;
    return block;
}

StoredTile stored_tile(const StoredTensor *tensor, const StoredBlock *block, const int64_t *index) {
    StoredTile tile = {.shape = block->shape};
    Precedence elements = {.size = 1};
    int64_t earlier_tiles = 0;
    for (int axis = 0; axis < tile.shape.rank; axis++) {
        int64_t extent = block->shape.dims[axis];
        int64_t tiles = tensor->axes[axis].tiles;
        tile.start[axis] = block_start(extent, tiles, index[axis]);
        tile.shape.dims[axis] = block_start(extent, tiles, index[axis] + 1) - tile.start[axis];
        add_dimension(&elements,
                      (Span){.extent = extent, .start = tile.start[axis], .count = tile.shape.dims[axis]});
        earlier_tiles = earlier_tiles * tiles + index[axis];
    }
    tile.offset =
        block->offset + elements.before * dtype_size(tensor->dtype) + earlier_tiles * CHECKSUM_BYTES;
    tile.bytes = elements.size * dtype_size(tensor->dtype);
    return tile;
}

uint64_t stored_tile_checksum(const Manifest *manifest, const StoredTile *tile, const void *elements) {
    return XXH3_64bits_withSeed(elements, (size_t)tile->bytes, manifest->checksum + (uint64_t)tile->offset);
}
