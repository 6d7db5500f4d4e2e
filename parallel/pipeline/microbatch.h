/* A micro-batch is one more digit. With M of them, rank r in micro-batch m is the virtual rank r * M + m, so
 * the same layouts and moves serve, and accumulating is reducing over the last digit. */
#ifndef WEFT_PARALLEL_PIPELINE_MICROBATCH_H
#define WEFT_PARALLEL_PIPELINE_MICROBATCH_H

#include "parallel/layouts/layout.h"

static inline Digits microbatch_digit(int microbatches) {
    return digits_single(1, microbatches);
}

bool digits_have_microbatch(const Digits *digits, int microbatches);
bool layout_has_microbatch(const Layout *layout, int microbatches);

/* Whether both are cut into micro-batches, or neither is. */
bool layouts_share_microbatch(const Layout *a, const Layout *b, int microbatches);

/* Whether a move puts the micro-batches together into a value of the whole batch. */
bool move_collects(const Layout *from, const Layout *to, int microbatches);

/* For virtual ranks still, but with the whole batch in each micro-batch. */
const Layout *layout_without_microbatch(LayoutPool *pool, const Layout *layout);

/* For virtual ranks, and the same in every micro-batch. */
const Cut *cut_to_virtual(LayoutPool *pool, const Cut *cut, int microbatches);
const Layout *layout_to_virtual(LayoutPool *pool, const Layout *layout, int microbatches);

/* For real ranks, without the micro-batch's digit. */
Digits digits_to_real(const Digits *digits, int microbatches);
const Layout *layout_to_real(LayoutPool *pool, const Layout *layout, int microbatches);

/* Divides each micro-batch, which `samples` gives, as `cut` divides the whole. A micro-batch is then the same
 * samples however a node is cut. Either may be NULL, for no cut. */
const Cut *cut_within_microbatch(LayoutPool *pool, const Cut *cut, const Cut *samples);

#endif
