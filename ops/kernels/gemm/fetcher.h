/* Bringing a part of a matrix into the cache, bit by bit, while a product runs. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_GEMM_FETCHER_H
#define WEFT_OPS_KERNELS_GEMM_FETCHER_H

#include "core/integer.h"
#include "ops/kernels/gemm/tile.h"

/* A part of a matrix. */
typedef struct {
    Matrix matrix;
    int64_t rows;
    int64_t columns;
} Patch;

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
static inline Fetcher fetcher_over(Patch patch, int64_t fetches) {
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

/* Two patches, which share the tiles of a band by size. */
typedef struct {
    Fetcher fetcher;
    Fetcher later; /* Takes over when `tiles_before` has run out. */
    int64_t tiles_before;
} Fetchers;

/* Each tile fetches `rounds` times. */
static inline Fetchers fetchers_over(const Patch *wanted, int64_t tiles, int64_t rounds) {
    const int64_t first_size = wanted[0].rows * wanted[0].columns;
    const int64_t second_size = wanted[1].rows * wanted[1].columns;
    const int64_t before = second_size ? ceil_divide(tiles * first_size, first_size + second_size) : tiles;
    return (Fetchers){.fetcher = fetcher_over(wanted[0], before * rounds),
                      .later = fetcher_over(wanted[1], (tiles - before) * rounds),
                      .tiles_before = before};
}

/* For the next tile, which puts it back when it is done. */
ALWAYS_INLINE Fetcher fetchers_take(Fetchers *fetchers) {
    if (fetchers->tiles_before-- == 0) {
        fetchers->fetcher = fetchers->later;
    }
    return fetchers->fetcher;
}

ALWAYS_INLINE void fetch_tile(Matrix matrix, int rows, int vectors) {
    UNROLLED for (int row = 0; row < rows; row++, matrix.data = advanced(matrix.data, matrix.row_stride)) {
        UNROLLED for (int column = 0; column < vectors * LANES; column += LINE_FLOATS) {
            __builtin_prefetch(matrix.data + column, 0, 3);
        }
    }
}

#endif
