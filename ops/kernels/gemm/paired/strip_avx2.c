#include "ops/kernels/gemm/paired/strip.h"

/* A pair of steps takes all 16 registers, and compilers spill some, so it is in assembly. Registers 12 and 13
 * hold the two steps of the vector that is paired, 14 and 15 those of the other, and 10 and 11 those of a
 * row. The processor's own prefetching does not keep up with the panel, so the next round is asked for. */
#define LOAD_RIGHT                                 \
    "vmovaps %c[paired](%[right]), %%ymm12\n\t"    \
    "vmovaps %c[plain](%[right]), %%ymm14\n\t"     \
    "vmovaps 64+%c[paired](%[right]), %%ymm13\n\t" \
    "vmovaps 64+%c[plain](%[right]), %%ymm15\n\t"  \
    "prefetcht0 1024+%c[paired](%[right])\n\t"     \
    "prefetcht0 1088+%c[paired](%[right])\n\t"

#define ADD_TO_ROW(row, operation)                              \
    "vbroadcastss 64*" #row "+%c[step](%[left]), %%ymm10\n\t"   \
    "vbroadcastss 64*" #row "+4+%c[step](%[left]), %%ymm11\n\t" \
    "vfmadd231ps %%ymm14, %%ymm10, %[plain" #row "]\n\t"        \
    "vfmadd231ps %%ymm15, %%ymm11, %[plain" #row "]\n\t"        \
    "v" #operation "ps %%ymm13, %%ymm10, %%ymm10\n\t"           \
    "v" #operation "ps %%ymm11, %%ymm12, %%ymm11\n\t"           \
    "vfmadd231ps %%ymm10, %%ymm11, %[paired" #row "]\n\t"

#define LOW_STRIP(operation) \
    ADD_TO_ROW(0, operation) ADD_TO_ROW(1, operation) ADD_TO_ROW(2, operation) ADD_TO_ROW(3, operation)
#define FULL_STRIP(operation) LOW_STRIP(operation) ADD_TO_ROW(4, operation)

#define SUMS(row, pair) \
    [paired##row] "+x"(tile->sums[row][(pair) % 2]), [plain##row] "+x"(tile->sums[row][1 - (pair) % 2])

#define TAKE_PAIR(STRIP, pair, operation)                                                                   \
    __asm__ volatile(                                                                                       \
        LOAD_RIGHT STRIP(operation)                                                                         \
        : SUMS(0, pair), SUMS(1, pair), SUMS(2, pair), SUMS(3, pair), SUMS(4, pair)                         \
        : [left] "r"(left), [right] "r"(right), [step] "n"(8 * (pair)),                                     \
          [paired] "n"(128 * (pair) + 32 * ((pair) % 2)), [plain] "n"(128 * (pair) + 32 * (1 - (pair) % 2)) \
        : "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "memory")

#define TAKE_ROUND(STRIP)     \
    TAKE_PAIR(STRIP, 0, add); \
    TAKE_PAIR(STRIP, 1, add); \
    TAKE_PAIR(STRIP, 2, sub); \
    TAKE_PAIR(STRIP, 3, sub); \
    TAKE_PAIR(STRIP, 4, add); \
    TAKE_PAIR(STRIP, 5, add); \
    TAKE_PAIR(STRIP, 6, sub); \
    TAKE_PAIR(STRIP, 7, sub)

_Static_assert(LANES == 8 && TILE_VECTORS == 2 && STRIP_ROWS == 5 && ROUND_STEPS == 16,
               "the assembly has these sizes written out");

ALWAYS_INLINE void take_paired_round(Tile *tile, int rows, const float *left, const float *right) {
    if (rows == STRIP_ROWS) {
        TAKE_ROUND(FULL_STRIP);
    } else {
        TAKE_ROUND(LOW_STRIP);
    }
}

/* Gives the sums of the scaled lines. */
ALWAYS_INLINE Tile sum_tile(const Gemm *gemm, int rows, const Strip *strip, const Balance *balance,
                            Fetcher *fetcher) {
    Tile tile = {0};
    Matrix left = {(float *)strip->values, ROUND_STEPS, 1};
    Matrix right = {gemm->right.data, TILE_COLUMNS, 1};
    const float *rounds_end = matrix_from(right, gemm->depth / ROUND_STEPS * ROUND_STEPS, 0).data;
    const float *end = matrix_from(right, gemm->depth, 0).data;
    if (__builtin_expect(has_cover(strip, balance, gemm->depth), 1)) {
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
                tile.sums[row][vector] = strip->corrections[row][vector] + balance->corrections[vector];
            }
        }
        for (; right.data != rounds_end; left.data += ROUND_ELEMENTS) {
            fetch_next(fetcher);
            take_paired_round(&tile, rows, left.data, right.data);
            right = matrix_from(right, ROUND_STEPS, 0);
        }
    } else {
        for (; right.data != rounds_end; left.data += ROUND_ELEMENTS - ROUND_STEPS) {
            fetch_next(fetcher);
            tile_steps(&tile, rows, TILE_VECTORS, &left, &right, ROUND_STEPS);
        }
    }
    while (right.data != end) {
        tile_steps(&tile, rows, TILE_VECTORS, &left, &right, 1);
    }
    return tile;
}

ALWAYS_INLINE void store_scaled(const Tile *tile, int rows, const Strip *strip, const Balance *balance,
                                Matrix to, Matrix addend) {
    UNROLLED for (int row = 0; row < rows; row++) {
        const float scale = strip->scales[row];
        UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
            vector_store(to.data + vector * LANES,
                         tile->sums[row][vector] * (scale * balance->scales[vector]) +
                             vector_load(addend.data + vector * LANES));
        }
        to.data = advanced(to.data, to.row_stride);
        addend.data = advanced(addend.data, addend.row_stride);
    }
}

ALWAYS_INLINE void run_tiles(Gemm gemm, int rows, const Strip *strip, const Balance *balance,
                             Fetchers *fetchers) {
    static const float ZEROS[TILE_COLUMNS];
    const bool fetches_addend = gemm.addend.data && gemm.addend.data != gemm.result.data;
    Matrix addend = gemm.addend.data ? gemm.addend : (Matrix){(float *)ZEROS, 0, 0};
    for (int64_t column = 0; column + TILE_COLUMNS <= gemm.columns; column += TILE_COLUMNS, balance++) {
        if (fetches_addend) {
            fetch_tile(addend, rows, TILE_VECTORS);
        }
        Fetcher fetcher = fetchers_take(fetchers);
        const Tile tile = sum_tile(&gemm, rows, strip, balance, &fetcher);
        fetchers->fetcher = fetcher;
        store_scaled(&tile, rows, strip, balance, gemm.result, addend);
        gemm.right.data += gemm.depth * TILE_COLUMNS;
        gemm.result.data += TILE_COLUMNS;
        addend = matrix_from(addend, 0, TILE_COLUMNS);
    }
}

/* It is kept apart from the edge, so that all it needs stays in registers. */
__attribute__((noinline)) static void run_whole_tiles(const Gemm *gemm, const Strip *strip,
                                                      const Balance *balances, Fetchers *fetchers) {
    if (gemm->rows == STRIP_ROWS) {
        run_tiles(*gemm, STRIP_ROWS, strip, balances, fetchers);
    } else {
        run_tiles(*gemm, STRIP_ROWS - 1, strip, balances, fetchers);
    }
}

void strip_multiply(const Gemm *gemm, const Strip *strip, const Balance *balances, Fetchers *fetchers) {
    const int64_t whole = gemm->columns / TILE_COLUMNS * TILE_COLUMNS;
    run_whole_tiles(gemm, strip, balances, fetchers);
    if (whole < gemm->columns) {
        float sums[STRIP_ROWS * TILE_COLUMNS];
        const Gemm edge = {.rows = gemm->rows,
                           .columns = TILE_COLUMNS,
                           .depth = gemm->depth,
                           .right = {gemm->right.data + whole * gemm->depth},
                           .result = {sums, TILE_COLUMNS, 1}};
        run_whole_tiles(&edge, strip, balances + whole / TILE_COLUMNS, fetchers);
        VARIANT(gemm_add)
        (matrix_from(gemm->result, 0, whole), edge.result, addend_from(gemm->addend, 0, whole), gemm->rows,
         gemm->columns - whole);
    }
}
