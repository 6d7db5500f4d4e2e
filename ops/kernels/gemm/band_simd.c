#include "core/integer.h"
#include "ops/kernels/gemm/band.h"

/* Walks over runs of memory. Spread evenly through the arithmetic, its fetches never queue up behind each
 * other, which would stall the tile's own loads. It holds integers, since it may pass the end of an array. */
typedef struct {
    uintptr_t at;
    uintptr_t end; /* Of the current run. */
    uintptr_t step;
    uintptr_t run;
    uintptr_t stride;
} Fetcher;

/* One that covers the patch in `fetches` steps, or as much of it as they can. */
static Fetcher fetcher_over(Patch patch, int64_t fetches) {
    if (patch.matrix.column_stride != 1) {
        patch = (Patch){matrix_transposed(patch.matrix), patch.columns, patch.rows};
    }
    uintptr_t start = (uintptr_t)patch.matrix.data;
    if (patch.matrix.column_stride != 1 || patch.rows * patch.columns * fetches == 0) {
        return (Fetcher){.at = (uintptr_t)__builtin_frame_address(0), .end = UINTPTR_MAX};
    }
    uint32_t run = (uint32_t)(start % LINE_BYTES + patch.columns * sizeof(float));
    uint32_t step = (run - 1) / (uint32_t)larger((uint32_t)fetches / (uint32_t)patch.rows, 1) + 1;
    start -= start % LINE_BYTES;
    return (Fetcher){start, start + run, smaller(step, 2 * LINE_BYTES), run,
                     patch.matrix.row_stride * sizeof(float)};
}

ALWAYS_INLINE void fetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

ALWAYS_INLINE void fetch_next(Fetcher *fetcher) {
    fetch_line(fetcher->at);
    fetch_line(fetcher->at + fetcher->step / 2);
    fetcher->at += fetcher->step;
    if (fetcher->at >= fetcher->end) {
        fetcher->end += fetcher->stride;
        fetcher->at = fetcher->end - fetcher->run;
    }
}

typedef struct {
    Gemm gemm;
    Fetcher fetcher;
    Fetcher later; /* Takes over when `tiles_before` has run out. */
    int64_t tiles_before;
} Band;

ALWAYS_INLINE void fetch_tile(Matrix matrix, int rows, int vectors) {
    UNROLLED for (int row = 0; row < rows; row++, matrix.data = advanced(matrix.data, matrix.row_stride)) {
        UNROLLED for (int column = 0; column < vectors * LANES; column += LINE_FLOATS) {
            __builtin_prefetch(matrix.data + column, 0, 3);
        }
    }
}

ALWAYS_INLINE void multiply_tile(Tile *tile, Band *band, Gemm gemm, int rows, int vectors) {
    const float *end = matrix_from(gemm.right, gemm.depth, 0).data;
    tile_begin(tile, rows, vectors, &gemm);
    fetch_tile(gemm.result, rows, vectors);
    if (gemm.addend.data && gemm.addend.data != gemm.result.data) {
        fetch_tile(gemm.addend, rows, vectors);
    }
    if (band->tiles_before-- == 0) {
        band->fetcher = band->later;
    }
    Fetcher fetcher = band->fetcher;
    fetch_next(&fetcher);
    tile_odd_steps(tile, rows, vectors, &gemm);
    while (gemm.right.data != end) {
        fetch_next(&fetcher);
        tile_steps(tile, rows, vectors, &gemm.left, &gemm.right, TILE_STEPS);
    }
    band->fetcher = fetcher;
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

/* The patches share the tiles by size. */
void VARIANT(gemm_band)(const Gemm *gemm, const Patch *wanted) {
    const int64_t tiles = ceil_divide(gemm->rows, TILE_ROWS) * ceil_divide(gemm->columns, TILE_COLUMNS);
    const int64_t rounds = ceil_divide(gemm->depth, TILE_STEPS);
    const int64_t first_size = wanted[0].rows * wanted[0].columns;
    const int64_t second_size = wanted[1].rows * wanted[1].columns;
    const int64_t before = second_size ? ceil_divide(tiles * first_size, first_size + second_size) : tiles;
    Band band = {.gemm = *gemm,
                 .fetcher = fetcher_over(wanted[0], before * rounds),
                 .later = fetcher_over(wanted[1], (tiles - before) * rounds),
                 .tiles_before = before};
    for (int64_t row = 0; row < gemm->rows;) {
        const Strips strips = strips_from(row, gemm->rows);
        run_whole_tiles(&band, row, strips);
        run_edges(&band, row, strips);
        row = strips.end;
    }
}
