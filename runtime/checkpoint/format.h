/* A checkpoint file, as docs/clusters.md describes it. Every later release must read what this one writes.
 *
 * A tensor is stored as the blocks in which ranks held it, so each rank writes one run of bytes whatever the
 * cut. A block is stored as tiles, each with its checksum, so a reader under any other cut fetches and
 * verifies little more than it needs. Where a tile lies follows from the tensor's few numbers: there is no
 * index that grows with the ranks.
 */
#ifndef WEFT_RUNTIME_CHECKPOINT_FORMAT_H
#define WEFT_RUNTIME_CHECKPOINT_FORMAT_H

#include "formats/file.h"
#include "runtime/executor/store.h"

enum { CHECKSUM_BYTES = sizeof(uint64_t), MOST_TILE_BYTES = 256 << 10 /* It stays in a core's cache. */ };

typedef struct {
    int64_t extent;
    int64_t blocks;
} StoredPart;

/* A dimension is the row-major product of its parts. Each block of it is split evenly into `tiles`. */
typedef struct {
    int part_count;
    StoredPart *parts;
    int64_t tiles;
} StoredAxis;

typedef struct {
    const char *name;
    DType dtype;
    Shape shape;
    StoredAxis axes[MAX_RANK];
    int64_t offset; /* In the file. */
} StoredTensor;

/* With the job's seed, these decide the samples and random numbers of the next step. */
typedef struct {
    int64_t step; /* How many are done. */
    int64_t batch;
    int64_t samples; /* In the training data. */
} Position;

typedef struct {
    Position position;
    LIST(StoredTensor) tensors;
    uint64_t checksum; /* Of the header. The tiles' are seeded with it. */
    int64_t size;      /* Of the file. */
    bool too_new;      /* Reading failed, but not because of damage. */
} Manifest;

/* Settles the offsets and the checksum, and gives the bytes that start the file. NULL after a failure. */
const char *manifest_encode(Arena *arena, Manifest *manifest, int64_t *size, Error *error);

/* Checks the header, and the file's length against it. Damage is bad input. */
bool manifest_read(Arena *arena, const File *file, Manifest *manifest, Error *error);

StoredTensor stored_tensor_of(Arena *arena, const Block *block);

/* How many blocks, and how many tiles of one block, there are along each axis. */
Shape stored_blocks(const StoredTensor *tensor);
Shape stored_tiles(const StoredTensor *tensor);

/* What the tensor takes in the file, or -1 if a tile or the number of them is too large. */
int64_t stored_bytes(const StoredTensor *tensor);

/* Which indices of the axis are in its block number `index`. */
Stripe stored_stripe(const StoredAxis *axis, int64_t index);

typedef struct {
    Shape shape;
    int64_t offset;
} StoredBlock;

/* `index` has the block's number along each axis. */
StoredBlock stored_block(const StoredTensor *tensor, const int64_t *index);

typedef struct {
    int64_t start[MAX_RANK]; /* In the block. */
    Shape shape;
    int64_t offset; /* In the file, of its row-major elements. The checksum follows them. */
    int64_t bytes;  /* Without the checksum. */
} StoredTile;

StoredTile stored_tile(const StoredTensor *tensor, const StoredBlock *block, const int64_t *index);
uint64_t stored_tile_checksum(const Manifest *manifest, const StoredTile *tile, const void *elements);

#endif
