#include "parallel/layouts/layout.h"

#include "core/integer.h"

#include <string.h>

const Layout *layout_keep(LayoutPool *pool, const Layout *layout) {
    Layout key;
    memset(&key, 0, sizeof key); /* The padding is hashed too. */
    key.ranks = layout->ranks;
    key.rank = layout->rank;
    key.reduction = layout->partial.count ? layout->reduction : REDUCE_SUM;
    digits_unite(&key.partial, &layout->partial);
    memcpy(key.cuts, layout->cuts, layout->rank * sizeof *key.cuts);
    void **slot = table_slot(&pool->layouts, &key, sizeof key);
    if (!*slot) {
        *slot = arena_copy(pool->arena, &key, sizeof key);
    }
    return *slot;
}

const Layout *layout_whole(LayoutPool *pool, const Shape *shape, RankRange ranks) {
    Layout layout = {.ranks = ranks, .rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        layout.cuts[axis] = cut_whole(pool, shape->dims[axis]);
    }
    return layout_keep(pool, &layout);
}

const Layout *layout_on(LayoutPool *pool, const Layout *layout, RankRange ranks) {
    Layout moved = *layout;
    moved.ranks = ranks;
    return layout_keep(pool, &moved);
}

const Layout *layout_renumber(LayoutPool *pool, const Layout *layout, RankRange ranks, Renumbering *renumber,
                              const void *context) {
    Layout renumbered = *layout;
    renumbered.ranks = ranks;
    renumbered.partial = renumber(&layout->partial, context);
    for (int axis = 0; axis < layout->rank; axis++) {
        renumbered.cuts[axis] = cut_renumber(pool, layout->cuts[axis], renumber, context);
    }
    return layout_keep(pool, &renumbered);
}

const Layout *layout_reduced(LayoutPool *pool, const Layout *layout) {
    Layout reduced = *layout;
    reduced.partial = (Digits){0};
    return layout->partial.count ? layout_keep(pool, &reduced) : layout;
}

const Layout *layout_spread(LayoutPool *pool, const Layout *layout, const Digits *digits) {
    /* An outer dimension keeps blocks contiguous, so an inner one must be more even by this much to be
     * chosen. */
    const double preference = 1.02;
    Layout spread = *layout;
    int best = -1;
    double best_share = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        const Cut *finer = cut_refine(pool, layout->cuts[axis], digits);
        double share = (double)cut_longest(finer) / (double)larger(cut_longest(layout->cuts[axis]), 1);
        if (best < 0 || share * preference < best_share) {
            spread = *layout;
            spread.cuts[axis] = finer;
            best = axis;
            best_share = share;
        }
    }
    return best < 0 ? NULL : layout_keep(pool, &spread);
}

const Layout *layout_without_halo(LayoutPool *pool, const Layout *layout) {
    Layout plain = *layout;
    for (int axis = 0; axis < layout->rank; axis++) {
        const Cut *cut = layout->cuts[axis];
        plain.cuts[axis] = cut->halo.scale ? cut_plain(pool, cut->extent, &cut->digits) : cut;
    }
    return layout_has_halo(layout) ? layout_keep(pool, &plain) : layout;
}

static const Layout *find_reshape(LayoutPool *pool, const Layout *layout, const Shape *shape) {
    Layout reshaped = *layout;
    reshaped.rank = shape->rank;
    if (shape_count(shape) == 0) {
        memcpy(reshaped.cuts, layout_whole(pool, shape, layout->ranks)->cuts, sizeof reshaped.cuts);
        return layout_keep(pool, &reshaped);
    }
    const Cut *flat = cut_join(pool, layout->cuts, layout->rank);
    return flat && cut_split(pool, flat, shape->dims, shape->rank, reshaped.cuts)
               ? layout_keep(pool, &reshaped)
               : NULL;
}

const Layout *layout_reshape(LayoutPool *pool, const Layout *layout, const Shape *shape) {
    const Shape own = layout_shape(layout);
    if (shape_equal(&own, shape)) {
        return layout;
    }
    int64_t key[1 + MAX_RANK] = {(int64_t)(intptr_t)layout};
    memcpy(key + 1, shape->dims, shape->rank * sizeof *key);
    void **slot = table_slot(&pool->reshapes, key, (1 + shape->rank) * sizeof *key);
    if (!*slot) {
        const Layout *found = find_reshape(pool, layout, shape);
        *slot = (void *)(found ? found : layout);
    }
    return *slot == layout ? NULL : *slot;
}

Shape layout_shape(const Layout *layout) {
    Shape shape = {.rank = layout->rank};
    for (int axis = 0; axis < layout->rank; axis++) {
        shape.dims[axis] = layout->cuts[axis]->extent;
    }
    return shape;
}

Digits layout_cut_digits(const Layout *layout) {
    Digits digits = {0};
    for (int axis = 0; axis < layout->rank; axis++) {
        if (layout->cuts[axis]->digits.count) {
            digits_unite(&digits, &layout->cuts[axis]->digits);
        }
    }
    return digits;
}

Digits layout_replica_digits(const Layout *layout) {
    Digits used = layout_cut_digits(layout);
    digits_unite(&used, &layout->partial);
    return digits_unused(&used, layout->ranks.count);
}

bool layout_has_halo(const Layout *layout) {
    bool found = false;
    for (int axis = 0; axis < layout->rank; axis++) {
        found |= layout->cuts[axis]->halo.scale != 0;
    }
    return found;
}

bool layout_includes(const Layout *layout, int rank) {
    return rank >= layout->ranks.first && rank - layout->ranks.first < layout->ranks.count;
}

bool layout_is_first_holder(const Layout *layout, int rank) {
    const Digits replicas = layout_replica_digits(layout);
    return layout_includes(layout, rank) && digits_index(&replicas, rank - layout->ranks.first) == 0;
}

void layout_stripe(const Layout *layout, int axis, int rank, Stripe *stripe) {
    const Cut *cut = layout->cuts[axis];
    cut_stripe(cut, digits_index(&cut->digits, rank - layout->ranks.first), stripe);
}

Region layout_region(const Layout *layout, int rank) {
    Region region = {.rank = layout->rank};
    for (int axis = 0; axis < layout->rank; axis++) {
        layout_stripe(layout, axis, rank, &region.stripes[axis]);
    }
    return region;
}

Shape layout_block_shape(const Layout *layout, int rank) {
    Shape shape = {.rank = layout->rank};
    for (int axis = 0; axis < layout->rank; axis++) {
        Stripe stripe;
        layout_stripe(layout, axis, rank, &stripe);
        shape.dims[axis] = stripe_count(&stripe);
    }
    return shape;
}

int64_t layout_largest_block(const Layout *layout) {
    int64_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        count *= cut_longest(layout->cuts[axis]);
    }
    return count;
}
