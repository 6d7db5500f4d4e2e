/* The arithmetic of one band of rows. */
#include "ops/kernels/convolution/planar.h"

typedef struct {
    Vector sums[FILTERS][ACROSS];
} RowTile;

ALWAYS_INLINE void multiply_strip(RowTile *to, const Plan *plan, const float *inputs, const float *weights,
                                  int vectors) {
    RowTile tile = {0};
    for (int64_t term = 0; term < plan->terms; term++, weights += plan->filters) {
        const float *row = inputs + plan->offsets[term];
        Vector loaded[ACROSS];
        UNROLLED for (int vector = 0; vector < vectors; vector++) {
            loaded[vector] = vector_load(row + vector * LANES);
        }
        UNROLLED for (int filter = 0; filter < FILTERS; filter++) {
            UNROLLED for (int vector = 0; vector < vectors; vector++) {
                tile.sums[filter][vector] += weights[filter] * loaded[vector];
            }
        }
    }
    UNROLLED for (int index = 0; index < FILTERS * vectors; index++) {
        to->sums[index / vectors][index % vectors] = tile.sums[index / vectors][index % vectors];
    }
}

/* With `whole`, every row of the band exists, and the strip's vectors are complete and adjoin. */
ALWAYS_INLINE void store_strip(const Band *band, const RowTile *tiles, int64_t filter, Interval columns,
                               int rows, bool whole) {
    const int64_t *strides = band->tensor->strides;
    const int64_t step = whole ? 1 : strides[SPACE_AXIS + WIDTH];
    const int64_t row_stride = strides[SPACE_AXIS + HEIGHT];
    const int64_t width = columns.end - columns.start;
    const int64_t filters = smaller(band->tensor->shape.dims[CHANNEL_AXIS] - filter, FILTERS);
    const int64_t present = whole ? rows : smaller(band->rows, rows);
    const int points = rows > 1 ? MOST_POINTS : 1;
    for (int64_t index = 0; index < filters; index++) {
        float *to = band->data + (filter + index) * strides[CHANNEL_AXIS] + columns.start * step;
        for (int64_t vector = 0; vector * LANES < width; vector++) {
            Vector at_points[MOST_POINTS];
            Vector outputs[MOST_POINTS];
            UNROLLED for (int point = 0; point < points; point++) {
                at_points[point] = tiles[point].sums[index][vector];
            }
            outputs[0] = at_points[0];
            if (rows > 1) {
                collect(outputs, at_points, MOST_POINTS, rows);
            }
            UNROLLED for (int row = 0; row < rows; row++) {
                if (row < present) {
                    store_lanes(to + row * row_stride + vector * LANES * step, step,
                                whole ? LANES : width - vector * LANES, outputs[row]);
                }
            }
        }
    }
}

ALWAYS_INLINE void finish_strip(const Band *band, const RowTile *tiles, int64_t filter, Interval columns,
                                int rows) {
    if (columns_adjoin(band->tensor) && band->rows >= rows && (columns.end - columns.start) % LANES == 0) {
        store_strip(band, tiles, filter, columns, rows, true);
    } else {
        store_strip(band, tiles, filter, columns, rows, false);
    }
}

/* The strip after one that ends here. The last ones share their vectors evenly, since a single one cannot
 * hide the latency of its sums, and they step back rather than end in part of a vector. */
static Interval next_strip(int64_t end, int64_t width) {
    int64_t left = ceil_divide(width - end, LANES);
    if (left > ACROSS) {
        return (Interval){end, end + (left == ACROSS + 1 ? left / 2 : ACROSS) * LANES};
    }
    return (Interval){larger(width - left * LANES, 0), width};
}

void VARIANT(band_outputs)(const Plan *plan, const Band *band, Lookahead *lookahead) {
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    for (int64_t filter = 0; filter < plan->filters; filter += FILTERS) {
        for (Interval strip = {0, 0}; strip.end < width;) {
            strip = next_strip(strip.end, width);
            RowTile tiles[MOST_POINTS];
            for (int point = 0; point < plan->points; point++) {
                const float *inputs = band->inputs + point * band->point_stride + strip.start;
                const float *weights = plan->weights + point * plan->term_room * plan->filters + filter;
                lookahead_step(lookahead);
                if (strip.end - strip.start > 2 * LANES) {
                    multiply_strip(&tiles[point], plan, inputs, weights, 3);
                } else if (strip.end - strip.start > LANES) {
                    multiply_strip(&tiles[point], plan, inputs, weights, 2);
                } else {
                    multiply_strip(&tiles[point], plan, inputs, weights, 1);
                }
            }
            plan->rows == 1   ? finish_strip(band, tiles, filter, strip, 1)
            : plan->rows == 4 ? finish_strip(band, tiles, filter, strip, 4)
                              : finish_strip(band, tiles, filter, strip, 6);
        }
    }
}

/* A column of `present` vectors of outputs, of `count` lanes each, goes to the points. */
ALWAYS_INLINE void evaluate_column(float *to, int64_t point_stride, Matrix from, int64_t present,
                                   int64_t count, int rows) {
    Vector outputs[MOST_POINTS];
    Vector at_points[MOST_POINTS];
    const int points = rows > 1 ? MOST_POINTS : 1;
    UNROLLED for (int row = 0; row < rows; row++) {
        outputs[row] = row < present ? load_lanes(matrix_from(from, row, 0).data, from.column_stride, count)
                                     : vector_of(0);
    }
    at_points[0] = outputs[0];
    if (rows > 1) {
        evaluate(at_points, outputs, MOST_POINTS, rows);
    }
    UNROLLED for (int point = 0; point < points; point++) {
        vector_store(to + point * point_stride, at_points[point]);
    }
}

/* Takes one tile's filters of the band to the points. */
ALWAYS_INLINE void load_outputs(const Plan *plan, const Band *band, int64_t first, int rows) {
    const int64_t *strides = band->tensor->strides;
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    const int64_t point_stride = FILTERS * plan->row_stride;
    for (int64_t filter = first; filter < first + FILTERS; filter++) {
        const int64_t present = filter < band->tensor->shape.dims[CHANNEL_AXIS] ? band->rows : 0;
        const Matrix from = {band->data + (present ? filter * strides[CHANNEL_AXIS] : 0),
                             strides[SPACE_AXIS + HEIGHT], strides[SPACE_AXIS + WIDTH]};
        float *to = plan->outputs + (filter - first) * plan->row_stride;
        const int64_t whole = present >= rows && from.column_stride == 1 ? width / LANES * LANES : 0;
        for (int64_t column = 0; column < whole; column += LANES) {
            evaluate_column(to + column, point_stride, (Matrix){from.data + column, from.row_stride, 1}, rows,
                            LANES, rows);
        }
        for (int64_t column = whole; column < width; column += LANES) {
            evaluate_column(to + column, point_stride, matrix_from(from, 0, column), present, width - column,
                            rows);
        }
    }
}

ALWAYS_INLINE void add_dots(const Plan *plan, const float *inputs, const int64_t *offsets,
                            const float *outputs, int64_t width, float *sums) {
    RowTile tile = {0};
    for (int64_t column = 0; column < width; column += LANES) {
        Vector loaded[ACROSS];
        UNROLLED for (int term = 0; term < ACROSS; term++) {
            loaded[term] = vector_load(inputs + offsets[term] + column);
        }
        UNROLLED for (int filter = 0; filter < FILTERS; filter++) {
            Vector output = load_once(outputs + filter * plan->row_stride + column);
            UNROLLED for (int term = 0; term < ACROSS; term++) {
                tile.sums[filter][term] += output * loaded[term];
            }
        }
    }
    const int64_t term_stride = plan->filters * LANES;
    UNROLLED for (int index = 0; index < FILTERS * ACROSS; index++) {
        float *sum = sums + index / FILTERS * term_stride + index % FILTERS * LANES;
        vector_store(sum, vector_load(sum) + tile.sums[index % FILTERS][index / FILTERS]);
    }
}

void VARIANT(band_weights)(const Plan *plan, const Band *band, Lookahead *lookahead) {
    const int64_t width = band->tensor->shape.dims[SPACE_AXIS + WIDTH];
    for (int64_t filter = 0; filter < plan->filters; filter += FILTERS) {
        plan->rows == 1   ? load_outputs(plan, band, filter, 1)
        : plan->rows == 4 ? load_outputs(plan, band, filter, 4)
                          : load_outputs(plan, band, filter, 6);
        for (int point = 0; point < plan->points; point++) {
            for (int64_t term = 0; term < plan->terms; term += ACROSS) {
                lookahead_step(lookahead);
                add_dots(plan, band->inputs + point * band->point_stride, plan->offsets + term,
                         plan->outputs + point * FILTERS * plan->row_stride, width,
                         plan->weights + ((point * plan->term_room + term) * plan->filters + filter) * LANES);
            }
        }
    }
}
