#include "ops/kernels/attention/mask.h"

#include <math.h>

/* A bias this far below its row's highest leaves no weight, whatever the score. It is measured from there,
 * since a row that is -FLT_MAX throughout weighs all its keys alike. */
static const float MASKING_GAP = 1e30F;

static float highest_of(const float *row, int64_t count) {
    Vector highest = vector_of(-INFINITY);
    for (int64_t key = 0; key < count; key += LANES) {
        highest = NATIVE_MAXIMUM(highest, vector_load(row + key));
    }
    float result = -INFINITY;
    for (int lane = 0; lane < LANES; lane++) {
        result = highest[lane] > result ? highest[lane] : result;
    }
    return result;
}

/* The narrowest range that has every flagged key of `within`. */
static KeyRange flagged_range(const int32_t *flags, KeyRange within) {
    while (within.first < within.end && !flags[within.first]) {
        within.first++;
    }
    while (within.first < within.end && !flags[within.end - 1]) {
        within.end--;
    }
    return within;
}

static Coverage survey_chunk(Matrix bias, const float *floors, int64_t rows, int64_t keys) {
    int32_t live[CHUNK_KEYS] = {0};
    int32_t biased[CHUNK_KEYS] = {0};
    for (int64_t key = 0; key < keys; key += LANES) {
        VectorMask any_live = {0};
        VectorMask any_biased = {0};
        for (int64_t row = 0; row < rows; row++) {
            Vector x = vector_load(matrix_from(bias, row, key).data);
            any_live |= ~((x < floors[row]) | (x == -INFINITY));
            any_biased |= x != 0;
        }
        memcpy(live + key, &any_live, sizeof any_live);
        memcpy(biased + key, &any_biased, sizeof any_biased);
    }
    KeyRange range = flagged_range(live, (KeyRange){0, (uint8_t)keys});
    return (Coverage){.live = range, .biased = flagged_range(biased, range)};
}

void VARIANT(survey_bias)(const Head *head, Workspace *space) {
    if (!head->bias || head->bias->data == space->surveyed) {
        return;
    }
    space->surveyed = head->bias->data;
    Coverage *coverage = space->coverage;
    const int64_t queries = head->bias->row_stride ? head->queries : 1;
    const int64_t padded = round_up(head->keys, LANES);
    for (int64_t query = 0; query < queries; query += PANEL) {
        const int64_t rows = smaller(queries - query, PANEL);
        float floors[PANEL];
        VARIANT(gemm_copy)(space->bias_rows, matrix_from(*head->bias, query, 0), rows, head->keys);
        for (int64_t row = 0; row < rows; row++) {
            float *elements = matrix_from(space->bias_rows, row, 0).data;
            for (int64_t key = head->keys; key < padded; key++) {
                elements[key] = -INFINITY;
            }
            floors[row] = highest_of(elements, padded) - MASKING_GAP;
        }
        for (int64_t key = 0; key < head->keys; key += CHUNK_KEYS) {
            *coverage++ = survey_chunk(matrix_from(space->bias_rows, 0, key), floors, rows,
                                       smaller(head->keys - key, CHUNK_KEYS));
        }
    }
}
