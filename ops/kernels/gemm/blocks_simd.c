#include "ops/kernels/gemm/blocks.h"

enum { LATE_ROWS = 192 }; /* The next block is packed only during so many last rows, to stay cached. */

static Block block_at(const Blocks *blocks, int64_t step, int64_t column, float *panels) {
    const Gemm *gemm = blocks->gemm;
    if (column >= gemm->columns || step >= gemm->depth) {
        return (Block){.panels = panels};
    }
    return (Block){step, column, smaller(blocks->depth, gemm->depth - step),
                   smaller(blocks->columns, gemm->columns - column), panels};
}

static Block block_after(const Blocks *blocks, float *panels) {
    const Block *block = &blocks->block;
    const int64_t step = block->step + block->depth;
    const int64_t column = block->column + block->columns;
    if (blocks->across) {
        return column < blocks->gemm->columns ? block_at(blocks, block->step, column, panels)
                                              : block_at(blocks, step, 0, panels);
    }
    return step < blocks->gemm->depth ? block_at(blocks, step, block->column, panels)
                                      : block_at(blocks, 0, column, panels);
}

/* The piece that is to the next block as `part` is to `whole`. */
static Piece piece_of(const Blocks *blocks, Interval part, int64_t whole) {
    const Block *block = &blocks->next;
    Matrix source = matrix_from(blocks->gemm->right, block->step, block->column);
    if (source.column_stride == 1) {
        int64_t first = block->depth * part.start / whole;
        int64_t end = block->depth * part.end / whole;
        return (Piece){{matrix_from(source, first, 0), end - first, block->columns},
                       block->panels + first * TILE_COLUMNS};
    }
    int64_t panels = ceil_divide(block->columns, TILE_COLUMNS);
    int64_t first = panels * part.start / whole * TILE_COLUMNS;
    int64_t end = smaller(panels * part.end / whole * TILE_COLUMNS, block->columns);
    return (Piece){{matrix_from(source, 0, first), block->depth, end - first},
                   block->panels + first * block->depth};
}

Piece VARIANT(blocks_piece)(const Blocks *blocks, Interval rows) {
    const int64_t early = larger(blocks->gemm->rows - LATE_ROWS, 0);
    const Interval late = {larger(rows.start - early, 0), rows.end - early};
    return late.end > 0 && blocks->next.depth ? piece_of(blocks, late, blocks->gemm->rows - early)
                                              : (Piece){0};
}

void VARIANT(blocks_pack)(const Blocks *blocks, Piece piece) {
    const Patch source = piece.source;
    if (source.rows && source.columns) {
        VARIANT(gemm_pack)
        (piece.target, blocks->next.depth * TILE_COLUMNS, source.matrix, source.rows, source.columns);
    }
}

void VARIANT(blocks_advance)(Blocks *blocks) {
    float *spare = blocks->block.panels;
    blocks->block = blocks->next;
    blocks->next = blocks->block.depth ? block_after(blocks, spare) : blocks->block;
}

void VARIANT(blocks_start)(Blocks *blocks, float *room) {
    blocks->block.panels = room + blocks->depth * blocks->columns;
    blocks->next = block_at(blocks, 0, 0, room);
    VARIANT(blocks_pack)(blocks, piece_of(blocks, (Interval){0, 1}, 1));
    VARIANT(blocks_advance)(blocks);
}
