/* A run's folder of checkpoints: adding one, keeping the newest few, and resuming from the newest that is
 * whole. */
#ifndef WEFT_RUNTIME_CHECKPOINT_SERIES_H
#define WEFT_RUNTIME_CHECKPOINT_SERIES_H

#include "runtime/checkpoint/checkpoint.h"

typedef void DamageObserver(const char *message, void *context);

/* No other run may be using the folder. */
typedef struct {
    const char *folder;
    int64_t keep;
    TrainingState state;
    DamageObserver *observe_damage; /* Called on every rank. */
    void *context;
} CheckpointSeries;

/* Local. Whether the folder has any. */
bool checkpoints_exist(const char *folder);

/* Local. The path of the newest, or NULL. */
const char *checkpoints_newest(Arena *arena, const char *folder);

/* Collective. Fills the blocks and sets the state's step, which stays 0 if there is no checkpoint. Damaged
 * ones are renamed once an older one has been read, and are refused if none could be. */
bool checkpoints_resume(CheckpointSeries *series, Error *error);

/* Collective, and fails if `error` is set on any rank. Older ones go only once the new one is on the disk. */
bool checkpoints_add(CheckpointSeries *series, int64_t step, Error *error);

#endif
