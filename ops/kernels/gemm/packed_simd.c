/* The right matrix is packed in blocks that stay in L2. Each strip of TILE_ROWS rows of the left one stays in
 * L1 while it passes over a block. While a strip runs, it fetches a piece of what comes next, which is packed
 * as soon as the strip is done: so memory is read at an even pace, behind the arithmetic, however few the
 * rows. */
#include "ops/kernels/gemm/packed.h"

#include "core/integer.h"
#include "ops/kernels/gemm/strip.h"

enum {
    BLOCK_ELEMENTS = 48 * 1024, /* This block and the next fit a small L2. */
    BLOCK_DEPTH = 384,          /* A strip and a panel fit L1, and the result is seldom read again. */
    SHALLOW_DEPTH = 192,        /* For wider blocks, where the left matrix is packed anew for each. */
    MAX_PIECES = 32,            /* With many rows, the next block is packed late, to stay cached. */
    /* A transposed left matrix is packed in groups of strips that span whole cache lines. */
    GROUP_STRIPS = 8,
    GROUP_ROWS = GROUP_STRIPS * TILE_ROWS,
    GROUP_ELEMENTS = GROUP_ROWS * (BLOCK_DEPTH + LINE_ELEMENTS),
    /* A result whose rows are not contiguous is made in the scratch first, in parts. */
    STAGE_ELEMENTS = 96 * 1024,
    STAGE_COLUMNS = 192,
};

_Static_assert((2 * (BLOCK_ELEMENTS + GROUP_ELEMENTS) + STAGE_ELEMENTS) * sizeof(float) <= GEMM_SCRATCH_BYTES,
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
    bool packs_left;
    Block block;
    Block next;
    Matrix group; /* The packed strips of the left matrix that are in use. */
    Matrix next_group;
} Product;

/* Of as few equal parts as keep within `limit`, which is a multiple of `multiple`. */
static int64_t even_part(int64_t extent, int64_t limit, int64_t multiple) {
    return round_up(extent <= limit ? extent : ceil_divide(extent, ceil_divide(extent, limit)), multiple);
}

static Block block_at(const Product *product, int64_t step, int64_t column, float *panels) {
    const Gemm *gemm = product->gemm;
    if (step >= gemm->depth) {
        step = 0;
        column += product->block_columns;
    }
    if (column >= gemm->columns) {
        return (Block){.panels = panels};
    }
    return (Block){step, column, smaller(product->block_depth, gemm->depth - step),
                   smaller(product->block_columns, gemm->columns - column), panels};
}

/* Piece `piece` of a block is some of its rows, or some of its panels if it is stored by columns. */
typedef struct {
    Patch source;
    float *target;
} Piece;

static Piece block_piece(const Gemm *gemm, const Block *block, int64_t piece, int64_t pieces) {
    Matrix source = matrix_from(gemm->right, block->step, block->column);
    if (gemm->right.column_stride == 1) {
        int64_t first = block->depth * piece / pieces;
        int64_t end = block->depth * (piece + 1) / pieces;
        return (Piece){{matrix_from(source, first, 0), end - first, block->columns},
                       block->panels + first * TILE_COLUMNS};
    }
    int64_t panels = ceil_divide(block->columns, TILE_COLUMNS);
    int64_t first = panels * piece / pieces * TILE_COLUMNS;
    int64_t end = smaller(panels * (piece + 1) / pieces * TILE_COLUMNS, block->columns);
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

/* The part of the left matrix that follows the `span` rows from `row`, in this block or the next. */
static Patch left_after(const Product *product, int64_t row, int64_t span) {
    const Gemm *gemm = product->gemm;
    const Block *block = row + span < gemm->rows ? &product->block : &product->next;
    int64_t first = row + span < gemm->rows ? row + span : 0;
    return (Patch){matrix_from(gemm->left, first, block->step), smaller(span, gemm->rows - first),
                   block->depth};
}

static void run_strip(const Product *product, int64_t row, Matrix left, Patch left_wanted) {
    const Gemm *gemm = product->gemm;
    const Block *block = &product->block;
    int64_t strips = ceil_divide(gemm->rows, TILE_ROWS);
    int64_t pieces = smaller(strips, MAX_PIECES);
    int64_t number = row / TILE_ROWS - (strips - pieces);
    Piece piece =
        number >= 0 && product->next.depth ? block_piece(gemm, &product->next, number, pieces) : (Piece){0};
    VARIANT(gemm_strip)
    (&(Strip){.rows = smaller(gemm->rows - row, TILE_ROWS),
              .columns = block->columns,
              .depth = block->depth,
              .left = left,
              .panels = block->panels,
              .result = matrix_from(gemm->result, row, block->column),
              .accumulate = gemm->accumulate || block->step > 0,
              .wanted = {left_wanted, piece.source}});
    pack_piece(&product->next, piece);
}

static void run_group(Product *product, int64_t row) {
    Patch next = left_after(product, row, GROUP_ROWS);
    int64_t strips = smaller(ceil_divide(product->gemm->rows - row, TILE_ROWS), GROUP_STRIPS);
    int64_t steps = round_up(ceil_divide(next.columns, strips), LANES);
    for (int64_t strip = 0; strip < strips; strip++) {
        int64_t first = smaller(strip * steps, next.columns);
        Patch piece = {matrix_from(next.matrix, 0, first), next.rows, smaller(steps, next.columns - first)};
        run_strip(product, row + strip * TILE_ROWS, matrix_from(product->group, strip * TILE_ROWS, 0), piece);
        VARIANT(gemm_copy)
        (matrix_from(product->next_group, 0, first), piece.matrix, piece.rows, piece.columns);
    }
    Matrix used = product->group;
    product->group = product->next_group;
    product->next_group = used;
}

static void run_block(Product *product) {
    const Gemm *gemm = product->gemm;
    for (int64_t row = 0; row < gemm->rows; row += product->packs_left ? GROUP_ROWS : TILE_ROWS) {
        if (product->packs_left) {
            run_group(product, row);
        } else {
            run_strip(product, row, matrix_from(gemm->left, row, product->block.step),
                      left_after(product, row, TILE_ROWS));
        }
    }
}

static Product product_for(const Gemm *gemm) {
    Product product = {.gemm = gemm, .packs_left = gemm->left.column_stride != 1};
    const bool shallow = product.packs_left && gemm->columns > BLOCK_ELEMENTS / BLOCK_DEPTH;
    const int64_t depth_limit = shallow ? SHALLOW_DEPTH : BLOCK_DEPTH;
    product.block_depth = even_part(gemm->depth, depth_limit, LINE_ELEMENTS);
    const int64_t panels = BLOCK_ELEMENTS / TILE_COLUMNS / product.block_depth;
    product.block_columns = even_part(gemm->columns, panels * TILE_COLUMNS, TILE_COLUMNS);
    return product;
}

/* An odd number of lines, which spreads the rows over the cache. */
static int64_t stride_for(int64_t columns) {
    return round_up(columns, LINE_ELEMENTS) | LINE_ELEMENTS;
}

/* The result's rows are contiguous. */
static void run_direct(const Gemm *gemm, float *scratch) {
    Product product = product_for(gemm);
    product.group = (Matrix){scratch, stride_for(product.block_depth), 1};
    product.next_group = matrix_from(product.group, GROUP_ROWS, 0);
    float *panels = matrix_from(product.next_group, GROUP_ROWS, 0).data;
    float *spare = panels + product.block_depth * product.block_columns;
    product.block = block_at(&product, 0, 0, panels);
    pack_piece(&product.block, block_piece(gemm, &product.block, 0, 1));
    if (product.packs_left) {
        VARIANT(gemm_copy)(product.group, gemm->left, smaller(gemm->rows, GROUP_ROWS), product.block.depth);
    }
    while (product.block.depth) {
        product.next =
            block_at(&product, product.block.step + product.block.depth, product.block.column, spare);
        run_block(&product);
        spare = product.block.panels;
        product.block = product.next;
    }
}

static void run(const Gemm *gemm, void *scratch) {
    if (gemm->result.column_stride == 1) {
        run_direct(gemm, scratch);
        return;
    }
    const int64_t columns = even_part(gemm->columns, STAGE_COLUMNS, TILE_COLUMNS);
    const int64_t stride = stride_for(columns);
    const int64_t rows = even_part(gemm->rows, STAGE_ELEMENTS / stride / GROUP_ROWS * GROUP_ROWS, GROUP_ROWS);
    for (int64_t column = 0; column < gemm->columns; column += columns) {
        for (int64_t row = 0; row < gemm->rows; row += rows) {
            const Gemm part = {.rows = smaller(gemm->rows - row, rows),
                               .columns = smaller(gemm->columns - column, columns),
                               .depth = gemm->depth,
                               .left = matrix_from(gemm->left, row, 0),
                               .right = matrix_from(gemm->right, 0, column),
                               .result = {scratch, stride, 1}};
            run_direct(&part, part.result.data + part.rows * stride);
            (gemm->accumulate ? VARIANT(gemm_add) : VARIANT(gemm_copy))(
                matrix_from(gemm->result, row, column), part.result, part.rows, part.columns);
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
                 (double)ceil_divide(gemm->columns, BLOCK_ELEMENTS / SHALLOW_DEPTH);
    }
    if (gemm->result.column_stride != 1) {
        total += copy_cycles(gemm->result, gemm->rows * gemm->columns) * (gemm->accumulate ? 4 : 2);
        right *= (double)ceil_divide(gemm->rows * smaller(gemm->columns, STAGE_COLUMNS), STAGE_ELEMENTS);
    }
    return total + right;
}

const PackedGemm VARIANT(packed_gemm) = {.cycles = cycles, .run = run};
