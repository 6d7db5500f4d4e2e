/* The truths for four keys are transposed together, as if they were one number. */
#include "ops/kernels/attention/panel.h"

#include <limits.h>

enum { KEYS_IN_WORD = sizeof(float) };

void VARIANT(load_kept)(const Head *head, const Workspace *space, const Panel *panel) {
    const Truths *kept = &head->kept;
    const int64_t queries = smaller(head->queries - panel->query, PANEL);
    for (int64_t query = 0; query < queries; query++) {
        const uint8_t *from = kept->data + (panel->query + query) * kept->row_stride +
                              (panel->chunk + panel->first) * kept->column_stride;
        uint8_t *to = (uint8_t *)at(space->kept_rows, query, 0);
        if (kept->column_stride == 1) {
            memcpy(to, from, (size_t)panel->count);
            continue;
        }
        for (int64_t key = 0; key < panel->count; key++) {
            to[key] = from[key * kept->column_stride];
        }
    }
    load_block(space->kept, space->kept_rows, 0, queries, ceil_divide(panel->count, KEYS_IN_WORD));
}

void VARIANT(drop_weights)(const Workspace *space, const Panel *panel, Matrix block) {
    const Matrix numbers = in_block(block, panel->first, panel->column);
    const Matrix kept = space->kept;
    for (int64_t key = 0, count = panel->count; key < count; key++) {
        const int32_t bit = 1 << key % KEYS_IN_WORD * CHAR_BIT;
        UNROLLED for (int column = 0; column < PANEL; column += LANES) {
            const VectorMask stays =
                ((VectorMask)vector_load(at(kept, key / KEYS_IN_WORD, column)) & bit) != 0;
            float *place = at(numbers, key, column);
            vector_store(place, vector_select(stays, vector_load(place), vector_of(0)));
        }
    }
}
