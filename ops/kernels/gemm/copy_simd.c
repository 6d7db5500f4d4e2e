/* Copying matrices into the order in which the register tile reads them. */
#include "core/integer.h"
#include "ops/kernels/gemm/tile.h"

/* Reads four elements from each of LANES rows, and writes them as four vectors. Loading quads straight into
 * their places leaves only the shuffles that stay within a quad, which are the cheap ones. */
#if LANES == 16
#define WITHIN_QUADS(a, b, c, d) \
    QUAD(0, a, b, c, d), QUAD(4, a, b, c, d), QUAD(8, a, b, c, d), QUAD(12, a, b, c, d)
#elif LANES == 8
#define WITHIN_QUADS(a, b, c, d) QUAD(0, a, b, c, d), QUAD(4, a, b, c, d)
#else
#define WITHIN_QUADS(a, b, c, d) QUAD(0, a, b, c, d)
#endif
#define QUAD(first, a, b, c, d) (first) + (a), (first) + (b), (first) + (c), (first) + (d)
#define SHUFFLE_QUADS(x, y, a, b, c, d) \
    __builtin_shufflevector(x, y, WITHIN_QUADS(a, b, LANES + (c), LANES + (d)))

/* The quads at `from`, `stride` elements apart, side by side. */
ALWAYS_INLINE Vector load_quads(const float *from, int64_t stride) {
#if LANES == 16
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu2_m128(from + stride, from)),
                              _mm256_loadu2_m128(from + 3 * stride, from + 2 * stride), 1);
#elif LANES == 8
    return _mm256_loadu2_m128(from + stride, from);
#else
    (void)stride;
    return vector_load(from);
#endif
}

ALWAYS_INLINE void transpose_strip(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    Vector in[4];
    UNROLLED for (int row = 0; row < 4; row++) {
        in[row] = load_quads(from + row * from_stride, 4 * from_stride);
    }
    Vector low_first = SHUFFLE_QUADS(in[0], in[1], 0, 1, 0, 1);
    Vector high_first = SHUFFLE_QUADS(in[0], in[1], 2, 3, 2, 3);
    Vector low_second = SHUFFLE_QUADS(in[2], in[3], 0, 1, 0, 1);
    Vector high_second = SHUFFLE_QUADS(in[2], in[3], 2, 3, 2, 3);
    vector_store(to, SHUFFLE_QUADS(low_first, low_second, 0, 2, 0, 2));
    vector_store(to + to_stride, SHUFFLE_QUADS(low_first, low_second, 1, 3, 1, 3));
    vector_store(to + 2 * to_stride, SHUFFLE_QUADS(high_first, high_second, 0, 2, 0, 2));
    vector_store(to + 3 * to_stride, SHUFFLE_QUADS(high_first, high_second, 1, 3, 1, 3));
}

static void copy_elements(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            *matrix_from(to, row, column).data = *matrix_from(from, row, column).data;
        }
    }
}

/* A vector's worth of columns, for a cache line of each or for what is left of `rows`. */
ALWAYS_INLINE void transpose_lines(Matrix to, Matrix from, int64_t first, int64_t column, int64_t rows) {
    float *target = to.data + first * to.row_stride + column;
    const float *source = from.data + column * from.column_stride + first;
    UNROLLED for (int row = 0; row < LINE_FLOATS; row += 4) {
        if (first + row < rows) {
            transpose_strip(target + row * to.row_stride, to.row_stride, source + row, from.column_stride);
        }
    }
}

/* The rows of `to` and the columns of `from` are contiguous. The longer side is the outer loop, so that few
 * lines of either matrix are half done at any time. */
static void copy_transposing(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    int64_t whole_rows = rows / 4 * 4;
    int64_t whole_columns = columns / LANES * LANES;
    for (int64_t column = 0; rows < columns && column < whole_columns; column += LANES) {
        for (int64_t first = 0; first < whole_rows; first += LINE_FLOATS) {
            transpose_lines(to, from, first, column, whole_rows);
        }
    }
    for (int64_t first = 0; rows >= columns && first < whole_rows; first += LINE_FLOATS) {
        for (int64_t column = 0; column < whole_columns; column += LANES) {
            transpose_lines(to, from, first, column, whole_rows);
        }
    }
    if (whole_columns < columns) {
        copy_elements(matrix_transposed(matrix_from(to, 0, whole_columns)),
                      matrix_transposed(matrix_from(from, 0, whole_columns)), columns - whole_columns,
                      whole_rows);
    }
    if (whole_rows < rows) {
        copy_elements(matrix_from(to, whole_rows, 0), matrix_from(from, whole_rows, 0), rows - whole_rows,
                      columns);
    }
}

/* The rows of both are contiguous, and at least a vector long. */
static void copy_rows(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        float *target = to.data + row * to.row_stride;
        const float *source = from.data + row * from.row_stride;
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t start = smaller(column, columns - LANES);
            vector_store(target + start, vector_load(source + start));
        }
    }
}

void VARIANT(gemm_copy)(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    if (to.column_stride != 1 && to.row_stride == 1) {
        VARIANT(gemm_copy)(matrix_transposed(to), matrix_transposed(from), columns, rows);
    } else if (to.column_stride == 1 && from.column_stride == 1 && columns >= LANES) {
        copy_rows(to, from, rows, columns);
    } else if (to.column_stride == 1 && from.row_stride == 1) {
        copy_transposing(to, from, rows, columns);
    } else {
        copy_elements(to, from, rows, columns);
    }
}

void VARIANT(gemm_add)(Matrix to, Matrix from, Matrix addend, int64_t rows, int64_t columns) {
    if (!addend.data) {
        VARIANT(gemm_copy)(to, from, rows, columns);
        return;
    }
    const bool adjoin = to.column_stride == 1 && from.column_stride == 1 && addend.column_stride == 1;
    const int64_t whole = adjoin ? columns / LANES * LANES : 0;
    for (int64_t row = 0; row < rows; row++) {
        float *target = to.data + row * to.row_stride;
        const float *source = from.data + row * from.row_stride;
        const float *other = addend.data + row * addend.row_stride;
        for (int64_t column = 0; column < whole; column += LANES) {
            vector_store(target + column, vector_load(other + column) + vector_load(source + column));
        }
        for (int64_t column = whole; column < columns; column++) {
            target[column * to.column_stride] =
                other[column * addend.column_stride] + source[column * from.column_stride];
        }
    }
}

/* A few rows at a time, so that the processor can fetch ahead along both them and the panels. */
static void pack_rows(float *panels, int64_t panel_stride, Matrix from, int64_t rows, int64_t panel_count) {
    for (int64_t first = 0; first < rows; first += LINE_FLOATS) {
        const int64_t end = smaller(first + LINE_FLOATS, rows);
        for (int64_t panel = 0; panel < panel_count; panel++) {
            for (int64_t row = first; row < end; row++) {
                const float *source = from.data + row * from.row_stride + panel * TILE_COLUMNS;
                float *target = panels + panel * panel_stride + row * TILE_COLUMNS;
                UNROLLED for (int column = 0; column < TILE_COLUMNS; column += LANES) {
                    vector_store(target + column, vector_load(source + column));
                }
            }
        }
    }
}

void VARIANT(gemm_pack)(float *panels, int64_t panel_stride, Matrix from, int64_t rows, int64_t columns) {
    int64_t done = 0;
    if (from.column_stride == 1) {
        done = columns / TILE_COLUMNS;
        pack_rows(panels, panel_stride, from, rows, done);
    }
    for (int64_t panel = done; panel * TILE_COLUMNS < columns; panel++) {
        Matrix to = {panels + panel * panel_stride, TILE_COLUMNS, 1};
        int64_t width = smaller(columns - panel * TILE_COLUMNS, TILE_COLUMNS);
        if (width < TILE_COLUMNS) {
            memset(to.data, 0, rows * TILE_COLUMNS * sizeof(float));
        }
        VARIANT(gemm_copy)(to, matrix_from(from, 0, panel * TILE_COLUMNS), rows, width);
    }
}
