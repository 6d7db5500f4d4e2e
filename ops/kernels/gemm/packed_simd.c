/* Each strip of TILE_ROWS rows of the left matrix stays in L1 while it passes over a block. */
#include "ops/kernels/gemm/packed.h"

#include "ops/kernels/gemm/band.h"
#include "ops/kernels/gemm/blocks.h"

enum {
    BAND_ROWS = 2 * TILE_ROWS,
    /* A transposed left matrix is packed anew for each block, so blocks are wider, and bands span whole cache
     * lines. */
    WIDE_BLOCK_ELEMENTS = 72 * 1024,
    WIDE_BLOCK_DEPTH = 192,
    PACKED_BAND_ROWS = 8 * TILE_ROWS,
    PACKED_BAND_ELEMENTS = PACKED_BAND_ROWS * (BLOCK_DEPTH + LINE_FLOATS),
    /* A result whose rows are not contiguous is made in the scratch first, in parts. */
    STAGE_ELEMENTS = 92 * 1024,
    STAGE_COLUMNS = 192,
};

_Static_assert((2 * WIDE_BLOCK_ELEMENTS + PACKED_BAND_ELEMENTS + STAGE_ELEMENTS) * sizeof(float) <=
                   GEMM_SCRATCH_BYTES,
               "scratch is too small");

/* The left matrix's band that starts at `row`, or past the last, its first for the next block. */
static Patch left_band(const Blocks *blocks, int64_t row, int64_t rows) {
    const Gemm *gemm = blocks->gemm;
    const Block *block = row < gemm->rows ? &blocks->block : &blocks->next;
    const int64_t first = row < gemm->rows ? row : 0;
    return (Patch){matrix_from(gemm->left, first, block->step), smaller(rows, gemm->rows - first),
                   block->depth};
}

/* `packed_left` is without data if the left matrix serves as it lies. */
static void run_block(const Blocks *blocks, Matrix packed_left) {
    const int64_t band_rows = packed_left.data ? PACKED_BAND_ROWS : BAND_ROWS;
    for (int64_t row = 0; row < blocks->gemm->rows; row += band_rows) {
        const Patch left = left_band(blocks, row, band_rows);
        if (packed_left.data) {
            VARIANT(gemm_copy)(packed_left, left.matrix, left.rows, left.columns);
        }
        const Interval rows = {row, row + left.rows};
        const Gemm band = blocks_band(blocks, rows, packed_left.data ? packed_left : left.matrix);
        const Piece piece = VARIANT(blocks_piece)(blocks, rows);
        VARIANT(gemm_band)(&band, (Patch[]){left_band(blocks, rows.end, band_rows), piece.source});
        VARIANT(blocks_pack)(blocks, piece);
    }
}

/* The result's rows are contiguous. */
static void run_direct(Gemm gemm, float *scratch) {
    if (gemm.addend.data && gemm.addend.column_stride != 1) {
        VARIANT(gemm_copy)(gemm.result, gemm.addend, gemm.rows, gemm.columns);
        gemm.addend = gemm.result;
    }
    const bool packs_left = gemm.left.column_stride != 1;
    /* Either the left matrix or the result is gone through again and again, so that is the smaller. */
    const bool across = gemm.depth > gemm.columns;
    Blocks blocks = packs_left && gemm.columns > BLOCK_ELEMENTS / BLOCK_DEPTH
                        ? blocks_within(&gemm, WIDE_BLOCK_DEPTH, WIDE_BLOCK_ELEMENTS, across)
                        : blocks_within(&gemm, BLOCK_DEPTH, BLOCK_ELEMENTS, across);
    const Matrix packed_left = {packs_left ? scratch : NULL, unaliased(blocks.depth), 1};
    VARIANT(blocks_start)(&blocks, scratch + PACKED_BAND_ROWS * packed_left.row_stride);
    for (; blocks.block.depth; VARIANT(blocks_advance)(&blocks)) {
        run_block(&blocks, packed_left);
    }
}

static void run(const Gemm *gemm, void *scratch) {
    if (gemm->result.column_stride == 1) {
        run_direct(*gemm, scratch);
        return;
    }
    const int64_t columns = round_up(even_part(gemm->columns, STAGE_COLUMNS), TILE_COLUMNS);
    const int64_t stride = unaliased(columns);
    const int64_t most_rows = STAGE_ELEMENTS / stride / PACKED_BAND_ROWS * PACKED_BAND_ROWS;
    const int64_t rows = round_up(even_part(gemm->rows, most_rows), PACKED_BAND_ROWS);
    for (int64_t column = 0; column < gemm->columns; column += columns) {
        for (int64_t row = 0; row < gemm->rows; row += rows) {
            const Gemm part = {.rows = smaller(gemm->rows - row, rows),
                               .columns = smaller(gemm->columns - column, columns),
                               .depth = gemm->depth,
                               .left = matrix_from(gemm->left, row, 0),
                               .right = matrix_from(gemm->right, 0, column),
                               .result = {scratch, stride, 1},
                               .addend = addend_from(gemm->addend, row, column)};
            run_direct(part, part.result.data + part.rows * stride);
            VARIANT(gemm_copy)(matrix_from(gemm->result, row, column), part.result, part.rows, part.columns);
        }
    }
}

static double cycles(const Gemm *gemm) {
    /* One alone is bound by its loads. */
    const int64_t vectors = larger(ceil_divide(gemm->columns, LANES), 2);
    double total = (double)(gemm->rows * vectors) * (double)gemm->depth / 2;
    double right = gemm_copy_cycles(gemm->right, gemm->depth * gemm->columns);
    if (gemm->left.column_stride != 1) {
        total += gemm_copy_cycles(gemm->left, gemm->rows * gemm->depth) *
                 (double)ceil_divide(gemm->columns, WIDE_BLOCK_ELEMENTS / WIDE_BLOCK_DEPTH);
    }
    if (gemm->result.column_stride != 1) {
        total += gemm_copy_cycles(gemm->result, gemm->rows * gemm->columns) * 2;
        right *= (double)ceil_divide(gemm->rows * smaller(gemm->columns, STAGE_COLUMNS), STAGE_ELEMENTS);
    }
    if (gemm->addend.data && gemm->addend.column_stride != 1) {
        total += gemm_copy_cycles(gemm->addend, gemm->rows * gemm->columns);
    }
    return total + right;
}

const PackedGemm VARIANT(packed_gemm) = {.cycles = cycles, .run = run};
