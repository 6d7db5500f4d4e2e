/* A hash table from bytes or text to a pointer. */
#ifndef WEFT_CORE_TABLE_H
#define WEFT_CORE_TABLE_H

#include "core/arena.h"

typedef struct TableEntry TableEntry;

/* Starts as (Table){.arena = arena}. Keys are copied into the arena. */
typedef struct {
    Arena *arena;
    TableEntry *entries;
    size_t count;
    size_t capacity;
} Table;

/* The key's slot, which holds NULL if the key is new. It is valid until the next key is added. */
void **table_slot(Table *table, const void *key, size_t key_size) __attribute__((returns_nonnull));

/* NULL if the key is absent. */
void *table_find(const Table *table, const void *key, size_t key_size);

void table_put_name(Table *table, const char *name, void *item);
void *table_find_name(const Table *table, const char *name);

#endif
