#include "parallel/moves/overlap.h"

#include "core/integer.h"

/* How many of the block's indices lie below `index` of the whole dimension. */
static int64_t count_below(const Stripe *stripe, int64_t index) {
    int64_t inner_extent = stripe_extent(stripe);
    int64_t inner_count = stripe_count(stripe);
    int64_t below = 0;
    for (int place = 0; place < stripe->span_count; place++) {
        const Span *span = &stripe->spans[place];
        inner_extent /= span->extent;
        inner_count /= span->count;
        int64_t offset = index / inner_extent - span->start;
        below += clamp(offset, 0, span->count) * inner_count;
        if (offset < 0 || offset >= span->count) {
            break;
        }
        index %= inner_extent;
    }
    return below;
}

static void add_run(Arena *arena, Overlap *overlap, int64_t source, int64_t target, int64_t length) {
    Runs *last = overlap->runs.count ? &overlap->runs.items[overlap->runs.count - 1] : NULL;
    if (last && last->repeats == 1 && source == last->source + last->length &&
        target == last->target + last->length) {
        last->length += length;
        return;
    }
    if (last && last->repeats == 1 && last->length == length) {
        last->source_step = source - last->source;
        last->target_step = target - last->target;
    }
    if (last && last->length == length && source == last->source + last->repeats * last->source_step &&
        target == last->target + last->repeats * last->target_step) {
        last->repeats++;
    } else {
        LIST_PUSH(arena, &overlap->runs,
                  (Runs){.source = source, .target = target, .length = length, .repeats = 1});
    }
}

/* Without an arena it only counts. Whichever block is behind leaps to where the other is. */
Overlap overlap_find(Arena *arena, const Stripe *source, const Stripe *target) {
    Overlap overlap = {0};
    const int64_t source_count = stripe_count(source);
    const int64_t target_count = stripe_count(target);
    for (int64_t from = 0, to = 0; from < source_count && to < target_count;) {
        const int64_t at_source = stripe_index(source, from);
        const int64_t at_target = stripe_index(target, to);
        if (at_source < at_target) {
            from = count_below(source, at_target);
        } else if (at_target < at_source) {
            to = count_below(target, at_source);
        } else {
            const int64_t length = smaller(stripe_run(source, from), stripe_run(target, to));
            if (arena) {
                add_run(arena, &overlap, from, to, length);
            }
            overlap.count += length;
            from += length;
            to += length;
        }
    }
    return overlap;
}

int64_t overlap_count(const Stripe *source, const Stripe *target) {
    bool alike = source->span_count == target->span_count;
    int64_t count = 1;
    for (int place = 0; alike && place < source->span_count; place++) {
        const Span *a = &source->spans[place];
        const Span *b = &target->spans[place];
        alike = a->extent == b->extent;
        count *= larger(smaller(a->start + a->count, b->start + b->count) - larger(a->start, b->start), 0);
    }
    return alike ? count : overlap_find(NULL, source, target).count;
}
