/* One rank's blocks, into and out of a checkpoint file. Nothing here is collective. */
#ifndef WEFT_RUNTIME_CHECKPOINT_BLOCKS_H
#define WEFT_RUNTIME_CHECKPOINT_BLOCKS_H

#include "runtime/checkpoint/format.h"

/* Writes this rank's share of the blocks. There is one for each of the manifest's
 * tensors. It fails rather than keep a NaN that training has made. */
bool blocks_write(const File *file, const Manifest *manifest, const Block *const *blocks, int rank,
                  Error *error);

/* Fills a block of the tensor's shape and type, in any layout. Damage to what it reads is bad input. */
bool block_read(const File *file, const Manifest *manifest, const StoredTensor *tensor, const Block *block,
                Error *error);

#endif
