/* Saving every rank's blocks into one file, and filling them from it under any other ranks and layouts. */
#ifndef WEFT_RUNTIME_CHECKPOINT_CHECKPOINT_H
#define WEFT_RUNTIME_CHECKPOINT_CHECKPOINT_H

#include "runtime/checkpoint/format.h"
#include "runtime/transport.h"

typedef struct {
    Transport *transport;
    int count;
    const Block *const *blocks; /* Of the same variables on every rank, in the same order. */
    Position position;
} TrainingState;

/* Collective, and fails if `error` is set on any rank. The file appears whole and on the disk, or not at all.
 */
bool checkpoint_save(const TrainingState *state, const char *path, Error *error);

/* Collective. Fills the blocks, for a position that the file must have too. If it fails they hold anything,
 * and `damaged` says whether the file is at fault, so that another may do. */
bool checkpoint_load(const TrainingState *state, const char *path, bool *damaged, Error *error);

#endif
