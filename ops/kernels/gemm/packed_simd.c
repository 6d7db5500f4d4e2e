/* The right matrix is packed in blocks that stay in L2. Each strip of TILE_ROWS rows of the left one stays in
 * L1 while it passes over a block. While a band of strips runs, it fetches a piece of what comes next, which
 * is packed as soon as the band is done: so memory is read at an even pace, behind the arithmetic, however
 * few the rows. */
#include "ops/kernels/gemm/packed.h"

#include "core/integer.h"
#include "core/shape.h"
#include "ops/kernels/gemm/band.h"

enum {
    BLOCK_ELEMENTS = 48 * 1024, /* This block and the next fit a small L2. */
    BLOCK_DEPTH = 384,          /* A strip and a panel fit L1, and the result is seldom read again. */
    BAND_ROWS = 2 * TILE_ROWS,
    LATE_ROWS = 192, /* The next block is packed only during so many last rows, to stay cached. */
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

/* A block of the right matrix. Past the last, it is empty. */
typedef struct {
    int64_t step;
    int64_t column;
    int64_t depth;
    int64_t columns;
    float *panels;
} Block;

typedef struct {
    const Gemm *gemm;
    int64_t block_depth;
    int64_t block_columns;
    int64_t band_rows;
    Block block;
    Block next;
    Matrix packed_left; /* The band that is in use. Without data if the left matrix serves as it lies. */
} Product;

/* Of as few equal parts as keep within `limit`, which is a multiple of `multiple`. */
static int64_t even_part(int64_t extent, int64_t limit, int64_t multiple) {
    return round_up(extent <= limit ? extent : ceil_divide(extent, ceil_divide(extent, limit)), multiple);
}

static Block block_at(const Product *product, int64_t step, int64_t column, float *panels) {
    const Gemm *gemm = product->gemm;
    if (column >= gemm->columns || step >= gemm->depth) {
        return (Block){.panels = panels};
    }
    return (Block){step, column, smaller(product->block_depth, gemm->depth - step),
                   smaller(product->block_columns, gemm->columns - column), panels};
}

/* Either the left matrix or the result is gone through again and again, so that is the smaller of them. */
static Block block_after(const Product *product, float *panels) {
    const Gemm *gemm = product->gemm;
    const int64_t step = product->block.step + product->block.depth;
    const int64_t column = product->block.column + product->block.columns;
    if (gemm->depth > gemm->columns) {
        return column < gemm->columns ? block_at(product, product->block.step, column, panels)
                                      : block_at(product, step, 0, panels);
    }
    return step < gemm->depth ? block_at(product, step, product->block.column, panels)
                              : block_at(product, 0, column, panels);
}

/* A piece of a block is some of its rows, or some of its panels if it is stored by columns. */
typedef struct {
    Patch source;
    float *target;
} Piece;

/* The piece that is to the block as `part` is to `whole`. */
static Piece block_piece(const Gemm *gemm, const Block *block, Interval part, int64_t whole) {
    Matrix source = matrix_from(gemm->right, block->step, block->column);
    if (gemm->right.column_stride == 1) {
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

static void pack_piece(const Block *block, Piece piece) {
    if (piece.source.rows && piece.source.columns) {
        VARIANT(gemm_pack)
        (piece.target, block->depth * TILE_COLUMNS, piece.source.matrix, piece.source.rows,
         piece.source.columns);
    }
}

/* The left matrix's band that starts at `row`, or past the last, its first for the next block. */
static Patch left_band(const Product *product, int64_t row) {
    const Gemm *gemm = product->gemm;
    const Block *block = row < gemm->rows ? &product->block : &product->next;
    const int64_t first = row < gemm->rows ? row : 0;
    return (Patch){matrix_from(gemm->left, first, block->step),
                   smaller(product->band_rows, gemm->rows - first), block->depth};
}

static void run_band(const Product *product, int64_t row) {
    const Gemm *gemm = product->gemm;
    const Block *block = &product->block;
    Patch left = left_band(product, row);
    if (product->packed_left.data) {
        VARIANT(gemm_copy)(product->packed_left, left.matrix, left.rows, left.columns);
        left.matrix = product->packed_left;
    }
    const int64_t early = larger(gemm->rows - LATE_ROWS, 0);
    const Interval late = {larger(row - early, 0), row + left.rows - early};
    const Piece piece = late.end > 0 && product->next.depth
                            ? block_piece(gemm, &product->next, late, gemm->rows - early)
                            : (Piece){0};
    VARIANT(gemm_band)
    (&(Gemm){.rows = left.rows,
             .columns = block->columns,
             .depth = block->depth,
             .left = left.matrix,
             .right = {block->panels},
             .result = matrix_from(gemm->result, row, block->column),
             .addend = addend_from(block->step > 0 ? gemm->result : gemm->addend, row, block->column)},
     (Patch[]){left_band(product, row + left.rows), piece.source});
    pack_piece(&product->next, piece);
}

/* An odd number of lines, which spreads the rows over the cache. */
static int64_t stride_for(int64_t columns) {
    return round_up(columns, LINE_FLOATS) | LINE_FLOATS;
}

static Product product_for(const Gemm *gemm, float *scratch) {
    const bool packs_left = gemm->left.column_stride != 1;
    const bool wide = packs_left && gemm->columns > BLOCK_ELEMENTS / BLOCK_DEPTH;
    const int64_t depth = even_part(gemm->depth, wide ? WIDE_BLOCK_DEPTH : BLOCK_DEPTH, LINE_FLOATS);
    const int64_t panels = (wide ? WIDE_BLOCK_ELEMENTS : BLOCK_ELEMENTS) / TILE_COLUMNS / depth;
    return (Product){.gemm = gemm,
                     .block_depth = depth,
                     .block_columns = even_part(gemm->columns, panels * TILE_COLUMNS, TILE_COLUMNS),
                     .band_rows = packs_left ? PACKED_BAND_ROWS : BAND_ROWS,
                     .packed_left = {packs_left ? scratch : NULL, stride_for(depth), 1}};
}

/* The result's rows are contiguous. */
static void run_direct(Gemm whole, float *scratch) {
    const Gemm *gemm = &whole;
    if (whole.addend.data && whole.addend.column_stride != 1) {
        VARIANT(gemm_copy)(whole.result, whole.addend, whole.rows, whole.columns);
        whole.addend = whole.result;
    }
    Product product = product_for(gemm, scratch);
    float *panels = scratch + PACKED_BAND_ROWS * product.packed_left.row_stride;
    float *spare = panels + product.block_depth * product.block_columns;
    product.block = block_at(&product, 0, 0, panels);
    pack_piece(&product.block, block_piece(gemm, &product.block, (Interval){0, 1}, 1));
    while (product.block.depth) {
        product.next = block_after(&product, spare);
        for (int64_t row = 0; row < gemm->rows; row += product.band_rows) {
            run_band(&product, row);
        }
        spare = product.block.panels;
        product.block = product.next;
    }
}

static void run(const Gemm *gemm, void *scratch) {
    if (gemm->result.column_stride == 1) {
        run_direct(*gemm, scratch);
        return;
    }
    const int64_t columns = even_part(gemm->columns, STAGE_COLUMNS, TILE_COLUMNS);
    const int64_t stride = stride_for(columns);
    const int64_t rows = even_part(gemm->rows, STAGE_ELEMENTS / stride / PACKED_BAND_ROWS * PACKED_BAND_ROWS,
                                   PACKED_BAND_ROWS);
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

/* The caches set the pace of a copy by vectors, whatever their width. */
static double copy_cycles(Matrix matrix, int64_t elements) {
    return (double)elements * (matrix.column_stride == 1 ? 0.3 : matrix.row_stride == 1 ? 0.5 : 1.5);
}

static double cycles(const Gemm *gemm) {
    /* One alone is bound by its loads. */
    const int64_t vectors = larger(ceil_divide(gemm->columns, LANES), 2);
    double total = (double)(gemm->rows * vectors) * (double)gemm->depth / 2;
    double right = copy_cycles(gemm->right, gemm->depth * gemm->columns);
    if (gemm->left.column_stride != 1) {
        total += copy_cycles(gemm->left, gemm->rows * gemm->depth) *
                 (double)ceil_divide(gemm->columns, WIDE_BLOCK_ELEMENTS / WIDE_BLOCK_DEPTH);
    }
    if (gemm->result.column_stride != 1) {
        total += copy_cycles(gemm->result, gemm->rows * gemm->columns) * 2;
        right *= (double)ceil_divide(gemm->rows * smaller(gemm->columns, STAGE_COLUMNS), STAGE_ELEMENTS);
    }
    if (gemm->addend.data && gemm->addend.column_stride != 1) {
        total += copy_cycles(gemm->addend, gemm->rows * gemm->columns);
    }
    return total + right;
}

const PackedGemm VARIANT(packed_gemm) = {.cycles = cycles, .run = run};
