/* The folder that a training run writes into, and its log of metrics. One rank uses it. */
#ifndef WEFT_API_COMMANDS_RUN_FOLDER_H
#define WEFT_API_COMMANDS_RUN_FOLDER_H

#include "api/job/job.h"
#include "formats/tensorboard.h"
#include "runtime/training/loop.h"

#include <stdio.h>

#define WEIGHTS_FILE "model.safetensors"
#define MODEL_FILE "model.onnx"
#define CHECKPOINTS_FOLDER "checkpoints"

typedef struct {
    Arena *arena;
    const char *path;
    EventLog *events; /* The same metrics for TensorBoard, from the rewind on. */
    const char *metrics_path;
    FILE *metrics;
    bool had_results; /* Of an earlier run of the same job. */
} RunFolder;

/* Makes the job's output folder, and holds it until the arena is released. Refuses one that a live run holds,
 * or that has the results of another job. Jobs that differ only in their strategy, length, evaluation or
 * checkpoints are the same. */
RunFolder *run_folder_claim(Arena *arena, const Job *job, Error *error);

/* For any rank, once the folder is claimed. */
bool run_folder_check_visible(Arena *arena, const Job *job, Error *error);

/* Cuts the log back to the rows up to `step`, and sets `evaluated` if one is the evaluation after that step.
 */
bool run_folder_rewind(RunFolder *folder, int64_t step, bool *evaluated, Error *error);

/* Returns once the log is on the disk. */
bool run_folder_sync(const RunFolder *folder, Error *error);

/* Appends and flushes a row. */
bool run_folder_log(RunFolder *folder, const Milestone *milestone, Error *error);

const char *run_folder_path(Arena *arena, const Job *job, const char *file);

#endif
