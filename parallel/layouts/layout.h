/* Layouts: which elements of a tensor each rank holds. Like cuts, equal ones are the same pointer. */
#ifndef WEFT_PARALLEL_LAYOUT_H
#define WEFT_PARALLEL_LAYOUT_H

#include "core/graph.h"
#include "parallel/layouts/cut.h"

typedef struct {
    int32_t first;
    int32_t count;
} RankRange;

/* Ranks of the range that differ only in digits that the layout does not use hold the same values. */
typedef struct {
    RankRange ranks;
    int32_t rank; /* The tensor's number of dimensions. */
    Reduction reduction;
    Digits partial; /* The value is the reduction of the blocks of ranks that differ only in these. */
    const Cut *cuts[MAX_RANK];
} Layout;

const Layout *layout_keep(LayoutPool *pool, const Layout *layout);
const Layout *layout_whole(LayoutPool *pool, const Shape *shape, RankRange ranks);

/* The same blocks on another range of as many ranks. */
const Layout *layout_on(LayoutPool *pool, const Layout *layout, RankRange ranks);

/* On another range, with other digits in place of its own. */
const Layout *layout_renumber(LayoutPool *pool, const Layout *layout, RankRange ranks, Renumbering *renumber,
                              const void *context);

/* The same blocks, of a value that is not partial. */
const Layout *layout_reduced(LayoutPool *pool, const Layout *layout);

/* Each block divided further by `digits`, along the dimension that divides best. NULL for a scalar. */
const Layout *layout_spread(LayoutPool *pool, const Layout *layout, const Digits *digits);

/* With the same digits on each dimension, but blocks that do not overlap. */
const Layout *layout_without_halo(LayoutPool *pool, const Layout *layout);

/* The layout in which each rank holds the same elements of the reshaped tensor, or NULL if there is none. */
const Layout *layout_reshape(LayoutPool *pool, const Layout *layout, const Shape *shape);

Shape layout_shape(const Layout *layout);

/* All digits that cut the tensor, as a set. */
Digits layout_cut_digits(const Layout *layout);

/* The digits in which ranks that hold the same values differ. */
Digits layout_replica_digits(const Layout *layout);

bool layout_has_halo(const Layout *layout);

/* Whether the rank is in the layout's range. Outside it there is no block, not even of a scalar. */
bool layout_includes(const Layout *layout, int rank);

/* Whether the rank is the first of those that hold its block, and so the one to write it out. */
bool layout_is_first_holder(const Layout *layout, int rank);

/* For a rank that the layout includes. */
void layout_stripe(const Layout *layout, int axis, int rank, Stripe *stripe);
Region layout_region(const Layout *layout, int rank);
Shape layout_block_shape(const Layout *layout, int rank);

/* The elements of the largest block. */
int64_t layout_largest_block(const Layout *layout);

static inline int64_t layout_largest_bytes(const Layout *layout, const Value *value) {
    return layout_largest_block(layout) * dtype_size(value->dtype);
}

#endif
