#include "parallel/moves/move.h"

#include "core/integer.h"
#include "parallel/moves/route.h"
#include "parallel/pipeline/microbatch.h"

enum {
    SMALL_BLOCK = 1024, /* Elements that take less time than a message's latency, so fewer steps win. */
    SMALL_FAN = 8,      /* How many ranks combine such a block in one step. */
};

const char *move_kind_name(MoveKind kind) {
    static const char *const NAMES[] = {"local",      "all_gather", "all_reduce", "reduce_scatter",
                                        "all_to_all", "halo",       "send"};
    return NAMES[kind];
}

int64_t move_received(const Layout *from, const Layout *to, int rank) {
    int64_t needed = layout_includes(to, rank) ? digits_size(&from->partial) / digits_size(&to->partial) : 0;
    int64_t held = needed && layout_includes(from, rank);
    for (int axis = 0; needed && axis < to->rank; axis++) {
        Stripe source;
        Stripe target;
        layout_stripe(to, axis, rank, &target);
        needed *= stripe_count(&target);
        if (held) {
            layout_stripe(from, axis, rank, &source);
            held *= overlap_count(&source, &target);
        }
    }
    return needed ? needed - held : 0;
}

/* What follows the leading digits that two indices share. */
static Digits after_common_lead(Digits own, Digits other) {
    while (own.count && other.count) {
        const Digit a = own.items[0];
        const Digit b = other.items[0];
        const int size = (int)greatest_common_divisor(a.size, b.size);
        if (a.stride * a.size != b.stride * b.size || size == 1) {
            break;
        }
        Digits leading;
        digits_split((Digits[]){own}, size, &leading, &own);
        digits_split((Digits[]){other}, size, &leading, &other);
    }
    return own;
}

/* The source's digits but those whose blocks the target's lie within. Parts line up while their extents
 * agree, and at the first that do not, as far as both divide evenly. */
static Digits crossed_digits(const Cut *from, const Cut *to) {
    Digits crossed = {0};
    bool aligned = !to->halo.scale;
    for (int index = 0; index < from->part_count && from != to; index++) {
        const Part *own = &from->parts[index];
        const Part *other = aligned && index < to->part_count ? &to->parts[index] : NULL;
        Digits rest = other ? after_common_lead(own->digits, other->digits) : own->digits;
        const int shared = digits_size(&own->digits) / digits_size(&rest);
        aligned = other && other->extent == own->extent;
        if (other && !aligned) {
            const int64_t even =
                greatest_common_divisor(shared, greatest_common_divisor(own->extent, other->extent));
            Digits leading;
            rest = digits_split(&own->digits, (int)even, &leading, &rest) ? rest : own->digits;
        }
        digits_extend(&crossed, &rest);
    }
    return crossed;
}

Digits move_group(const Layout *from, const Layout *to) {
    Digits group = route_reduced_digits(from, to);
    for (int axis = 0; axis < from->rank; axis++) {
        Digits crossed = crossed_digits(from->cuts[axis], to->cuts[axis]);
        digits_unite(&group, &crossed);
    }
    return group;
}

static MoveKind classify(const Layout *from, const Layout *to, const MoveSummary *summary) {
    const Digits cutting = layout_cut_digits(to);
    const bool gathers = digits_independent(&summary->group, &cutting);
    if (!summary->all_received) {
        return MOVE_LOCAL;
    }
    if (from->ranks.first != to->ranks.first || from->ranks.count != to->ranks.count) {
        return MOVE_SEND;
    }
    if (!digits_equal(&from->partial, &to->partial)) {
        return gathers ? MOVE_ALL_REDUCE : MOVE_REDUCE_SCATTER;
    }
    if (layout_has_halo(to)) {
        return MOVE_HALO;
    }
    return gathers ? MOVE_ALL_GATHER : MOVE_ALL_TO_ALL;
}

/* What the rank holds in its other micro-batches, it does not receive. */
static int64_t received_in_collecting(const Layout *from, const Layout *to, int rank, int microbatches) {
    const Shape block = layout_block_shape(to, rank);
    const int64_t needed = shape_count(&block) * (digits_size(&from->partial) / digits_size(&to->partial));
    int64_t received = needed;
    for (int microbatch = 0; microbatch < microbatches; microbatch++) {
        received -= needed - move_received(from, to, rank - rank % microbatches + microbatch);
    }
    return received;
}

const MoveSummary *move_summary(LayoutPool *pool, const Layout *from, const Layout *to) {
    const Layout *key[] = {from, to};
    void **slot = table_slot(&pool->moves, key, sizeof key);
    if (!*slot) {
        MoveSummary *summary = ARENA_NEW(pool->arena, MoveSummary);
        summary->group = move_group(from, to);
        const bool local = !summary->group.count && from->ranks.first == to->ranks.first &&
                           from->ranks.count == to->ranks.count;
        const bool collects = move_collects(from, to, pool->microbatches);
        for (int first = pool->microbatches - 1; !local && first >= 0 && !summary->all_received; first--) {
            for (int member = first; member < to->ranks.count; member += pool->microbatches) {
                const int rank = to->ranks.first + member;
                const int64_t received = collects ? received_in_collecting(from, to, rank, pool->microbatches)
                                                  : move_received(from, to, rank);
                summary->most_received = larger(summary->most_received, received);
                summary->all_received += received;
            }
            first = collects ? 0 : first;
        }
        summary->kind = classify(from, to, summary);
        *slot = summary;
    }
    return *slot;
}

/* The least significant digit, or a piece of it of about SMALL_FAN values. */
static Digits small_fan(const Digits *digits) {
    Digit last = digits->items[digits->count - 1];
    int size = (int)smaller(last.size, SMALL_FAN);
    while (last.size % size != 0 && size > 1) {
        size--;
    }
    return digits_single(last.stride, size > 1 ? size : last.size);
}

/* The next layout on the way to reducing `from`, or NULL if the rest is best done in the last step. */
static const Layout *reduction_step(LayoutPool *pool, const Layout *from, const Layout *to, int node_size) {
    const int64_t held = layout_largest_block(from);
    const int64_t needed = layout_largest_block(to);
    const int terms = digits_size(&from->partial);
    const bool small = held <= SMALL_BLOCK;
    Digits now = small && terms > SMALL_FAN ? small_fan(&from->partial)
                                            : digits_within(&from->partial, from->ranks.count, node_size);
    now = now.count && (!small || terms > SMALL_FAN) ? now : from->partial;
    const bool cheap = small ? needed <= SMALL_BLOCK : (double)needed * terms <= (double)(held + needed);
    if (digits_size(&now) == terms && cheap && !layout_has_halo(to) && from->ranks.first == to->ranks.first) {
        return NULL;
    }
    Layout next = *from;
    next.partial = digits_without(&from->partial, &now, from->ranks.count);
    return small ? layout_keep(pool, &next) : layout_spread(pool, &next, &now);
}

/* Ranks of a node that need the same block each fetch their own part of it first. NULL if that saves nothing.
 */
static const Layout *gathering_step(LayoutPool *pool, const Layout *from, const Layout *to, int node_size) {
    const int members = from->ranks.count;
    if (node_size >= members || members != to->ranks.count ||
        !layouts_share_microbatch(from, to, pool->microbatches) || from->partial.count ||
        layout_has_halo(to) || layout_largest_block(to) <= SMALL_BLOCK) {
        return NULL;
    }
    const Digits group = move_group(from, to);
    const Digits cutting = layout_cut_digits(to);
    Layout shared = *to;
    int sharers = 1;
    for (int axis = 0; axis < from->rank; axis++) {
        const Digits gathered = digits_without(&from->cuts[axis]->digits, &cutting, members);
        const Digits local = digits_within(&gathered, members, node_size);
        shared.cuts[axis] = cut_refine(pool, to->cuts[axis], &local);
        sharers *= digits_size(&local);
    }
    const Digits near = digits_within(&group, members, node_size);
    return sharers > 1 && digits_size(&near) < digits_size(&group) ? layout_keep(pool, &shared) : NULL;
}

void move_common_shape(LayoutPool *pool, const Layout **from, const Layout **to) {
    const Shape source = layout_shape(*from);
    const Shape target = layout_shape(*to);
    const Layout *restated = layout_reshape(pool, *from, &target);
    if (restated) {
        *from = restated;
        return;
    }
    *to = layout_without_halo(pool, *to);
    restated = layout_reshape(pool, *to, &source);
    if (restated) {
        *to = restated;
        return;
    }
    const Shape flat = SHAPE(shape_count(&source));
    const Layout *flat_from = layout_reshape(pool, *from, &flat);
    const Layout *flat_to = layout_reshape(pool, *to, &flat);
    *to = flat_from && flat_to ? flat_to : layout_whole(pool, &source, (*to)->ranks);
    *from = flat_from && flat_to ? flat_from : *from;
}

int move_steps(LayoutPool *pool, const Layout *from, const Layout *to, int node_size, const Layout **steps) {
    int count = 0;
    const Layout *next = NULL;
    while (from->partial.count && !to->partial.count && (next = reduction_step(pool, from, to, node_size))) {
        from = steps[count++] = next;
    }
    next = gathering_step(pool, from, to, node_size);
    if (next && next != from) {
        from = steps[count++] = next;
    }
    if (from != to) {
        steps[count++] = to;
    }
    return count;
}
