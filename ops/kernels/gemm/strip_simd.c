#include "core/integer.h"
#include "ops/kernels/gemm/strip.h"

enum { LINE_BYTES = 64 };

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

ALWAYS_INLINE void multiply_panel(Tile *tile, const Strip *strip, int64_t first, Fetcher *fetcher, int rows,
                                  int vectors) {
    Matrix left = {strip->left.data, strip->left.row_stride, 1};
    Matrix right = {strip->panels + first * strip->depth, TILE_COLUMNS, 1};
    const float *end = matrix_from(right, strip->depth & -TILE_STEPS, 0).data;
    while (right.data != end) {
        fetch_next(fetcher);
        tile_steps(tile, rows, vectors, &left, &right, TILE_STEPS);
    }
    for (int64_t rest = strip->depth & (TILE_STEPS - 1); rest > 0; rest--) {
        tile_steps(tile, rows, vectors, &left, &right, 1);
    }
}

ALWAYS_INLINE void run_tiles(Strip strip, int64_t first, int64_t end, Fetcher *fetcher, int rows) {
    for (; first < end; first += TILE_COLUMNS) {
        const Matrix result = {advanced(strip.result.data, first), strip.result.row_stride, 1};
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int column = 0; column < TILE_COLUMNS; column += LINE_ELEMENTS) {
                __builtin_prefetch(matrix_from(result, row, column).data, 1, 3);
            }
        }
        Tile tile = {0};
        multiply_panel(&tile, &strip, first, fetcher, rows, TILE_VECTORS);
        /* Made anew, or the rows' addresses would take registers all through the loop. */
        const Matrix again = {advanced(strip.result.data, first), strip.result.row_stride, 1};
        tile_store(&tile, rows, TILE_VECTORS, again, strip.accumulate);
    }
}

/* It is kept apart from the edge, so that all it needs stays in registers. */
__attribute__((noinline)) static void run_whole_tiles(const Strip *strip, int64_t first, int64_t end,
                                                      Patch wanted) {
    Fetcher fetcher = fetcher_over(wanted, (end - first) / TILE_COLUMNS * (strip->depth / TILE_STEPS));
    WITH_CONSTANT_ROWS(strip->rows, run_tiles, *strip, first, end, &fetcher);
}

/* The last tile, where it is not whole. */
ALWAYS_INLINE void run_edge(const Strip *strip, int64_t first, Fetcher *fetcher, int vectors, int rows) {
    Tile tile = {0};
    multiply_panel(&tile, strip, first, fetcher, rows, vectors);
    float sums[TILE_ROWS * TILE_COLUMNS];
    const Matrix stored = {sums, TILE_COLUMNS, 1};
    tile_store(&tile, rows, vectors, stored, false);
    (strip->accumulate ? VARIANT(gemm_add) : VARIANT(gemm_copy))(matrix_from(strip->result, 0, first), stored,
                                                                 rows, strip->columns - first);
}

static void finish_strip(const Strip *strip, int64_t first, Patch wanted) {
    Fetcher fetcher = fetcher_over(wanted, strip->depth / TILE_STEPS);
    if (strip->columns - first <= LANES) {
        WITH_CONSTANT_ROWS(strip->rows, run_edge, strip, first, &fetcher, 1);
    } else if (TILE_VECTORS > 2 && strip->columns - first <= 2 * LANES) {
        WITH_CONSTANT_ROWS(strip->rows, run_edge, strip, first, &fetcher, 2);
    } else {
        WITH_CONSTANT_ROWS(strip->rows, run_edge, strip, first, &fetcher, TILE_VECTORS);
    }
}

/* The patches share the tiles by size. */
void VARIANT(gemm_strip)(const Strip *strip) {
    const int64_t whole = strip->columns / TILE_COLUMNS * TILE_COLUMNS;
    const int64_t first_size = strip->wanted[0].rows * strip->wanted[0].columns;
    const int64_t second_size = strip->wanted[1].rows * strip->wanted[1].columns;
    const int64_t middle =
        second_size ? round_up(whole * first_size / (first_size + second_size), TILE_COLUMNS) : whole;
    if (middle > 0) {
        run_whole_tiles(strip, 0, middle, strip->wanted[0]);
    }
    if (middle < whole) {
        run_whole_tiles(strip, middle, whole, strip->wanted[1]);
    }
    if (whole < strip->columns) {
        finish_strip(strip, whole, strip->wanted[middle > 0]);
    }
}
