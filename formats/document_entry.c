/* Reads typed values out of a document's entries, with errors that say where the fault is. */
#include "core/integer.h"
#include "formats/document.h"

#include "core/number.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_COMPARED = 63 }; /* Longer words are nobody's slip for a key. */

const Entry *entry_find(const Entry *map, const char *key) {
    for (int i = 0; map && map->kind == ENTRY_MAP && i < map->count; i++) {
        if (!strcmp(map->items[i]->key, key)) {
            return map->items[i]->kind == ENTRY_NULL ? NULL : map->items[i];
        }
    }
    return NULL;
}

static const char *entry_path(Arena *arena, const Entry *entry) {
    if (!entry->parent) {
        return "";
    }
    const char *before = entry_path(arena, entry->parent);
    return entry->key ? arena_format(arena, "%s%s%s", before, *before ? "." : "", entry->key)
                      : arena_format(arena, "%s[%d]", before, entry->index);
}

bool entry_refuse(const Entry *entry, Error *error, const char *format, ...) {
    if (error_is_set(error)) {
        return false;
    }
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, STATUS_BAD_INPUT, format, arguments);
    va_end(arguments);
    Arena scratch = {0};
    error_locate(error, "%s%s%s", entry->place, entry->parent ? ": " : "", entry_path(&scratch, entry));
    arena_release(&scratch);
    return false;
}

static const char *const KIND_NAMES[] = {"nothing", "a single value", "a list", "a map"};

static bool refuse_as(const Entry *entry, const char *expected, Error *error) {
    if (entry->kind != ENTRY_SCALAR) {
        return entry_refuse(entry, error, "expected %s, found %s", expected, KIND_NAMES[entry->kind]);
    }
    return entry_refuse(entry, error, "expected %s, found %s'%.100s'", expected,
                        entry->quoted ? "the text " : "", entry->text);
}

const Entry *entry_require(const Entry *map, const char *key, Error *error) {
    const Entry *entry = entry_find(map, key);
    if (!entry && entry_expect(map, ENTRY_MAP, error)) {
        entry_refuse(map, error, "the key '%s' is missing", key);
    }
    return entry;
}

bool entry_expect(const Entry *entry, EntryKind kind, Error *error) {
    return !entry || entry->kind == kind || refuse_as(entry, KIND_NAMES[kind], error);
}

/* How many letters must be added, dropped, changed or swapped with a neighbour. */
static int64_t edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int64_t costs[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                costs[i][j] = i + j;
                continue;
            }
            int64_t changed = costs[i - 1][j - 1] + (strncasecmp(&a[i - 1], &b[j - 1], 1) != 0);
            costs[i][j] = smaller(changed, smaller(costs[i - 1][j], costs[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                costs[i][j] = smaller(costs[i][j], costs[i - 2][j - 2] + 1);
            }
        }
    }
    return costs[a_length][b_length];
}

const char *nearest_name(const char *word, const char *const *names) {
    enum { MOST_SLIPS = 3 }; /* More make another word. */
    const char *nearest = NULL;
    int64_t least = INT64_MAX;
    int word_length = (int)strnlen(word, LONGEST_COMPARED);
    for (; *names; names++) {
        int length = (int)strnlen(*names, LONGEST_COMPARED);
        int64_t distance = edit_distance(word, word_length, *names, length);
        bool contained = smaller(length, word_length) > 2 && (strstr(word, *names) || strstr(*names, word));
        if (distance < least &&
            (contained || distance <= smaller(larger(length, word_length) / 2, MOST_SLIPS))) {
            least = distance;
            nearest = *names;
        }
    }
    return nearest;
}

static int name_index(const char *word, const char *const *names,
                      int (*compare)(const char *, const char *)) {
    for (int i = 0; names[i]; i++) {
        if (!compare(word, names[i])) {
            return i;
        }
    }
    return -1;
}

static bool refuse_name(const Entry *entry, const char *what, const char *word, const char *const *names,
                        Error *error) {
    Arena scratch = {0};
    const char *known = "";
    for (int i = 0; names[i]; i++) {
        known = arena_format(&scratch, "%s%s%s", known, i ? ", " : "", names[i]);
    }
    const char *nearest = nearest_name(word, names);
    if (nearest) {
        entry_refuse(entry, error, "unknown %s '%.100s'; did you mean '%s'?", what, word, nearest);
    } else {
        entry_refuse(entry, error, "unknown %s '%.100s'; expected one of: %s", what, word, known);
    }
    arena_release(&scratch);
    return false;
}

bool entry_check_keys(const Entry *map, const char *const *known, Error *error) {
    if (!entry_expect(map, ENTRY_MAP, error)) {
        return false;
    }
    for (int i = 0; map && i < map->count; i++) {
        if (name_index(map->items[i]->key, known, strcmp) < 0) {
            Entry at_key = *map;
            at_key.place = map->items[i]->place;
            return refuse_name(&at_key, "key", map->items[i]->key, known, error);
        }
    }
    return true;
}

static bool is_plain(const Entry *entry) {
    return entry && entry->kind == ENTRY_SCALAR && !entry->quoted;
}

bool entry_is_integer(const Entry *entry, int64_t *integer) {
    if (!is_plain(entry)) {
        return false;
    }
    char *end = NULL;
    errno = 0;
    int64_t parsed = strtoll(entry->text, &end, 10);
    if (*end || end == entry->text || errno) {
        return false;
    }
    *integer = parsed;
    return true;
}

bool entry_is_real(const Entry *entry, double *real) {
    if (!is_plain(entry)) {
        return false;
    }
    const char *digits = entry->text + (*entry->text == '-' || *entry->text == '+');
    if (!strcasecmp(digits, ".inf") || !strcasecmp(digits, ".nan")) {
        *real = (*entry->text == '-' ? -1 : 1) * number_parse(digits + 1, NULL);
        return true;
    }
    char *end = NULL;
    double parsed = number_parse(entry->text, &end);
    if (*end || end == entry->text) {
        return false;
    }
    *real = parsed;
    return true;
}

bool entry_is_boolean(const Entry *entry, bool *truth) {
    if (!is_plain(entry) || (strcasecmp(entry->text, "true") != 0 && strcasecmp(entry->text, "false") != 0)) {
        return false;
    }
    *truth = !strcasecmp(entry->text, "true");
    return true;
}

bool entry_text(const Entry *entry, const char **text, Error *error) {
    if (entry && entry->kind != ENTRY_SCALAR) {
        return refuse_as(entry, "text", error);
    }
    *text = entry ? entry->text : *text;
    return true;
}

bool entry_boolean(const Entry *entry, bool *truth, Error *error) {
    return !entry || entry_is_boolean(entry, truth) || refuse_as(entry, "true or false", error);
}

/* Also takes a whole number written as 1e6. */
static bool is_whole(const Entry *entry, int64_t *integer) {
    double real = 0;
    if (entry_is_integer(entry, integer)) {
        return true;
    }
    if (!entry_is_real(entry, &real) || real != floor(real) || fabs(real) > 0x1p53) {
        return false;
    }
    *integer = (int64_t)real;
    return true;
}

bool entry_integer(const Entry *entry, int64_t low, int64_t high, int64_t *integer, Error *error) {
    if (!entry) {
        return true;
    }
    int64_t parsed = 0;
    if (!is_whole(entry, &parsed)) {
        return refuse_as(entry, "an integer", error);
    }
    if (parsed < low || parsed > high) {
        return entry_refuse(entry, error, "must be at %s %" PRId64 ", not %" PRId64,
                            parsed < low ? "least" : "most", parsed < low ? low : high, parsed);
    }
    *integer = parsed;
    return true;
}

bool entry_real(const Entry *entry, double *real, Error *error) {
    return !entry || entry_is_real(entry, real) || refuse_as(entry, "a number", error);
}

bool entry_real_between(const Entry *entry, double low, double high, double *real, Error *error) {
    if (!entry || !entry_real(entry, real, error)) {
        return !entry;
    }
    if (!isfinite(*real)) {
        return refuse_as(entry, "a finite number", error);
    }
    if (*real < low || *real > high) {
        return entry_refuse(entry, error, "must be at %s %g, not %s", *real < low ? "least" : "most",
                            *real < low ? low : high, entry->text);
    }
    return true;
}

bool entry_choice(const Entry *entry, const char *const *names, int *choice, Error *error) {
    const char *word = "";
    if (!entry || !entry_text(entry, &word, error)) {
        return !entry;
    }
    int index = name_index(word, names, strcmp);
    index = index < 0 ? name_index(word, names, strcasecmp) : index;
    if (index < 0) {
        return refuse_name(entry, "value", word, names, error);
    }
    *choice = index;
    return true;
}

bool entry_bytes(const Entry *entry, int64_t *bytes, Error *error) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},      {"B", 1},        {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
                 {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    if (!entry) {
        return true;
    }
    char *unit = NULL;
    double amount = number_parse(entry->kind == ENTRY_SCALAR ? entry->text : "", &unit);
    unit += strspn(unit, " ");
    for (int i = 0; i < COUNT_OF(units); i++) {
        double total = amount * units[i].bytes;
        if (!strcasecmp(unit, units[i].name) && total >= 1 && total < 0x1p62) {
            *bytes = (int64_t)total;
            return true;
        }
    }
    return refuse_as(entry, "a size such as 512MiB or 8GiB", error);
}

bool entry_shape(const Entry *entry, int64_t least, Shape *shape, Error *error) {
    if (!entry || !entry_expect(entry, ENTRY_LIST, error)) {
        return !entry;
    }
    if (entry->count > MAX_RANK) {
        return entry_refuse(entry, error, "has %d dimensions, and the limit is %d", entry->count, MAX_RANK);
    }
    *shape = (Shape){.rank = entry->count};
    for (int axis = 0; axis < entry->count; axis++) {
        if (!entry_integer(entry->items[axis], least, MAX_ELEMENTS, &shape->dims[axis], error)) {
            return false;
        }
    }
    return shape_is_valid(shape) || entry_refuse(entry, error, "multiplies to more than 2^44");
}
