/* Going through the right matrix of a product in packed blocks that stay in L2. For *_simd.c files.
 *
 * Bands of the left matrix's rows pass over a block in turn. Each fetches a piece of the next block, which is
 * packed as soon as the band is done: so memory is read at an even pace, behind the arithmetic, however few
 * the rows. */
#ifndef WEFT_OPS_KERNELS_GEMM_BLOCKS_H
#define WEFT_OPS_KERNELS_GEMM_BLOCKS_H

#include "core/shape.h"
#include "ops/kernels/gemm/fetcher.h"

enum {
    BLOCK_ELEMENTS = 48 * 1024, /* This block and the next fit a small L2. */
    BLOCK_DEPTH = 384,          /* A strip and a panel fit L1, and the result is seldom read again. */
};

/* Past the last, a block is empty. */
typedef struct {
    int64_t step;
    int64_t column;
    int64_t depth;
    int64_t columns;
    float *panels;
} Block;

typedef struct {
    const Gemm *gemm;
    int64_t depth; /* Of a whole block. */
    int64_t columns;
    bool across; /* Whether the next block lies beside this one, or else below it. */
    Block block;
    Block next;
} Blocks;

/* A piece of a block is some of its rows, or some of its panels if it is stored by columns. */
typedef struct {
    Patch source;
    float *target;
} Piece;

/* Blocks of equal size, within the limits. */
static inline Blocks blocks_within(const Gemm *gemm, int64_t most_depth, int64_t most_elements, bool across) {
    const int64_t depth = round_up(even_part(gemm->depth, most_depth), LINE_FLOATS);
    const int64_t most_columns = most_elements / TILE_COLUMNS / depth * TILE_COLUMNS;
    const int64_t columns = round_up(even_part(gemm->columns, most_columns), TILE_COLUMNS);
    return (Blocks){gemm, depth, columns, .across = across};
}

/* Packs the first block. `room` holds two. */
void VARIANT(blocks_start)(Blocks *blocks, float *room);

/* The piece of the next block that goes with these rows. It may be empty. */
Piece VARIANT(blocks_piece)(const Blocks *blocks, Interval rows);
void VARIANT(blocks_pack)(const Blocks *blocks, Piece piece);

/* Moves on, once the pieces of all rows are packed. */
void VARIANT(blocks_advance)(Blocks *blocks);

/* What these rows and the block give, as gemm_band takes it. */
static inline Gemm blocks_band(const Blocks *blocks, Interval rows, Matrix left) {
    const Gemm *gemm = blocks->gemm;
    const Block *block = &blocks->block;
    return (Gemm){.rows = rows.end - rows.start,
                  .columns = block->columns,
                  .depth = block->depth,
                  .left = left,
                  .right = {block->panels},
                  .result = matrix_from(gemm->result, rows.start, block->column),
                  .addend =
                      addend_from(block->step > 0 ? gemm->result : gemm->addend, rows.start, block->column)};
}

#endif
