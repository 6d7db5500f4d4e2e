#include "parallel/layouts/cut.h"

#include "core/integer.h"

#include <stddef.h>
#include <string.h>

enum { MAX_JOINED = MAX_RANK * MAX_SPANS };

LayoutPool layout_pool(Arena *arena) {
    return (LayoutPool){.arena = arena,
                        .cuts = {.arena = arena},
                        .layouts = {.arena = arena},
                        .reshapes = {.arena = arena},
                        .moves = {.arena = arena},
                        .microbatches = 1};
}

static const Cut *cut_keep(LayoutPool *pool, int64_t extent, Window halo, const Part *parts, int count) {
    struct {
        int64_t extent;
        Window halo;
        Part parts[MAX_SPANS];
    } key;
    const size_t size = sizeof key - (MAX_SPANS - count) * sizeof(Part);
    memset(&key, 0, size); /* The padding is hashed too. */
    key.extent = extent;
    key.halo = halo;
    for (int index = 0; index < count; index++) {
        key.parts[index].extent = parts[index].extent;
        key.parts[index].digits = parts[index].digits;
    }
    void **slot = table_slot(&pool->cuts, &key, size);
    if (!*slot) {
        Cut *cut = ARENA_NEW(pool->arena, Cut);
        *cut = (Cut){.extent = extent, .halo = halo, .part_count = count};
        for (int index = 0; index < count; index++) {
            cut->parts[index] = parts[index];
            digits_extend(&cut->digits, &parts[index].digits);
        }
        *slot = cut;
    }
    return *slot;
}

/* Whether one part over both extents, with the digits of both, has the same blocks. */
static bool parts_merge(const Part *outer, const Part *inner) {
    const int blocks = digits_size(&outer->digits);
    if (outer->extent == blocks) {
        return true;
    }
    return !inner->digits.count && (inner->extent == 1 || outer->extent % blocks == 0);
}

const Cut *cut_of_parts(LayoutPool *pool, const Part *parts, int count) {
    Part merged[MAX_JOINED];
    int merged_count = 0;
    int64_t extent = 1;
    for (int index = 0; index < count; index++) {
        extent *= parts[index].extent;
        merged[merged_count++] = parts[index];
        for (; merged_count > 1 && parts_merge(&merged[merged_count - 2], &merged[merged_count - 1]);
             merged_count--) {
            merged[merged_count - 2].extent *= merged[merged_count - 1].extent;
            digits_extend(&merged[merged_count - 2].digits, &merged[merged_count - 1].digits);
        }
    }
    if (merged_count == 0 || extent == 0) {
        merged[0] = (Part){.extent = extent};
        merged_count = 1;
    }
    return merged_count <= MAX_SPANS ? cut_keep(pool, extent, (Window){0}, merged, merged_count) : NULL;
}

const Cut *cut_plain(LayoutPool *pool, int64_t extent, const Digits *digits) {
    return cut_keep(pool, extent, (Window){0}, &(Part){.extent = extent, .digits = *digits}, 1);
}

const Cut *cut_whole(LayoutPool *pool, int64_t extent) {
    return cut_plain(pool, extent, &(Digits){0});
}

const Cut *cut_with_halo(LayoutPool *pool, int64_t extent, const Cut *factor, Window window) {
    const bool identical =
        window.scale == window.step && !window.low && !window.high && extent == factor->extent;
    if (!factor->digits.count || identical) {
        return cut_plain(pool, extent, &factor->digits);
    }
    return cut_keep(pool, extent, window, factor->parts, 1);
}

const Cut *cut_join(LayoutPool *pool, const Cut *const *cuts, int count) {
    Part parts[MAX_JOINED];
    int part_count = 0;
    for (int index = 0; index < count; index++) {
        if (cuts[index]->halo.scale) {
            return NULL;
        }
        memcpy(parts + part_count, cuts[index]->parts, cuts[index]->part_count * sizeof *parts);
        part_count += cuts[index]->part_count;
    }
    return cut_of_parts(pool, parts, part_count);
}

/* Takes an outer part of `extent` off a part, leaving the inner one. It undoes parts_merge. */
static bool part_split(Part *part, int64_t extent, Part *outer) {
    const Digits digits = part->digits;
    *outer = (Part){.extent = extent, .digits = digits};
    *part = (Part){.extent = part->extent / extent};
    return extent % digits_size(&digits) == 0 ||
           (extent <= MAX_VIRTUAL_RANKS && digits_split(&digits, (int)extent, &outer->digits, &part->digits));
}

bool cut_split(LayoutPool *pool, const Cut *cut, const int64_t *extents, int count, const Cut **cuts) {
    Part rest[MAX_SPANS];
    memcpy(rest, cut->parts, cut->part_count * sizeof *rest);
    int next = 0;
    for (int index = 0; index < count; index++) {
        Part parts[MAX_SPANS];
        int part_count = 0;
        int64_t missing = extents[index];
        /* A part of extent 1 may still be cut. The last dimension takes what is left of such. */
        while (next < cut->part_count &&
               (missing > 1 || index == count - 1 || (rest[next].extent == 1 && extents[index] == 1))) {
            if (missing % rest[next].extent == 0) {
                parts[part_count] = rest[next++];
            } else if (rest[next].extent % missing != 0 ||
                       !part_split(&rest[next], missing, &parts[part_count])) {
                return false;
            }
            missing /= parts[part_count++].extent;
        }
        cuts[index] = cut_of_parts(pool, parts, part_count);
    }
    return !cut->halo.scale && (count > 0 || !cut->digits.count);
}

const Cut *cut_refine(LayoutPool *pool, const Cut *cut, const Digits *digits) {
    Part parts[MAX_SPANS];
    memcpy(parts, cut->parts, cut->part_count * sizeof *parts);
    int longest = 0;
    for (int index = 1; index < cut->part_count; index++) {
        if (parts[index].extent / digits_size(&parts[index].digits) >
            parts[longest].extent / digits_size(&parts[longest].digits)) {
            longest = index;
        }
    }
    digits_extend(&parts[longest].digits, digits);
    return cut_of_parts(pool, parts, cut->part_count);
}

const Cut *cut_renumber(LayoutPool *pool, const Cut *cut, Renumbering *renumber, const void *context) {
    Part parts[MAX_SPANS];
    for (int index = 0; index < cut->part_count; index++) {
        parts[index] = (Part){.extent = cut->parts[index].extent,
                              .digits = renumber(&cut->parts[index].digits, context)};
    }
    const Cut *renumbered = cut_of_parts(pool, parts, cut->part_count);
    return cut->halo.scale ? cut_with_halo(pool, cut->extent, renumbered, cut->halo) : renumbered;
}

void cut_stripe(const Cut *cut, int index, Stripe *stripe) {
    stripe->span_count = cut->part_count;
    for (int place = cut->part_count - 1; place >= 0; place--) {
        const Part *part = &cut->parts[place];
        const int blocks = digits_size(&part->digits);
        Interval block = {0, part->extent};
        if (blocks > 1) {
            block = (Interval){block_start(part->extent, blocks, index % blocks),
                               block_start(part->extent, blocks, index % blocks + 1)};
            index /= blocks;
        }
        block = cut->halo.scale ? window_reach(cut->halo, block, cut->extent) : block;
        stripe->spans[place] = (Span){.extent = cut->halo.scale ? cut->extent : part->extent,
                                      .start = block.start,
                                      .count = block.end - block.start};
    }
}

int64_t cut_longest(const Cut *cut) {
    int64_t longest = 1;
    for (int index = 0; index < cut->part_count; index++) {
        longest *= ceil_divide(cut->parts[index].extent, digits_size(&cut->parts[index].digits));
    }
    const Window halo = cut->halo;
    if (halo.scale && longest) {
        int64_t width = (longest - 1) * larger(halo.step, -halo.step) + halo.high - halo.low;
        longest = smaller(width / halo.scale + 1, cut->extent);
    }
    return longest;
}
