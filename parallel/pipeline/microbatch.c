#include "parallel/pipeline/microbatch.h"

#include "core/integer.h"

#include <string.h>

bool digits_have_microbatch(const Digits *digits, int microbatches) {
    const Digits digit = microbatch_digit(microbatches);
    return !digits_independent(digits, &digit);
}

bool layout_has_microbatch(const Layout *layout, int microbatches) {
    const Digits cutting = layout_cut_digits(layout);
    return digits_have_microbatch(&cutting, microbatches) ||
           digits_have_microbatch(&layout->partial, microbatches);
}

/* A reshape may have parted the digit, and a layout have only some of it. */
static Digits cutting_microbatch(const Layout *layout, int microbatches) {
    const Digits cutting = layout_cut_digits(layout);
    return digits_within(&cutting, layout->ranks.count, microbatches);
}

bool layouts_share_microbatch(const Layout *a, const Layout *b, int microbatches) {
    const Digits digits[] = {cutting_microbatch(a, microbatches), cutting_microbatch(b, microbatches)};
    return digits_equal(&digits[0], &digits[1]);
}

bool move_collects(const Layout *from, const Layout *to, int microbatches) {
    return microbatches > 1 &&
           digits_size((Digits[]){cutting_microbatch(from, microbatches)}) == microbatches &&
           !layout_has_microbatch(to, microbatches);
}

static Digits digits_to_virtual(const Digits *digits, const void *microbatches) {
    Digits scaled = *digits;
    for (int index = 0; index < scaled.count; index++) {
        scaled.items[index].stride *= *(const int *)microbatches;
    }
    return scaled;
}

Digits digits_to_real(const Digits *digits, int microbatches) {
    Digits real = {0};
    for (int index = 0; index < digits->count; index++) {
        const Digit digit = digits->items[index];
        const int stride = (int)larger(digit.stride / microbatches, 1);
        digits_append(&real,
                      (Digit){stride, (int)larger(digit.stride * digit.size / microbatches, 1) / stride});
    }
    return real;
}

static Digits renumber_to_real(const Digits *digits, const void *microbatches) {
    return digits_to_real(digits, *(const int *)microbatches);
}

const Cut *cut_to_virtual(LayoutPool *pool, const Cut *cut, int microbatches) {
    return cut_renumber(pool, cut, digits_to_virtual, &microbatches);
}

const Layout *layout_to_virtual(LayoutPool *pool, const Layout *layout, int microbatches) {
    const RankRange ranks = {layout->ranks.first * microbatches, layout->ranks.count * microbatches};
    return layout_renumber(pool, layout, ranks, digits_to_virtual, &microbatches);
}

const Layout *layout_to_real(LayoutPool *pool, const Layout *layout, int microbatches) {
    const RankRange ranks = {layout->ranks.first / microbatches, layout->ranks.count / microbatches};
    return layout_renumber(pool, layout, ranks, renumber_to_real, &microbatches);
}

const Layout *layout_without_microbatch(LayoutPool *pool, const Layout *layout) {
    const int microbatches = pool->microbatches;
    return microbatches > 1 && layout_has_microbatch(layout, microbatches)
               ? layout_to_virtual(pool, layout_to_real(pool, layout, microbatches), microbatches)
               : layout;
}

/* The cut with the part's digits put before its own. */
static const Cut *led_by(LayoutPool *pool, const Cut *cut, const Part *part) {
    Part parts[MAX_SPANS];
    memcpy(parts, cut->parts, cut->part_count * sizeof *parts);
    const bool nests = cut->parts[0].extent % digits_size(&part->digits) == 0;
    parts[0] = (Part){.extent = nests ? cut->parts[0].extent : cut->extent, .digits = part->digits};
    digits_extend(&parts[0].digits, nests ? &cut->parts[0].digits : &cut->digits);
    return cut_of_parts(pool, parts, nests ? cut->part_count : 1);
}

const Cut *cut_within_microbatch(LayoutPool *pool, const Cut *cut, const Cut *samples) {
    if (!cut || !samples || !samples->digits.count) {
        return cut ? cut : samples;
    }
    int64_t extents[MAX_SPANS];
    const Cut *pieces[MAX_SPANS];
    for (int index = 0; index < samples->part_count; index++) {
        extents[index] = samples->parts[index].extent;
    }
    const bool splits =
        samples->part_count <= MAX_RANK && cut_split(pool, cut, extents, samples->part_count, pieces);
    bool placed = false;
    for (int index = 0; index < samples->part_count; index++) {
        const Part *part = &samples->parts[index];
        if (!splits) {
            pieces[index] =
                cut_plain(pool, part->extent, part->digits.count && !placed ? &cut->digits : &(Digits){0});
        }
        placed |= part->digits.count > 0;
        pieces[index] = led_by(pool, pieces[index], part);
    }
    const Cut *joined = samples->part_count <= MAX_RANK ? cut_join(pool, pieces, samples->part_count) : NULL;
    return joined ? joined : samples;
}
