/* Layouts: which elements of a tensor each rank holds.
 *
 * Cuts and layouts are interned in a canonical form, so equal ones are the same pointer. */
#ifndef WEFT_PARALLEL_LAYOUT_H
#define WEFT_PARALLEL_LAYOUT_H

#include "core/region.h"
#include "core/rule.h"
#include "core/table.h"
#include "parallel/digits.h"

/* Index i of the p that the digits form has the block that starts at floor(i * extent / p). */
typedef struct {
    int64_t extent;
    Digits digits;
} Part;

/* One dimension, as the row-major product of its parts. With a halo, the one part is a factor of another
 * extent, and a rank holds what its block of that reaches through the window: neighbours then overlap. */
typedef struct {
    int64_t extent;
    Window halo;
    Digits digits; /* Those of all parts. */
    int part_count;
    Part parts[MAX_SPANS];
} Cut;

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

/* Where cuts and layouts are interned. Starts as layout_pool(arena). */
typedef struct {
    Arena *arena;
    Table cuts;
    Table layouts;
} LayoutPool;

LayoutPool layout_pool(Arena *arena);

/* NULL if the canonical form still has more than MAX_SPANS parts. */
const Cut *cut_of_parts(LayoutPool *pool, const Part *parts, int count);
const Cut *cut_whole(LayoutPool *pool, int64_t extent);
const Cut *cut_plain(LayoutPool *pool, int64_t extent, const Digits *digits);

/* What a dimension of `extent` must hold for a factor with the plain cut `factor`. */
const Cut *cut_with_halo(LayoutPool *pool, int64_t extent, const Cut *factor, Window window);

/* The cut of the dimensions' row-major product, or NULL. */
const Cut *cut_join(LayoutPool *pool, const Cut *const *cuts, int count);

/* The reverse: false if no cuts of these extents hold the same elements. */
bool cut_split(LayoutPool *pool, const Cut *cut, const int64_t *extents, int count, const Cut **cuts);

/* Divides every block further, by `digits`, so that each new block lies within the old one. */
const Cut *cut_refine(LayoutPool *pool, const Cut *cut, const Digits *digits);

/* The stripe of the block that has this index among digits_size(&cut->digits). */
void cut_stripe(const Cut *cut, int index, Stripe *stripe);

/* The length of the longest block. */
int64_t cut_longest(const Cut *cut);

const Layout *layout_keep(LayoutPool *pool, const Layout *layout);
const Layout *layout_whole(LayoutPool *pool, const Shape *shape, RankRange ranks);

/* The same blocks, of a value that is not partial. */
const Layout *layout_reduced(LayoutPool *pool, const Layout *layout);

/* The layout in which each rank holds the same elements of the reshaped tensor, or NULL if there is none. */
const Layout *layout_reshape(LayoutPool *pool, const Layout *layout, const Shape *shape);

Shape layout_shape(const Layout *layout);

/* All digits that cut the tensor, as a set. */
Digits layout_cut_digits(const Layout *layout);

bool layout_has_halo(const Layout *layout);

/* Whether the rank is in the layout's range. Outside it there is no block, not even of a scalar. */
bool layout_includes(const Layout *layout, int rank);

/* Whether the rank is the first of those that hold its block, and so the one to write it out. */
bool layout_is_first_holder(const Layout *layout, int rank);

/* For a rank that the layout includes. */
Region layout_region(const Layout *layout, int rank);
Shape layout_block_shape(const Layout *layout, int rank);

/* The elements of the largest block. */
int64_t layout_largest_block(const Layout *layout);

#endif
