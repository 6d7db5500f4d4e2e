#include "ops/composites/attention.h"
#include "ops/kernels/attention/panel.h"

#include <math.h>

enum { PEAK, SUM, MEAN }; /* The rows of a workspace's numbers. */

ALWAYS_INLINE void multiply_strips(Gemm gemm, int64_t row, int64_t end, int vectors, int rows) {
    Tile tile = {0};
    for (; row < end; row += rows) {
        for (int64_t column = 0; column < gemm.columns; column += PANEL) {
            Gemm part = gemm;
            part.left = matrix_from(gemm.left, row, 0);
            part.right = matrix_from(gemm.right, 0, column);
            part.result = matrix_from(gemm.result, row, column);
            part.addend = addend_from(gemm.addend, row, column);
            tile_multiply(&tile, rows, vectors, part);
        }
    }
    tile_finish(&tile, rows, vectors);
}

/* For matrices in the workspace, which need no packing. It writes so many vectors of each panel. */
ALWAYS_INLINE void multiply(Gemm gemm, int vectors) {
    for (int64_t row = 0; row < gemm.rows;) {
        const Strips strips = strips_from(row, gemm.rows);
        WITH_CONSTANT_ROWS(strips.rows, multiply_strips, gemm, row, strips.end, vectors);
        row = strips.end;
    }
}

ALWAYS_INLINE void multiply_panel(const Panel *panel, Gemm gemm) {
    gemm.columns = PANEL;
    if (panel->half) {
        multiply(gemm, PANEL_VECTORS / 2);
    } else {
        multiply(gemm, PANEL_VECTORS);
    }
}

static int64_t panel_width(const Panel *panel) {
    return panel->half ? PANEL / 2 : PANEL;
}

ALWAYS_INLINE Matrix from_row(Matrix matrix, int64_t row) {
    return matrix_from((Matrix){matrix.data, matrix.row_stride, 1}, row, 0);
}

/* Multiplies a vector's worth of columns, each by its own factor. */
ALWAYS_INLINE void scale_columns(Matrix matrix, int64_t rows, int64_t column, Vector factors) {
    for (int64_t row = 0; row < rows; row++) {
        vector_store(at(matrix, row, column), vector_load(at(matrix, row, column)) * factors);
    }
}

static void scale_all(Matrix matrix, int64_t rows, int64_t columns, float factor) {
    for (int64_t column = 0; column < columns; column += LANES) {
        scale_columns(matrix, rows, column, vector_of(factor));
    }
}

static void load_keys(const Head *head, Workspace *space) {
    VARIANT(survey_bias)(head, space);
    VARIANT(gemm_copy)(space->key, head->operands[ATTENTION_KEY], head->keys, head->depth);
    VARIANT(gemm_copy)(space->value, head->operands[ATTENTION_VALUE], head->keys, head->width);
}

static void load_queries(const Head *head, const Workspace *space, int64_t query, int64_t count) {
    load_block(space->query, head->operands[ATTENTION_QUERY], query, count, head->depth);
    scale_all(space->query, head->depth, count, head->scale);
}

static Panel panel_at(const Head *head, const Workspace *space, int64_t query, int64_t chunk) {
    Coverage coverage = coverage_at(head, space, query, chunk);
    return (Panel){.query = query,
                   .column = query % BLOCK_QUERIES,
                   .chunk = chunk,
                   .first = coverage.live.first,
                   .count = coverage.live.end - coverage.live.first,
                   .biased = coverage.biased,
                   .half = head->queries - query <= PANEL / 2};
}

/* scores [keys, panel] = rows [keys, features] block [features, panel] */
static void compare(const Panel *panel, Matrix scores, Matrix rows, Matrix block, int64_t features) {
    if (features == 0) {
        fill(in_block(scores, panel->first, panel->column), panel->count, PANEL, 0);
        return;
    }
    multiply_panel(panel, (Gemm){.rows = panel->count,
                                 .depth = features,
                                 .left = from_row(rows, panel->chunk + panel->first),
                                 .right = in_block(block, 0, panel->column),
                                 .result = in_block(scores, panel->first, panel->column)});
}

/* block [features, panel] += rows' [features, keys] weights [keys, panel] */
static void mix(const Panel *panel, Matrix block, Matrix rows, Matrix weights, int64_t features) {
    multiply_panel(panel, (Gemm){.rows = features,
                                 .depth = panel->count,
                                 .left = matrix_transposed(from_row(rows, panel->chunk + panel->first)),
                                 .right = in_block(weights, panel->first, panel->column),
                                 .result = in_block(block, 0, panel->column),
                                 .addend = in_block(block, 0, panel->column)});
}

static void compute_scores(const Head *head, const Workspace *space, const Panel *panel) {
    compare(panel, space->scores, space->key, space->query, head->depth);
    const int64_t biased = panel->biased.end - panel->biased.first;
    if (biased == 0) {
        return;
    }
    const Matrix bias = space->bias;
    const Matrix scores = in_block(space->scores, panel->biased.first, panel->column);
    load_block(bias, matrix_from(*head->bias, 0, panel->chunk + panel->biased.first), panel->query,
               smaller(head->queries - panel->query, PANEL), biased);
    for (int64_t key = 0; key < biased; key++) {
        UNROLLED for (int column = 0; column < PANEL; column += LANES) {
            vector_store(at(scores, key, column),
                         vector_load(at(scores, key, column)) + vector_load(at(bias, key, column)));
        }
    }
}

/* Of a score that is not above the peak. */
ALWAYS_INLINE Vector weight_of(Vector score, Vector peak) {
    return vector_small_power((score - peak) * (float)M_LOG2E);
}

/* What is taken from the scores: their peak, or 0 while all are masked. */
ALWAYS_INLINE Vector shift_for(Vector peak) {
    return vector_select(peak == -INFINITY, vector_of(0), peak);
}

/* Turns a vector's worth of columns into powers of their highest score so far, and brings what earlier chunks
 * have added up to the same peak. */
static void exponentiate(const Head *head, const Workspace *space, const Panel *panel, int64_t column) {
    const Matrix scores = in_block(space->scores, panel->first, column);
    const int64_t count = panel->count;
    const Vector old_peak = vector_load(at(space->numbers, PEAK, column));
    Vector peak = old_peak;
    Vector other_peak = vector_load(at(scores, count - 1, 0));
    for (int64_t key = 0; key + 1 < count; key += 2) {
        peak = NATIVE_MAXIMUM(peak, vector_load(at(scores, key, 0)));
        other_peak = NATIVE_MAXIMUM(other_peak, vector_load(at(scores, key + 1, 0)));
    }
    peak = NATIVE_MAXIMUM(peak, other_peak);
    const Vector shift = shift_for(peak);
    Vector sum = {0};
    for (int64_t key = 0; key < count; key++) {
        Vector power = weight_of(vector_load(at(scores, key, 0)), shift);
        vector_store(at(scores, key, 0), power);
        sum += power;
    }
    const Vector decay = weight_of(old_peak, shift);
    vector_store(at(space->numbers, PEAK, column), peak);
    vector_store(at(space->numbers, SUM, column), vector_load(at(space->numbers, SUM, column)) * decay + sum);
    if (panel->chunk > 0) {
        scale_columns(space->result, head->width, column, decay);
    }
}

static void store_outputs(const Head *head, const Workspace *space, int64_t query, int64_t count) {
    for (int64_t column = 0; column < count; column += LANES) {
        float *peaks = at(space->numbers, PEAK, column);
        float *sums = at(space->numbers, SUM, column);
        vector_store(peaks, shift_for(vector_load(peaks)));
        vector_store(sums, vector_select(vector_load(sums) == 0, vector_of(1), vector_load(sums)));
        scale_columns(space->result, head->width, column, 1 / vector_load(sums));
    }
    const Matrix numbers = matrix_transposed(space->numbers);
    VARIANT(gemm_copy)
    (matrix_from(head->results[ATTENTION_OUTPUT], query, 0), matrix_transposed(space->result), count,
     head->width);
    VARIANT(gemm_copy)
    (matrix_from(head->results[ATTENTION_PEAK], query, 0), matrix_from(numbers, 0, PEAK), count, 1);
    VARIANT(gemm_copy)
    (matrix_from(head->results[ATTENTION_SUM], query, 0), matrix_from(numbers, 0, SUM), count, 1);
}

static void forward(const Head *head, Workspace *space) {
    load_keys(head, space);
    for (int64_t query = head->piece * BLOCK_QUERIES; query < head->queries;
         query += head->pieces * BLOCK_QUERIES) {
        const int64_t count = smaller(head->queries - query, BLOCK_QUERIES);
        load_queries(head, space, query, count);
        fill(space->result, head->width, round_up(count, PANEL), 0);
        fill(matrix_from(space->numbers, PEAK, 0), 1, BLOCK_QUERIES, -INFINITY);
        fill(matrix_from(space->numbers, SUM, 0), 1, BLOCK_QUERIES, 0);
        for (int64_t chunk = 0; chunk < head->keys; chunk += CHUNK_KEYS) {
            for (int64_t column = 0; column < count; column += PANEL) {
                const Panel panel = panel_at(head, space, query + column, chunk);
                if (panel.count == 0) {
                    continue;
                }
                compute_scores(head, space, &panel);
                for (int lane = 0; lane < panel_width(&panel); lane += LANES) {
                    exponentiate(head, space, &panel, column + lane);
                }
                if (head->kept.data) {
                    VARIANT(load_kept)(head, space, &panel);
                    VARIANT(drop_weights)(space, &panel, space->scores);
                }
                mix(&panel, space->result, space->value, space->scores, head->width);
            }
        }
        store_outputs(head, space, query, count);
    }
}

/* Turns the scores into weights, and the weights' gradient into that of the scores. */
static void differentiate_softmax(const Workspace *space, const Panel *panel, int64_t column) {
    const Matrix scores = in_block(space->scores, panel->first, column);
    const Matrix gradient = in_block(space->score_gradient, panel->first, column);
    const Vector peak = vector_load(at(space->numbers, PEAK, column));
    const Vector share = 1 / vector_load(at(space->numbers, SUM, column));
    const Vector mean = vector_load(at(space->numbers, MEAN, column));
    const int64_t count = panel->count;
    for (int64_t key = 0; key < count; key++) {
        Vector weight = weight_of(vector_load(at(scores, key, 0)), peak) * share;
        vector_store(at(scores, key, 0), weight);
        vector_store(at(gradient, key, 0), weight * (vector_load(at(gradient, key, 0)) - mean));
    }
}

static bool reaches(const Panel *panel, int64_t first, int64_t end) {
    return panel->count && panel->first < end && first < panel->first + panel->count;
}

/* Clears what a panel left stale among the keys from `first` up to `end`. */
static void clear_masked(const Workspace *space, const Panel *panel, int64_t first, int64_t end) {
    if (panel->first <= first && end <= panel->first + panel->count) {
        return;
    }
    for (int64_t key = first; key < end; key++) {
        if (!reaches(panel, key, key + 1)) {
            fill(matrix_from(space->scores, key, panel->column), 1, PANEL, 0);
            fill(matrix_from(space->score_gradient, key, panel->column), 1, PANEL, 0);
        }
    }
}

/* Some of a chunk's keys, and the queries of the block that attend to them. */
typedef struct {
    int64_t chunk;
    int64_t key; /* The first, in the chunk. */
    int64_t keys;
    int64_t column; /* The first query, in the block. */
    int64_t queries;
} Reach;

/* gradient [keys, features] += weights [keys, queries] rows [queries, features] */
static void gather(const Reach *reach, Matrix gradient, Matrix weights, Matrix rows, int64_t features) {
    multiply((Gemm){.rows = reach->keys,
                    .columns = features,
                    .depth = reach->queries,
                    .left = in_block(weights, reach->key, reach->column),
                    .right = from_row(rows, reach->column),
                    .result = from_row(gradient, reach->chunk + reach->key),
                    .addend = from_row(gradient, reach->chunk + reach->key)},
             PANEL_VECTORS);
}

/* Of one strip of a chunk's keys. What the panels in between left stale is cleared. */
static Reach reach_of_strip(const Head *head, const Workspace *space, const Panel *panels, int count,
                            int64_t key) {
    const int64_t chunk = panels->chunk;
    const int64_t end = smaller(key + TILE_ROWS, head->keys - chunk);
    for (; count > 0 && !reaches(panels, key, end); count--) {
        panels++;
    }
    while (count > 0 && !reaches(&panels[count - 1], key, end)) {
        count--;
    }
    for (int index = 0; index < count; index++) {
        clear_masked(space, &panels[index], key, end);
    }
    return (Reach){.chunk = chunk,
                   .key = key,
                   .keys = end - key,
                   .column = count ? panels->column : 0,
                   .queries = count ? smaller(count * PANEL, head->queries - panels->query) : 0};
}

static void gather_both(const Head *head, const Workspace *space, const Reach *reach) {
    if (reach->queries > 0) {
        gather(reach, space->value_gradient, space->scores, space->cotangent_rows, head->width);
        gather(reach, space->key_gradient, space->score_gradient, space->query_rows, head->depth);
    }
}

/* Adds to the gradients of a chunk's keys and values. Strips that the same queries reach go together. */
static void gather_chunk(const Head *head, const Workspace *space, const Panel *panels, int count) {
    Reach reach = reach_of_strip(head, space, panels, count, 0);
    for (int64_t key = TILE_ROWS; key < smaller(head->keys - reach.chunk, CHUNK_KEYS); key += TILE_ROWS) {
        const Reach next = reach_of_strip(head, space, panels, count, key);
        if (next.column == reach.column && next.queries == reach.queries) {
            reach.keys += next.keys;
        } else {
            gather_both(head, space, &reach);
            reach = next;
        }
    }
    gather_both(head, space, &reach);
}

static void backward_chunk(const Head *head, const Workspace *space, int64_t query, int64_t chunk) {
    Panel panels[BLOCK_QUERIES / PANEL];
    int count = 0;
    for (; count < COUNT_OF(panels) && query + count * PANEL < head->queries; count++) {
        Panel *panel = &panels[count];
        *panel = panel_at(head, space, query + count * PANEL, chunk);
        if (panel->count == 0) {
            continue;
        }
        compute_scores(head, space, panel);
        compare(panel, space->score_gradient, space->value, space->cotangent, head->width);
        if (head->kept.data) {
            VARIANT(load_kept)(head, space, panel);
            VARIANT(drop_weights)(space, panel, space->score_gradient);
        }
        for (int lane = 0; lane < panel_width(panel); lane += LANES) {
            differentiate_softmax(space, panel, panel->column + lane);
        }
        if (head->kept.data) {
            VARIANT(drop_weights)(space, panel, space->scores);
        }
        mix(panel, space->result, space->key, space->score_gradient, head->depth);
    }
    if (count > 0) {
        gather_chunk(head, space, panels, count);
    }
}

static void load_cotangents(const Head *head, const Workspace *space, int64_t query, int64_t count) {
    load_block(space->cotangent, head->operands[ATTENTION_COTANGENT], query, count, head->width);
    VARIANT(gemm_copy)
    (space->cotangent_rows, matrix_from(head->operands[ATTENTION_COTANGENT], query, 0), count, head->width);
    VARIANT(gemm_copy)(space->query_rows, matrix_transposed(space->query), count, head->depth);
    for (int row = PEAK; row <= MEAN; row++) {
        load_block(matrix_from(space->numbers, row, 0), head->operands[ATTENTION_SAVED_PEAK + row], query,
                   count, 1);
    }
}

static void store_gradient(const Head *head, Matrix to, Matrix from, int64_t rows, int64_t columns) {
    VARIANT(gemm_add)(to, from, head->accumulate ? to : (Matrix){0}, rows, columns);
}

static void backward(const Head *head, Workspace *space) {
    load_keys(head, space);
    fill(space->query_rows, BLOCK_QUERIES, round_up(head->depth, PANEL),
         0); /* Stale padding could be subnormal, and slow. */
    fill(space->cotangent_rows, BLOCK_QUERIES, round_up(head->width, PANEL), 0);
    fill(space->key_gradient, head->keys, round_up(head->depth, PANEL), 0);
    fill(space->value_gradient, head->keys, round_up(head->width, PANEL), 0);
    for (int64_t query = 0; query < head->queries; query += BLOCK_QUERIES) {
        const int64_t count = smaller(head->queries - query, BLOCK_QUERIES);
        load_queries(head, space, query, count);
        load_cotangents(head, space, query, count);
        fill(space->result, head->depth, round_up(count, PANEL), 0);
        for (int64_t chunk = 0; chunk < head->keys; chunk += CHUNK_KEYS) {
            backward_chunk(head, space, query, chunk);
        }
        scale_all(space->result, head->depth, count, head->scale);
        store_gradient(head, matrix_from(head->results[ATTENTION_QUERY], query, 0),
                       matrix_transposed(space->result), count, head->depth);
    }
    store_gradient(head, head->results[ATTENTION_KEY], space->key_gradient, head->keys, head->depth);
    store_gradient(head, head->results[ATTENTION_VALUE], space->value_gradient, head->keys, head->width);
}

const HeadKernels VARIANT(head_kernels) = {.forward = forward, .backward = backward};
