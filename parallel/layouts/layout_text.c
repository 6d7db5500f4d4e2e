#include "parallel/layouts/layout_text.h"

#include "core/integer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *digits_text(Arena *arena, const Digits *digits) {
    const char *text = "";
    for (int index = 0; index < digits->count; index++) {
        const Digit digit = digits->items[index];
        text = digit.stride == 1 ? arena_format(arena, "%s/%d", text, digit.size)
                                 : arena_format(arena, "%s/%d@%d", text, digit.size, digit.stride);
    }
    return text;
}

static const char *cut_text(Arena *arena, const Cut *cut) {
    if (cut->halo.scale) {
        return arena_format(arena, "%" PRId64 "%s~", cut->extent, digits_text(arena, &cut->digits));
    }
    const char *text = "";
    for (int index = 0; index < cut->part_count; index++) {
        text = arena_format(arena, "%s%s%" PRId64 "%s", text, index ? "*" : "", cut->parts[index].extent,
                            digits_text(arena, &cut->parts[index].digits));
    }
    return text;
}

const char *layout_text(Arena *arena, const Layout *layout, int ranks) {
    static const char *const REDUCTIONS[] = {
        [REDUCE_SUM] = "sum", [REDUCE_MAX] = "max", [REDUCE_MIN] = "min", [REDUCE_PRODUCT] = "product"};
    const char *text = "";
    for (int axis = 0; axis < layout->rank; axis++) {
        text = arena_format(arena, "%s%s%s", text, axis ? ", " : "", cut_text(arena, layout->cuts[axis]));
    }
    text = arena_format(arena, "[%s]", text);
    if (layout->ranks.count != ranks) {
        text = arena_format(arena, "%s on %d-%d", text, layout->ranks.first,
                            layout->ranks.first + layout->ranks.count - 1);
    }
    if (layout->partial.count) {
        text = arena_format(arena, "%s %s%s", text, REDUCTIONS[layout->reduction],
                            digits_text(arena, &layout->partial));
    }
    return text;
}

typedef struct {
    const char *text;
    const char *rest;
    Digits used;
    Error *error;
} Reader;

static bool accept(Reader *reader, const char *token) {
    reader->rest += strspn(reader->rest, " ");
    const bool found = !strncmp(reader->rest, token, strlen(token));
    reader->rest += found ? strlen(token) : 0;
    return found;
}

static bool complain(const Reader *reader, const char *problem) {
    return REFUSE(reader->error, "in the layout \"%s\", at character %d: %s", reader->text,
                  (int)(reader->rest - reader->text) + 1, problem);
}

static bool read_number(Reader *reader, int64_t least, int64_t most, int64_t *number) {
    accept(reader, "");
    char *end = NULL;
    *number = strtoll(reader->rest, &end, 10);
    if (!isdigit((unsigned char)*reader->rest) || *number < least || *number > most) {
        return complain(reader, isdigit((unsigned char)*reader->rest) ? "the number is out of range"
                                                                      : "expected a number");
    }
    reader->rest = end;
    return true;
}

static bool read_part(Reader *reader, Part *part) {
    *part = (Part){0};
    bool fine = read_number(reader, 0, MAX_ELEMENTS, &part->extent);
    while (fine && accept(reader, "/")) {
        int64_t size = 1;
        int64_t stride = 1;
        fine = read_number(reader, 1, MAX_RANKS, &size) &&
               (!accept(reader, "@") || read_number(reader, 1, MAX_RANKS / size, &stride));
        const Digits digit = fine ? digits_single((int)stride, (int)size) : (Digits){0};
        fine = fine && (digits_independent(&reader->used, &digit) ||
                        complain(reader, "this digit overlaps an earlier one"));
        if (fine) {
            digits_unite(&reader->used, &digit);
            digits_extend(&part->digits, &digit);
        }
    }
    return fine;
}

static bool read_cut(Reader *reader, LayoutPool *pool, const Cut **cut) {
    Part parts[MAX_SPANS];
    int count = 0;
    int64_t extent = 1;
    do {
        if (count == MAX_SPANS || !read_part(reader, &parts[count])) {
            return complain(reader, "the dimension has too many parts");
        }
        /* An empty part excuses none of the others, which are multiplied without it too. */
        if (__builtin_mul_overflow(extent, larger(parts[count++].extent, 1), &extent) ||
            extent > MAX_ELEMENTS) {
            return complain(reader, "the dimension is too long");
        }
    } while (accept(reader, "*"));
    *cut = cut_of_parts(pool, parts, count);
    return true;
}

static bool read_layout(Reader *reader, LayoutPool *pool, int ranks, Layout *layout) {
    if (!accept(reader, "[")) {
        return complain(reader, "expected '['");
    }
    while (!accept(reader, "]")) {
        if (layout->rank == MAX_RANK || (layout->rank > 0 && !accept(reader, ","))) {
            return complain(reader, layout->rank == MAX_RANK ? "expected ']'" : "expected ',' or ']'");
        }
        if (!read_cut(reader, pool, &layout->cuts[layout->rank++])) {
            return false;
        }
    }
    int64_t first = 0;
    int64_t last = ranks - 1;
    if (accept(reader, "on") && !(read_number(reader, 0, last, &first) && accept(reader, "-") &&
                                  read_number(reader, first, ranks - 1, &last))) {
        return complain(reader, "expected a range of ranks, as in \"on 4-7\"");
    }
    layout->ranks = (RankRange){(int)first, (int)(last - first + 1)};
    const Digit top = reader->used.count ? reader->used.items[0] : (Digit){1, 1};
    if (layout->ranks.count % (top.stride * top.size) != 0) {
        return REFUSE(reader->error, "the layout \"%s\" needs a multiple of %d ranks, not %d", reader->text,
                      top.stride * top.size, layout->ranks.count);
    }
    return *reader->rest == '\0' || complain(reader, "expected the end");
}

const Layout *layout_parse(LayoutPool *pool, const char *text, int ranks, Error *error) {
    Reader reader = {.text = text, .rest = text, .error = error};
    Layout layout = {0};
    return read_layout(&reader, pool, ranks, &layout) ? layout_keep(pool, &layout) : NULL;
}
