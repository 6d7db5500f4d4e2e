#include "core/integer.h"
#include "ops/kernels/gemm/band.h"

typedef struct {
    Gemm gemm;
    Fetchers fetchers;
} Band;

ALWAYS_INLINE void multiply_tile(Tile *tile, Band *band, Gemm gemm, int rows, int vectors) {
    const float *end = matrix_from(gemm.right, gemm.depth, 0).data;
    tile_begin(tile, rows, vectors, &gemm);
    fetch_tile(gemm.result, rows, vectors);
    if (gemm.addend.data && gemm.addend.data != gemm.result.data) {
        fetch_tile(gemm.addend, rows, vectors);
    }
    Fetcher fetcher = fetchers_take(&band->fetchers);
    fetch_next(&fetcher);
    tile_odd_steps(tile, rows, vectors, &gemm);
    while (gemm.right.data != end) {
        fetch_next(&fetcher);
        tile_steps(tile, rows, vectors, &gemm.left, &gemm.right, TILE_STEPS);
    }
    band->fetchers.fetcher = fetcher;
}

ALWAYS_INLINE Gemm tile_at(const Gemm *gemm, int64_t row, int64_t column) {
    return (Gemm){.depth = gemm->depth,
                  .left = matrix_from((Matrix){gemm->left.data, gemm->left.row_stride, 1}, row, 0),
                  .right = {gemm->right.data + column * gemm->depth, TILE_COLUMNS, 1},
                  .result = matrix_from((Matrix){gemm->result.data, gemm->result.row_stride, 1}, row, column),
                  .addend =
                      addend_from((Matrix){gemm->addend.data, gemm->addend.row_stride, 1}, row, column)};
}

ALWAYS_INLINE void run_tiles(Band *band, int64_t row, int64_t end, int rows) {
    const Gemm gemm = band->gemm;
    Tile tile = {0};
    for (; row < end; row += rows) {
        for (int64_t column = 0; column + TILE_COLUMNS <= gemm.columns; column += TILE_COLUMNS) {
            multiply_tile(&tile, band, tile_at(&gemm, row, column), rows, TILE_VECTORS);
        }
    }
    tile_finish(&tile, rows, TILE_VECTORS);
}

/* It is kept apart from the edge, so that all it needs stays in registers. */
__attribute__((noinline)) static void run_whole_tiles(Band *band, int64_t row, Strips strips) {
    WITH_CONSTANT_ROWS(strips.rows, run_tiles, band, row, strips.end);
}

/* A strip's last tile, where it is not whole. */
ALWAYS_INLINE void run_edge(Band *band, int64_t row, int vectors, int rows) {
    const int64_t columns = band->gemm.columns % TILE_COLUMNS;
    const Gemm edge = tile_at(&band->gemm, row, band->gemm.columns - columns);
    Tile tile = {0};
    multiply_tile(&tile, band, edge, rows, vectors);
    if (columns == vectors * LANES) {
        tile_finish(&tile, rows, vectors);
        return;
    }
    float sums[TILE_ROWS * TILE_COLUMNS];
    tile_store(&tile, rows, vectors, (Matrix){sums, TILE_COLUMNS, 1});
    VARIANT(gemm_add)(edge.result, tile.result, edge.addend, rows, columns);
}

static void run_edges(Band *band, int64_t row, Strips strips) {
    const int64_t columns = band->gemm.columns % TILE_COLUMNS;
    for (; columns > 0 && row < strips.end; row += strips.rows) {
        if (columns <= LANES) {
            WITH_CONSTANT_ROWS(strips.rows, run_edge, band, row, 1);
        } else if (TILE_VECTORS > 2 && columns <= 2 * LANES) {
            WITH_CONSTANT_ROWS(strips.rows, run_edge, band, row, 2);
        } else {
            WITH_CONSTANT_ROWS(strips.rows, run_edge, band, row, TILE_VECTORS);
        }
    }
}

void VARIANT(gemm_band)(const Gemm *gemm, const Patch *wanted) {
    const int64_t tiles = ceil_divide(gemm->rows, TILE_ROWS) * ceil_divide(gemm->columns, TILE_COLUMNS);
    Band band = {*gemm, fetchers_over(wanted, tiles, ceil_divide(gemm->depth, TILE_STEPS))};
    for (int64_t row = 0; row < gemm->rows;) {
        const Strips strips = strips_from(row, gemm->rows);
        run_whole_tiles(&band, row, strips);
        run_edges(&band, row, strips);
        row = strips.end;
    }
}
