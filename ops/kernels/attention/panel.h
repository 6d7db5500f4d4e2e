/* A panel of queries, and the workspace's matrices that have a column for each. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_ATTENTION_PANEL_H
#define WEFT_OPS_KERNELS_ATTENTION_PANEL_H

#include "ops/kernels/attention/mask.h"

/* One panel of a block against the live keys of a chunk. */
typedef struct {
    int64_t query;  /* The first, in the head. */
    int64_t column; /* The same, in the block. */
    int64_t chunk;  /* The chunk's first key. */
    int64_t first;  /* The first live key, in the chunk. */
    int64_t count;  /* Of live keys. */
    KeyRange biased;
    bool half; /* Its queries fill no more than half of its vectors, and the rest is left out. */
} Panel;

/* A matrix with a column for each query of a block. Its stride is a constant, which spares the tile's loop
 * instructions and registers. */
ALWAYS_INLINE Matrix in_block(Matrix matrix, int64_t row, int64_t column) {
    return matrix_from((Matrix){matrix.data, BLOCK_STRIDE, 1}, row, column);
}

ALWAYS_INLINE float *at(Matrix matrix, int64_t row, int64_t column) {
    return matrix.data + row * matrix.row_stride + column;
}

static inline void fill(Matrix matrix, int64_t rows, int64_t columns, float value) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vector_store(at(matrix, row, column), vector_of(value));
        }
    }
}

/* Brings `count` rows from `query` on into a block, as its columns. Those that fill up the last panel are 0.
 */
static inline void load_block(Matrix block, Matrix from, int64_t query, int64_t count, int64_t features) {
    if (count % PANEL) {
        fill(matrix_from(block, 0, count / PANEL * PANEL), features, PANEL, 0);
    }
    VARIANT(gemm_copy)(block, matrix_transposed(matrix_from(from, query, 0)), features, count);
}

/* Dropout. The first brings a panel's part of the head's `kept` into the workspace. The second then clears
 * those of its weights, or of their gradients, that are not kept. */
void VARIANT(load_kept)(const Head *head, const Workspace *space, const Panel *panel);
void VARIANT(drop_weights)(const Workspace *space, const Panel *panel, Matrix block);

#endif
