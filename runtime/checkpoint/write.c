#include "runtime/checkpoint/blocks.h"

#include <inttypes.h>
#include <string.h>

enum {
    STAGE_BYTES = 2 * (MOST_TILE_BYTES + CHECKSUM_BYTES),
    LARGE_BLOCK = 1 << 16, /* Elements. Smaller blocks go along with their neighbours, in one system call. */
};

typedef struct {
    const File *file;
    const Manifest *manifest;
    Error *error;
    char *stage;
    Interval staged; /* Where the stage's bytes belong. */
} Writer;

static void write_staged(Writer *writer) {
    int64_t bytes = writer->staged.end - writer->staged.start;
    file_write_at(writer->file, writer->staged.start, writer->stage, bytes, writer->error);
}

/* Room in the stage for these bytes of the file. */
static char *stage_for(Writer *writer, int64_t offset, int64_t bytes) {
    if (offset != writer->staged.end || offset + bytes - writer->staged.start > STAGE_BYTES) {
        write_staged(writer);
        writer->staged.start = offset;
    }
    writer->staged.end = offset + bytes;
    return writer->stage + (offset - writer->staged.start);
}

static bool has_nan(const char *floats, int64_t bytes) {
    int found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t index = 0; index < bytes / (int64_t)sizeof(float); index++) {
        float number;
        memcpy(&number, floats + index * sizeof number, sizeof number);
        found |= number != number;
    }
    return found;
}

static void write_tile(Writer *writer, const Block *block, const StoredTile *tile) {
    char *elements = stage_for(writer, tile->offset, tile->bytes + CHECKSUM_BYTES);
    if (tile->bytes) {
        Tensor source = block->tensor;
        source.data = tensor_at(&block->tensor, tile->start);
        source.shape = tile->shape;
        tensor_copy((Tensor[]){tensor_dense(elements, source.dtype, source.shape)}, &source);
    }
    uint64_t checksum = stored_tile_checksum(writer->manifest, tile, elements);
    memcpy(elements + tile->bytes, &checksum, sizeof checksum);
    bool trained = block->variable->trainable || block->variable->role == ROLE_OPTIMIZER;
    if (trained && block->tensor.dtype == DTYPE_F32 && has_nan(elements, tile->bytes)) {
        error_set(
            writer->error, STATUS_FAILED,
            "'%s' has a NaN after step %" PRId64
            ", so training stopped; lower optimizer.lr, or look for values that are not finite in the data",
            block->name, writer->manifest->position.step);
    }
}

static void write_block(Writer *writer, const StoredTensor *tensor, const Block *block, int rank) {
    int64_t index[MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        index[axis] = digits_index(&block->layout->cuts[axis]->digits, rank - block->layout->ranks.first);
    }
    StoredBlock stored = stored_block(tensor, index);
    Shape tiles = stored_tiles(tensor);
    int64_t position[MAX_RANK] = {0};
    do {
        write_tile(writer, block, (StoredTile[]){stored_tile(tensor, &stored, position)});
    } while (!error_is_set(writer->error) && shape_next(&tiles, position));
}

/* The holders of a block take turns by tensor, so that under data parallelism all ranks write. */
static bool is_writer(const Layout *layout, int rank, int turn) {
    Digits replicas = layout_replica_digits(layout);
    return layout_includes(layout, rank) &&
           digits_index(&replicas, rank - layout->ranks.first) == turn % digits_size(&replicas);
}

bool blocks_write(const File *file, const Manifest *manifest, const Block *const *blocks, int rank,
                  Error *error) {
    Arena scratch = {0};
    Writer writer = {
        .file = file, .manifest = manifest, .error = error, .stage = arena_allocate(&scratch, STAGE_BYTES)};
    int large_count = 0;
    for (int index = 0; index < manifest->tensors.count && !error_is_set(error); index++) {
        const Layout *layout = blocks[index]->layout;
        large_count += layout_largest_block(layout) >= LARGE_BLOCK;
        if (is_writer(layout, rank, large_count)) {
            write_block(&writer, &manifest->tensors.items[index], blocks[index], rank);
        }
    }
    write_staged(&writer);
    arena_release(&scratch);
    return !error_is_set(error);
}
