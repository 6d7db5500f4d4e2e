/* This rank's blocks of the variables that last from run to run: parameters, buffers and optimizer state.
 * Executors that share a store share these blocks, by name. Nothing here is collective. */
#ifndef WEFT_RUNTIME_STORE_H
#define WEFT_RUNTIME_STORE_H

#include "parallel/sharded.h"

/* One rank's part of a whole tensor. */
typedef struct {
    const char *name;
    const Variable *variable; /* NULL for an output. */
    Shape shape;              /* Of the whole tensor. */
    const Layout *layout;
    bool held;     /* False if the layout leaves this rank out. The region and tensor are then empty. */
    Region region; /* Copy with region_read and region_write. */
    Tensor tensor; /* Row-major, but for an output, which may have any strides. */
} Block;

/* A rank's block of a value, without memory. */
Block block_describe(const Sharded *sharded, const Value *value, int rank);

/* A block of the first values of a variable that is filled or random. */
void variable_fill_block(const Variable *variable, uint64_t seed, const Region *region, const Tensor *block);

typedef struct Store Store;

/* The store and its memory live in the arena. `seed` decides the random initial values. */
Store *store_create(int rank, uint64_t seed, Arena *arena);

/* Gives a zeroed block, whose pages are not yet touched, to each lasting variable that has none. Fails if one
 * that is already there has another type or layout. */
bool store_add(Store *store, const Sharded *sharded, Error *error);

/* In the order in which they were added. */
int store_count(const Store *store);
const Block *store_block(const Store *store, int index);
const Block *store_find(const Store *store, const char *name); /* NULL if there is none. */

/* Fills a block from its whole tensor, which may have another type and lie in a mapped file. */
void store_load(Store *store, const Block *block, const Tensor *whole);

/* Says that the caller has filled a block itself. */
void store_mark_filled(Store *store, const Block *block);

/* Gives each block that is not yet filled its variable's initial values, which do not depend on the layout.
 * Refuses a variable that has none. */
bool store_initialize(Store *store, Error *error);

#endif
