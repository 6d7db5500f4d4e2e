/* Finding which scores a bias masks. For *_simd.c files. */
#ifndef WEFT_OPS_KERNELS_ATTENTION_MASK_H
#define WEFT_OPS_KERNELS_ATTENTION_MASK_H

#include "core/integer.h"
#include "ops/kernels/attention/head.h"
#include "ops/kernels/gemm/tile.h"

/* A narrow panel follows the edge of a mask closely. */
enum {
    PANEL_VECTORS = TILE_COLUMNS > (int)WIDEST_PANEL ? WIDEST_PANEL / LANES : TILE_VECTORS,
    PANEL = PANEL_VECTORS * LANES
};

/* Fills the workspace's coverage, unless the last head had the same bias. */
void VARIANT(survey_bias)(const Head *head, Workspace *space);

/* For the panel and the chunk that start at this query and key. */
ALWAYS_INLINE Coverage coverage_at(const Head *head, const Workspace *space, int64_t query, int64_t key) {
    if (!head->bias) {
        return (Coverage){.live = {0, (uint8_t)smaller(head->keys - key, CHUNK_KEYS)}};
    }
    int64_t panel = head->bias->row_stride ? query / PANEL : 0;
    return space->coverage[panel * ceil_divide(head->keys, CHUNK_KEYS) + key / CHUNK_KEYS];
}

#endif
