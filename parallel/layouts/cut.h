/* Cuts: how one dimension is divided among ranks. They are interned in a canonical form, so equal ones are
 * the same pointer. */
#ifndef WEFT_PARALLEL_CUT_H
#define WEFT_PARALLEL_CUT_H

#include "core/region.h"
#include "core/rule.h"
#include "core/table.h"
#include "parallel/layouts/digits.h"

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

/* Where cuts and layouts are interned. Starts as layout_pool(arena). */
typedef struct {
    Arena *arena;
    Table cuts;
    Table layouts;
    Table reshapes; /* Answers that are asked for again and again. */
    Table moves;
    int microbatches; /* 1, unless its layouts are for virtual ranks. */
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

/* The same parts and halo, with other digits in place of each part's. */
typedef Digits Renumbering(const Digits *digits, const void *context);
const Cut *cut_renumber(LayoutPool *pool, const Cut *cut, Renumbering *renumber, const void *context);

/* The stripe of the block that has this index among digits_size(&cut->digits). */
void cut_stripe(const Cut *cut, int index, Stripe *stripe);

/* The length of the longest block. */
int64_t cut_longest(const Cut *cut);

#endif
