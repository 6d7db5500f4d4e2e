/* One thread's part of a sweep's call. */
#ifndef WEFT_OPS_KERNELS_SWEEP_SHARE_H
#define WEFT_OPS_KERNELS_SWEEP_SHARE_H

#include "ops/kernels/sweep/plan.h"

typedef struct {
    const Sweep *sweep;
    Shape space;
    int64_t strides[MAX_SWEEP_TENSORS][MAX_RANK]; /* For a port that has totals, those of the totals. */
    int64_t tile_strides[MAX_SWEEP_TENSORS][2];
    bool in_place[MAX_SWEEP_TENSORS]; /* An output is computed where it belongs, and needs no store. */
    uint32_t distant;                 /* The ports whose memory is fetched ahead, one bit each. */
    float *trays;
    /* The tile at hand. */
    int64_t position[MAX_RANK];
    int64_t rows;
    int64_t columns;
    char *tiles[MAX_SWEEP_TENSORS];
    const char *loaded[MAX_SWEEP_TENSORS]; /* The whole tile that an input's tray still holds, if any. */
    float *values[NOT_STORED + 1];
    BoundStage stages[MAX_STAGES];
} Share;

static inline float *share_tray(const Share *share, int index) {
    return share->trays + index * share->sweep->tray_elements;
}

/* Takes every tile of the share's space through the stages. */
void share_run(Share *share);

#endif
