#include "core/table.h"

#include <string.h>
#include <xxhash.h>

struct TableEntry {
    uint64_t hash;
    const void *key;
    size_t key_size;
    void *item;
};

/* The entry that has this key, or the empty one where it belongs. */
static TableEntry *probe(const Table *table, uint64_t hash, const void *key, size_t key_size) {
    for (size_t index = hash;; index++) {
        TableEntry *entry = &table->entries[index & (table->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->key_size == key_size && !memcmp(entry->key, key, key_size))) {
            return entry;
        }
    }
}

static void grow(Table *table) {
    Table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = ARENA_ARRAY(table->arena, TableEntry, table->capacity);
    for (size_t index = 0; index < old.capacity; index++) {
        const TableEntry *entry = &old.entries[index];
        if (entry->key) {
            *probe(table, entry->hash, entry->key, entry->key_size) = *entry;
        }
    }
}

void **table_slot(Table *table, const void *key, size_t key_size) {
    if (2 * table->count >= table->capacity) {
        grow(table);
    }
    uint64_t hash = XXH3_64bits(key, key_size);
    TableEntry *entry = probe(table, hash, key, key_size);
    if (!entry->key) {
        *entry =
            (TableEntry){.hash = hash, .key = arena_copy(table->arena, key, key_size), .key_size = key_size};
        table->count++;
    }
    return &entry->item;
}

void *table_find(const Table *table, const void *key, size_t key_size) {
    return table->count ? probe(table, XXH3_64bits(key, key_size), key, key_size)->item : NULL;
}

void table_put_name(Table *table, const char *name, void *item) {
    *table_slot(table, name, strlen(name)) = item;
}

void *table_find_name(const Table *table, const char *name) {
    return table_find(table, name, strlen(name));
}
