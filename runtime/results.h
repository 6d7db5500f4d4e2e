/* A safetensors file that all ranks write at once, each its own blocks. It appears whole or not at all. */
#ifndef WEFT_RUNTIME_RESULTS_H
#define WEFT_RUNTIME_RESULTS_H

#include "formats/safetensors.h"
#include "runtime/executor/store.h"
#include "runtime/transport.h"

typedef struct Results Results;

/* Collective. `contents` has all its entries, the same on every rank. Unless the results are committed, their
 * draft goes when the arena does. */
Results *results_open(Arena *arena, Transport *transport, Safetensors *contents, const char *path,
                      Error *error);

/* Local. Each writes only if this rank is its block's first holder, and leaves a failure in `error` for
 * results_commit to find. The second puts the block's tensor at `first` along the axis of a longer one, as
 * far as fits.
 */
void results_write(const Results *results, const char *name, const Block *block, Error *error);
void results_write_rows(const Results *results, const char *name, const Block *block, int axis, int64_t first,
                        Error *error);

/* Collective. Fails on every rank if `error` is set on any. */
bool results_commit(Results *results, Error *error);

/* Collective. All of the above, for one entry a block. */
bool results_save(Transport *transport, const Block *blocks, int count, const char *path, Error *error);

#endif
