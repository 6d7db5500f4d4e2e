/* Builds a document's tree from libyaml's events, and edits it. */
#include "formats/document.h"

#include "core/table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

typedef LIST(Entry *) Entries;

typedef struct {
    const Entry *entry;
    int64_t size; /* How many entries it stands for. */
    int depth;
} Anchor;

typedef struct {
    Arena *arena;
    Error *error;
    const char *name;
    bool numbered; /* Places have a line. */
    yaml_parser_t parser;
    yaml_event_t event;
    Table anchors;
    int64_t size;
    int deepest;
    size_t line;
    const char *place;
} Reader;

static const char *place_of_line(Reader *reader, size_t line) {
    if (!reader->place || reader->line != line) {
        reader->line = line;
        reader->place = reader->numbered ? arena_format(reader->arena, "%s:%zu", reader->name, line + 1)
                                         : arena_format(reader->arena, "%s", reader->name);
    }
    return reader->place;
}

static const char *event_place(Reader *reader) {
    return place_of_line(reader, reader->event.start_mark.line);
}

static bool next_event(Reader *reader) {
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event)) {
        return true;
    }
    if (parser->error == YAML_READER_ERROR) {
        return REFUSE(reader->error, "%s: cannot be read as YAML or JSON text: %s", reader->name,
                      parser->problem);
    }
    const char *context = parser->context ? arena_format(reader->arena, ", %s from line %zu", parser->context,
                                                         parser->context_mark.line + 1)
                                          : "";
    if (parser->problem && strstr(parser->problem, "cannot start any token")) {
        context = "; indent with spaces, not tabs, and quote text that starts with @, % or `";
    }
    return REFUSE(reader->error, "%s: invalid YAML: %s%s", place_of_line(reader, parser->problem_mark.line),
                  parser->problem ? parser->problem : "out of memory", context);
}

static bool within_limits(Reader *reader, int64_t more, int depth) {
    reader->size += more;
    reader->deepest = depth > reader->deepest ? depth : reader->deepest;
    if (depth > DOCUMENT_MAX_DEPTH) {
        return REFUSE(reader->error, "%s: nested more than %d deep", event_place(reader), DOCUMENT_MAX_DEPTH);
    }
    if (reader->size > DOCUMENT_MAX_ENTRIES) {
        return REFUSE(reader->error, "%s: more than %d entries, with aliases expanded", event_place(reader),
                      DOCUMENT_MAX_ENTRIES);
    }
    if (reader->event.end_mark.index > DOCUMENT_MAX_BYTES) {
        return REFUSE(reader->error, "%s: larger than %d MiB", reader->name, DOCUMENT_MAX_BYTES >> 20);
    }
    return true;
}

/* Gives the entry the contents of another. Sharing no entry keeps later edits in their place. */
static void copy_contents(Arena *arena, Entry *entry, const Entry *source) {
    entry->kind = source->kind;
    entry->text = source->text;
    entry->quoted = source->quoted;
    entry->count = source->count;
    entry->items = ARENA_ARRAY(arena, Entry *, source->count);
    for (int i = 0; i < source->count; i++) {
        entry->items[i] = arena_copy(arena, source->items[i], sizeof(Entry));
        entry->items[i]->parent = entry;
        copy_contents(arena, entry->items[i], source->items[i]);
    }
}

static bool read_alias(Reader *reader, Entry *entry, int depth) {
    const char *name = (const char *)reader->event.data.alias.anchor;
    const Anchor *anchor = table_find_name(&reader->anchors, name);
    if (!anchor) {
        return REFUSE(reader->error,
                      "%s: no anchor &%s ends before this alias; quote text that starts with *", entry->place,
                      name);
    }
    if (!within_limits(reader, anchor->size, depth + anchor->depth)) {
        return false;
    }
    copy_contents(reader->arena, entry, anchor->entry);
    return true;
}

static bool read_scalar(Reader *reader, Entry *entry) {
    const yaml_event_t *event = &reader->event;
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length) {
        return REFUSE(reader->error, "%s: text cannot hold a null character", entry->place);
    }
    entry->text = arena_copy(reader->arena, text, event->data.scalar.length + 1);
    entry->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    bool null = !*text || !strcmp(text, "~") || !strcmp(text, "null") || !strcmp(text, "Null") ||
                !strcmp(text, "NULL");
    entry->kind = null && !entry->quoted ? ENTRY_NULL : ENTRY_SCALAR;
    return true;
}

static void adopt(Entry *parent, Entries items) {
    parent->items = items.items;
    parent->count = items.count;
    for (int i = 0; i < items.count; i++) {
        items.items[i]->parent = parent;
        items.items[i]->index = i;
    }
}

static Entry *read_entry(Reader *reader, int depth);

static bool read_list(Reader *reader, Entry *list, int depth) {
    Entries items = {0};
    while (next_event(reader) && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        Entry *item = read_entry(reader, depth + 1);
        if (!item) {
            return false;
        }
        LIST_PUSH(reader->arena, &items, item);
    }
    list->kind = ENTRY_LIST;
    adopt(list, items);
    return !error_is_set(reader->error);
}

static Entry *read_pair(Reader *reader, int depth) {
    const Entry *key = read_entry(reader, depth);
    if (key && !key->text) {
        error_set(reader->error, STATUS_BAD_INPUT, "%s: a key must be text", key->place);
    }
    Entry *value = key && key->text && next_event(reader) ? read_entry(reader, depth) : NULL;
    if (value) {
        value->key = key->text;
        value->place = key->place;
    }
    return value;
}

/* Adds what the maps under a merge key have and `items` lacks. */
static bool merge(Reader *reader, Entry *merged, Entries *items, Table *keys) {
    bool several = merged->kind == ENTRY_LIST;
    for (int m = 0; m < (several ? merged->count : 1); m++) {
        const Entry *map = several ? merged->items[m] : merged;
        if (map->kind != ENTRY_MAP) {
            return REFUSE(reader->error, "%s: << merges maps only", merged->place);
        }
        for (int i = 0; i < map->count; i++) {
            if (!table_find_name(keys, map->items[i]->key)) {
                table_put_name(keys, map->items[i]->key, map->items[i]);
                LIST_PUSH(reader->arena, items, map->items[i]);
            }
        }
    }
    return true;
}

static bool read_pairs(Reader *reader, Entries *items, Table *keys, int depth) {
    Entry *merged = NULL;
    while (next_event(reader) && reader->event.type != YAML_MAPPING_END_EVENT) {
        Entry *item = read_pair(reader, depth + 1);
        if (!item) {
            return false;
        }
        const Entry *earlier = table_find_name(keys, item->key);
        if (earlier) {
            return REFUSE(reader->error, "%s: the key '%s' is repeated; it is also at %s", item->place,
                          item->key, earlier->place);
        }
        table_put_name(keys, item->key, item);
        if (!strcmp(item->key, "<<")) {
            merged = item;
        } else {
            LIST_PUSH(reader->arena, items, item);
        }
    }
    return !error_is_set(reader->error) && (!merged || merge(reader, merged, items, keys));
}

static bool read_map(Reader *reader, Entry *map, int depth) {
    Arena scratch = {0};
    Table keys = {.arena = &scratch};
    Entries items = {0};
    bool read = read_pairs(reader, &items, &keys, depth);
    arena_release(&scratch);
    map->kind = ENTRY_MAP;
    adopt(map, items);
    return read;
}

static bool read_contents(Reader *reader, Entry *entry, int depth) {
    switch (reader->event.type) {
    case YAML_ALIAS_EVENT:
        return read_alias(reader, entry, depth);
    case YAML_SEQUENCE_START_EVENT:
        return read_list(reader, entry, depth);
    case YAML_MAPPING_START_EVENT:
        return read_map(reader, entry, depth);
    default:
        return read_scalar(reader, entry);
    }
}

static const yaml_char_t *event_anchor(const yaml_event_t *event) {
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return event->data.mapping_start.anchor;
    default:
        return NULL;
    }
}

/* The entry that the current event starts. */
static Entry *read_entry(Reader *reader, int depth) {
    const char *name = (const char *)event_anchor(&reader->event);
    name = name ? arena_format(reader->arena, "%s", name) : NULL;
    int64_t size_before = reader->size;
    int deepest_before = reader->deepest;
    reader->deepest = depth;
    Entry *entry = ARENA_NEW(reader->arena, Entry);
    entry->place = event_place(reader);
    if (!within_limits(reader, 1, depth) || !read_contents(reader, entry, depth)) {
        return NULL;
    }
    if (name) {
        Anchor anchor = {
            .entry = entry, .size = reader->size - size_before, .depth = reader->deepest - depth};
        table_put_name(&reader->anchors, name, arena_copy(reader->arena, &anchor, sizeof anchor));
    }
    reader->deepest = deepest_before > reader->deepest ? deepest_before : reader->deepest;
    return entry;
}

static bool skip_events(Reader *reader, int count) {
    for (int i = 0; i < count; i++) {
        if (!next_event(reader)) {
            return false;
        }
    }
    return true;
}

static Entry *read_stream(Reader *reader) {
    if (!skip_events(reader, 2)) {
        return NULL;
    }
    if (reader->event.type == YAML_STREAM_END_EVENT) {
        return arena_copy(reader->arena, &(Entry){.place = place_of_line(reader, 0)}, sizeof(Entry));
    }
    Entry *root = next_event(reader) ? read_entry(reader, 0) : NULL;
    if (!root || !skip_events(reader, 2)) {
        return NULL;
    }
    if (reader->event.type != YAML_STREAM_END_EVENT) {
        error_set(reader->error, STATUS_BAD_INPUT, "%s: a second document starts here", event_place(reader));
        return NULL;
    }
    return root;
}

/* Reads the file if there is one, and otherwise the text. */
static Entry *read_source(Reader reader, FILE *file, const char *text) {
    reader.anchors = (Table){.arena = reader.arena};
    if (!yaml_parser_initialize(&reader.parser)) {
        error_set(reader.error, STATUS_FAILED, "%s: out of memory", reader.name);
        return NULL;
    }
    if (file) {
        yaml_parser_set_input_file(&reader.parser, file);
    } else {
        yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    }
    Entry *root = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}

Entry *document_read(Arena *arena, const char *path, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        error_set(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno));
        return NULL;
    }
    Entry *root =
        read_source((Reader){.arena = arena, .error = error, .name = path, .numbered = true}, file, "");
    fclose(file);
    return root;
}

Entry *document_parse(Arena *arena, const char *name, const char *text, Error *error) {
    return read_source((Reader){.arena = arena, .error = error, .name = name, .numbered = true}, NULL, text);
}

static const char SET_PLACE[] = "--set";

/* Takes a key from the front of `*rest`, up to a dot or an equals sign. NULL if there is none. */
static const char *take_key(Arena *arena, const char **rest) {
    bool quoted = **rest == '"';
    const char *start = *rest + quoted;
    size_t length = strcspn(start, quoted ? "\"" : ".=");
    if (!length || !start[length]) {
        return NULL;
    }
    *rest = start + length + quoted;
    return **rest == '.' || **rest == '=' ? arena_format(arena, "%.*s", (int)length, start) : NULL;
}

static Entry *find_or_add(Arena *arena, Entry *parent, const char *key, Error *error) {
    int64_t index = 0;
    if (parent->kind == ENTRY_LIST && entry_is_integer(&(Entry){.kind = ENTRY_SCALAR, .text = key}, &index) &&
        index >= 0 && index < parent->count) {
        return parent->items[index];
    }
    if (parent->kind != ENTRY_MAP && parent->kind != ENTRY_NULL) {
        entry_refuse(parent, error, "has no item '%s' for --set to change", key);
        return NULL;
    }
    Entries items = {0};
    for (int i = 0; i < parent->count; i++) {
        if (!strcmp(parent->items[i]->key, key)) {
            return parent->items[i];
        }
        LIST_PUSH(arena, &items, parent->items[i]);
    }
    Entry *added = arena_copy(arena, &(Entry){.place = SET_PLACE, .key = key}, sizeof(Entry));
    LIST_PUSH(arena, &items, added);
    *parent = (Entry){.kind = ENTRY_MAP,
                      .place = parent->place,
                      .key = parent->key,
                      .index = parent->index,
                      .parent = parent->parent};
    adopt(parent, items);
    return added;
}

bool document_set(Arena *arena, Entry *root, const char *assignment, Error *error) {
    Entry *entry = root;
    const char *rest = assignment;
    int depth = 0;
    do {
        const char *key = take_key(arena, &rest);
        if (!key || ++depth > DOCUMENT_MAX_DEPTH) {
            return REFUSE(error, "--set %s: expected KEY=VALUE, as in train.steps=100", assignment);
        }
        entry = find_or_add(arena, entry, key, error);
    } while (entry && *rest++ == '.');
    Reader reader = {.arena = arena, .error = error, .name = SET_PLACE};
    const Entry *value = entry ? read_source(reader, NULL, rest) : NULL;
    if (!value) {
        return false;
    }
    copy_contents(arena, entry, value);
    entry->place = SET_PLACE;
    return true;
}

bool entry_is_override(const Entry *entry) {
    return !strcmp(entry->place, SET_PLACE);
}
