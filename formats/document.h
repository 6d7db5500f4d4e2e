/* A YAML (and so JSON) document as a tree that remembers where each entry came from. */
#ifndef WEFT_FORMATS_DOCUMENT_H
#define WEFT_FORMATS_DOCUMENT_H

#include "core/arena.h"
#include "core/shape.h"

enum {
    DOCUMENT_MAX_BYTES = 64 << 20,
    DOCUMENT_MAX_DEPTH = 64,
    DOCUMENT_MAX_ENTRIES = 4 << 20, /* With every alias counted as what it stands for. */
};

typedef enum { ENTRY_NULL, ENTRY_SCALAR, ENTRY_LIST, ENTRY_MAP } EntryKind;

typedef struct Entry {
    EntryKind kind;
    const char *place; /* "file:line", or "--set" */
    const char *key;   /* In its parent, if that is a map. */
    int index;         /* In its parent. */
    const struct Entry *parent;
    const char *text; /* Of a scalar. */
    bool quoted;      /* A scalar that is text, even if it looks like a number. */
    int count;        /* Of a list's or a map's items, which are in the document's order. */
    struct Entry **items;
} Entry;

/* The tree lives in the arena. Aliases and merge keys (<<) are resolved, and a repeated key is an error. */
Entry *document_read(Arena *arena, const char *path, Error *error);
Entry *document_parse(Arena *arena, const char *name, const char *text, Error *error);

/* Applies "a.b=VALUE", adding the key and its parents if need be. VALUE is YAML, a number picks a list's
 * item, and a key with dots in it stands in double quotes. */
bool document_set(Arena *arena, Entry *root, const char *assignment, Error *error);

/* Whether document_set gave the entry its value. */
bool entry_is_override(const Entry *entry);

/* NULL if `map` is NULL, is no map, lacks the key or has null there. It looks through the keys in turn. */
const Entry *entry_find(const Entry *map, const char *key);

/* Records "file:line: a.b[2]: message" as bad input, and returns false. */
bool entry_refuse(const Entry *entry, Error *error, const char *format, ...) PRINTF_LIKE(3, 4);

/* Like entry_find, but an absent key is an error. `map` is not NULL. */
const Entry *entry_require(const Entry *map, const char *key, Error *error);

/* All that follow succeed, and leave the result as it was, when the entry is NULL. So the result holds the
 * default beforehand. Lists of names end with NULL. */

bool entry_expect(const Entry *entry, EntryKind kind, Error *error);

/* The entry is a map with no other keys than these. The error suggests the nearest one. */
bool entry_check_keys(const Entry *map, const char *const *known, Error *error);

bool entry_text(const Entry *entry, const char **text, Error *error);
bool entry_boolean(const Entry *entry, bool *truth, Error *error);
bool entry_integer(const Entry *entry, int64_t low, int64_t high, int64_t *integer, Error *error);
bool entry_real(const Entry *entry, double *real, Error *error); /* .inf and .nan too. */
bool entry_real_between(const Entry *entry, double low, double high, double *real, Error *error);
bool entry_choice(const Entry *entry, const char *const *names, int *choice, Error *error); /* In any case. */
bool entry_bytes(const Entry *entry, int64_t *bytes, Error *error);              /* 4096, 1.5GB or 8GiB */
bool entry_shape(const Entry *entry, int64_t least, Shape *shape, Error *error); /* A valid one. */

/* For entries that may be of several types. These record no error, and are false for NULL. */
bool entry_is_integer(const Entry *entry, int64_t *integer);
bool entry_is_real(const Entry *entry, double *real);
bool entry_is_boolean(const Entry *entry, bool *truth);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The name that `word` is most likely a slip for, or NULL if none is near. */
const char *nearest_name(const char *word, const char *const *names);

#endif
