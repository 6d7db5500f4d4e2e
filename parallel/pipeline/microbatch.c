#include "parallel/pipeline/microbatch.h"

#include <string.h>

typedef Digits Conversion(const Digits *digits, int microbatches);

bool digits_have_microbatch(const Digits *digits, int microbatches) {
    const Digits digit = microbatch_digit(microbatches);
    return !digits_independent(digits, &digit);
}

bool layout_has_microbatch(const Layout *layout, int microbatches) {
    const Digits cutting = layout_cut_digits(layout);
    return digits_have_microbatch(&cutting, microbatches) ||
           digits_have_microbatch(&layout->partial, microbatches);
}

static Digits digits_to_virtual(const Digits *digits, int microbatches) {
    Digits scaled = *digits;
    for (int index = 0; index < scaled.count; index++) {
        scaled.items[index].stride *= microbatches;
    }
    return scaled;
}

Digits digits_to_real(const Digits *digits, int microbatches) {
    Digits real = {0};
    for (int index = 0; index < digits->count; index++) {
        const Digit digit = digits->items[index];
        digits_append(&real, digit.stride < microbatches ? (Digit){1, digit.size / microbatches}
                                                         : (Digit){digit.stride / microbatches, digit.size});
    }
    return real;
}

static const Cut *convert_cut(LayoutPool *pool, const Cut *cut, Conversion *convert, int microbatches) {
    Part parts[MAX_SPANS];
    for (int index = 0; index < cut->part_count; index++) {
        parts[index] = (Part){.extent = cut->parts[index].extent,
                              .digits = convert(&cut->parts[index].digits, microbatches)};
    }
    const Cut *converted = cut_of_parts(pool, parts, cut->part_count);
    return cut->halo.scale ? cut_with_halo(pool, cut->extent, converted, cut->halo) : converted;
}

static const Layout *convert_layout(LayoutPool *pool, const Layout *layout, RankRange ranks,
                                    Conversion *convert, int microbatches) {
    Layout converted = *layout;
    converted.ranks = ranks;
    converted.partial = convert(&layout->partial, microbatches);
    for (int axis = 0; axis < layout->rank; axis++) {
        converted.cuts[axis] = convert_cut(pool, layout->cuts[axis], convert, microbatches);
    }
    return layout_keep(pool, &converted);
}

const Cut *cut_to_virtual(LayoutPool *pool, const Cut *cut, int microbatches) {
    return convert_cut(pool, cut, digits_to_virtual, microbatches);
}

const Layout *layout_to_virtual(LayoutPool *pool, const Layout *layout, int microbatches) {
    return convert_layout(pool, layout,
                          (RankRange){layout->ranks.first * microbatches, layout->ranks.count * microbatches},
                          digits_to_virtual, microbatches);
}

const Layout *layout_to_real(LayoutPool *pool, const Layout *layout, int microbatches) {
    return convert_layout(pool, layout,
                          (RankRange){layout->ranks.first / microbatches, layout->ranks.count / microbatches},
                          digits_to_real, microbatches);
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
