/* The left matrix is balanced into strips as it meets the first block of each depth. The strips are kept for
 * the blocks beside that one. */
#include "ops/kernels/gemm/paired.h"

#include "ops/kernels/gemm/blocks.h"
#include "ops/kernels/gemm/paired/strip.h"

#include <math.h>

enum {
    MOST_DEPTH = BLOCK_DEPTH / 3 * 4, /* A sum is rounded as often as in a plain block. */
    MOST_ELEMENTS = 36 * 1024,        /* Two blocks leave room in L2 for two bands. */
    LEAST_DEPTH = 4 * ROUND_STEPS,    /* Fewer elements say too little about a line to give it cover. */
    LEAST_ROWS = 12,                  /* From here on, full and low strips make up any number of rows. */
    BAND_STRIPS = 8,
    TRIAL_DEPTH = 16 * ROUND_STEPS,
};

/* On Zen 3. A plain step of a tile's row takes one cycle. */
#define STEP_CYCLES 0.86
#define BALANCE_CYCLES 0.6 /* For each element. */
enum { TURN_STEPS = 8 };   /* Going from one tile to the next takes as long as so many steps. */

typedef struct {
    _Alignas(LINE_BYTES) float panels[2 * MOST_ELEMENTS];
    Balance balances[MOST_ELEMENTS / LEAST_DEPTH / TILE_COLUMNS];
    /* A band of the left matrix, where that is not as balance_strip takes it. */
    _Alignas(LINE_BYTES) float stage[BAND_STRIPS * STRIP_ROWS][MOST_DEPTH + LINE_FLOATS];
    char strips[];
} Scratch;

typedef struct {
    Blocks blocks;
    Scratch *scratch;
    int64_t strips;
    int64_t strip_stride; /* In bytes. It is 0 where no strip is used twice. */
} Product;

static Strip *strip_at(const Product *product, int64_t strip) {
    return (void *)(product->scratch->strips + strip * product->strip_stride);
}

/* The low strips come first. */
static int64_t first_row(const Product *product, int64_t strip) {
    return strip * STRIP_ROWS - smaller(strip, product->strips * STRIP_ROWS - product->blocks.gemm->rows);
}

static Interval band_from(const Product *product, int64_t strip) {
    return (Interval){strip, smaller(strip + BAND_STRIPS, product->strips)};
}

static Interval rows_of(const Product *product, Interval strips) {
    return (Interval){first_row(product, strips.start), first_row(product, strips.end)};
}

static Patch left_patch(const Product *product, const Block *block, Interval rows) {
    return (Patch){matrix_from(product->blocks.gemm->left, rows.start, block->step), rows.end - rows.start,
                   block->depth};
}

/* What the band that starts at `strip` will balance, or past the last, the first for the next block. Strips
 * that are kept lie in one run, which the processor fetches by itself. */
static Patch wanted_by_band(const Product *product, int64_t strip) {
    const Block *block = strip < product->strips ? &product->blocks.block : &product->blocks.next;
    const Interval band = band_from(product, strip < product->strips ? strip : 0);
    return block->column ? (Patch){0} : left_patch(product, block, rows_of(product, band));
}

static Matrix staged(Scratch *scratch, Patch left) {
    const int64_t odd = left.columns % ROUND_STEPS;
    if (left.matrix.column_stride == 1 && !odd) {
        return left.matrix;
    }
    for (int64_t row = 0; odd && row < left.rows; row++) {
        memset(&scratch->stage[row][left.columns - odd], 0, ROUND_STEPS * sizeof(float));
    }
    const Matrix stage = {(float *)scratch->stage, MOST_DEPTH + LINE_FLOATS, 1};
    VARIANT(gemm_copy)(stage, left.matrix, left.rows, left.columns);
    return stage;
}

static void run_band(const Product *product, Interval band) {
    const Blocks *blocks = &product->blocks;
    const Block *block = &blocks->block;
    const Interval rows = rows_of(product, band);
    const Matrix left =
        block->column ? (Matrix){0} : staged(product->scratch, left_patch(product, block, rows));
    const Piece piece = VARIANT(blocks_piece)(blocks, rows);
    Fetchers fetchers = fetchers_over((Patch[]){wanted_by_band(product, band.end), piece.source},
                                      (band.end - band.start) * ceil_divide(block->columns, TILE_COLUMNS),
                                      block->depth / ROUND_STEPS);
    for (int64_t number = band.start; number < band.end; number++) {
        const Interval own = rows_of(product, (Interval){number, number + 1});
        const Gemm part = blocks_band(blocks, own, (Matrix){0});
        Strip *strip = strip_at(product, number);
        if (left.data) {
            balance_strip(strip, matrix_from(left, own.start - rows.start, 0), part.rows, part.depth);
        }
        strip_multiply(&part, strip, product->scratch->balances, &fetchers);
    }
    VARIANT(blocks_pack)(blocks, piece);
}

static void run_block(const Product *product) {
    const Block *block = &product->blocks.block;
    for (int64_t column = 0; column < block->columns; column += TILE_COLUMNS) {
        balance_panel(&product->scratch->balances[column / TILE_COLUMNS],
                      block->panels + column * block->depth, block->depth,
                      smaller(TILE_COLUMNS, block->columns - column));
    }
    for (int64_t strip = 0; strip < product->strips; strip += BAND_STRIPS) {
        run_band(product, band_from(product, strip));
    }
}

static Product product_for(const Gemm *gemm, void *scratch) {
    const Blocks blocks = blocks_within(gemm, MOST_DEPTH, MOST_ELEMENTS, true);
    return (Product){blocks, scratch, ceil_divide(gemm->rows, STRIP_ROWS),
                     blocks.columns < gemm->columns ? strip_bytes(blocks.depth) : 0};
}

/* Into how many parts the rows are cut, so that the strips of each fit the scratch. */
static int64_t count_parts(const Gemm *gemm) {
    const Product product = product_for(gemm, NULL);
    const int64_t room = GEMM_SCRATCH_BYTES - (int64_t)sizeof(Scratch);
    return product.strip_stride ? ceil_divide(product.strips, room / product.strip_stride) : 1;
}

/* Its tile lies away from the first rows, which are often unlike the rest. */
bool seems_to_pair(const Gemm *gemm, void *memory) {
    Scratch *scratch = memory;
    const Patch left = {matrix_from(gemm->left, gemm->rows / 2, 0), STRIP_ROWS - 1,
                        smaller(gemm->depth, TRIAL_DEPTH)};
    const int64_t columns = smaller(gemm->columns, TILE_COLUMNS);
    Strip *strip = (void *)scratch->strips;
    balance_strip(strip, staged(scratch, left), left.rows, left.columns);
    VARIANT(gemm_pack)(scratch->panels, 0, gemm->right, left.columns, columns);
    balance_panel(scratch->balances, scratch->panels, left.columns, columns);
    return has_cover(strip, scratch->balances, left.columns);
}

static void run(const Gemm *gemm, void *scratch) {
    const int64_t parts = count_parts(gemm);
    for (int64_t part = 0; part < parts; part++) {
        const int64_t row = block_start(gemm->rows, parts, part);
        Gemm some = *gemm;
        some.rows = block_start(gemm->rows, parts, part + 1) - row;
        some.left = matrix_from(gemm->left, row, 0);
        some.result = matrix_from(gemm->result, row, 0);
        some.addend = addend_from(gemm->addend, row, 0);
        Product product = product_for(&some, scratch);
        VARIANT(blocks_start)(&product.blocks, product.scratch->panels);
        for (; product.blocks.block.depth; VARIANT(blocks_advance)(&product.blocks)) {
            run_block(&product);
        }
    }
}

static double cycles(const Gemm *gemm) {
    if (gemm->rows < LEAST_ROWS || gemm->depth < LEAST_DEPTH || gemm->result.column_stride != 1 ||
        (gemm->addend.data && gemm->addend.column_stride != 1)) {
        return INFINITY;
    }
    const int64_t panels = ceil_divide(gemm->columns, TILE_COLUMNS);
    const int64_t steps = gemm->depth + ceil_divide(gemm->depth, MOST_DEPTH) * TURN_STEPS;
    const int64_t left = gemm->rows * gemm->depth;
    const int64_t right = gemm->depth * panels * TILE_COLUMNS * count_parts(gemm);
    const bool stages = gemm->left.column_stride != 1 || gemm->depth % ROUND_STEPS;
    return (double)(gemm->rows * panels) * (double)steps * STEP_CYCLES +
           (double)(left + right) * BALANCE_CYCLES + gemm_copy_cycles(gemm->right, right) +
           (stages ? gemm_copy_cycles(gemm->left, left) : 0);
}

const PackedGemm paired_gemm = {.cycles = cycles, .run = run};
