#include "core/integer.h"
#include "ops/kernels/gemm_strip.h"

enum { LINE_BYTES = 64, STEPS_A_FETCH = 8 };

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

ALWAYS_INLINE void fetch_next(Fetcher *fetcher) {
    __builtin_prefetch((const void *)fetcher->at, 0, 2);                // NOLINT(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)(fetcher->at + LINE_BYTES), 0, 2); // NOLINT(performance-no-int-to-ptr)
    fetcher->at += fetcher->step;
    if (fetcher->at >= fetcher->end) {
        fetcher->end += fetcher->stride;
        fetcher->at = fetcher->end - fetcher->run;
    }
}

ALWAYS_INLINE void run_tile(const Strip *strip, int64_t first, Fetcher *shared, int rows, int vectors) {
    Matrix result = {strip->result.data + first, strip->result.row_stride, 1};
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int column = 0; column < vectors * LANES; column += LINE_BYTES / sizeof(float)) {
            __builtin_prefetch(matrix_from(result, row, column).data, 1, 3);
        }
    }
    Fetcher fetcher = *shared;
    Tile tile = {0};
    Matrix left = {strip->left.data, strip->left.row_stride, 1};
    Matrix right = {strip->panels + first * strip->depth, TILE_COLUMNS, 1};
    const float *end = matrix_from(right, strip->depth & -STEPS_A_FETCH, 0).data;
    while (right.data != end) {
        fetch_next(&fetcher);
        tile_four_steps(&tile, rows, vectors, &left, &right);
        tile_four_steps(&tile, rows, vectors, &left, &right);
    }
    for (int64_t rest = strip->depth & (STEPS_A_FETCH - 1); rest > 0; rest--) {
        tile_advance(&tile, rows, vectors, &left, &right);
    }
    shared->at = fetcher.at;
    shared->end = fetcher.end;
    if (first + vectors * LANES <= strip->columns) {
        tile_store(&tile, rows, vectors, result, strip->accumulate);
    } else {
        float sums[TILE_ROWS * TILE_COLUMNS];
        tile_store(&tile, rows, vectors, (Matrix){sums, TILE_COLUMNS, 1}, false);
        (strip->accumulate ? VARIANT(gemm_add) : VARIANT(gemm_copy))(
            result, (Matrix){sums, TILE_COLUMNS, 1}, rows, smaller(strip->columns - first, TILE_COLUMNS));
    }
}

/* The tiles from column `first` up to `end`. */
ALWAYS_INLINE void run_tiles(const Strip *strip, int64_t first, int64_t end, Fetcher *fetcher, int rows) {
    for (; first < end; first += TILE_COLUMNS) {
        int64_t width = strip->columns - first;
        if (width <= LANES) {
            run_tile(strip, first, fetcher, rows, 1);
        } else if (TILE_VECTORS > 2 && width <= 2 * LANES) {
            run_tile(strip, first, fetcher, rows, 2);
        } else {
            run_tile(strip, first, fetcher, rows, TILE_VECTORS);
        }
    }
}

static void run_fetching(const Strip *strip, int64_t first_tile, int64_t tiles, Patch wanted) {
    Fetcher fetcher = fetcher_over(wanted, tiles * (strip->depth / STEPS_A_FETCH));
    int64_t first = first_tile * TILE_COLUMNS;
    int64_t end = first + tiles * TILE_COLUMNS;
    WITH_CONSTANT_ROWS(strip->rows, run_tiles, strip, first, end, &fetcher);
}

void VARIANT(gemm_strip)(const Strip *strip) {
    int64_t tiles = ceil_divide(strip->columns, TILE_COLUMNS);
    int64_t first_size = strip->wanted[0].rows * strip->wanted[0].columns;
    int64_t second_size = strip->wanted[1].rows * strip->wanted[1].columns;
    int64_t share = second_size ? ceil_divide(tiles * first_size, first_size + second_size) : tiles;
    run_fetching(strip, 0, share, strip->wanted[0]);
    if (share < tiles) {
        run_fetching(strip, share, tiles - share, strip->wanted[1]);
    }
}
