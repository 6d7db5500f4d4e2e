/* A job file's contents, checked and as plain data. docs/job-file.md describes the keys. */
#ifndef WEFT_API_JOB_H
#define WEFT_API_JOB_H

#include "api/job/cluster_file.h"
#include "formats/onnx/model.h"
#include "ops/training/loss.h"
#include "ops/training/optimizer.h"
#include "parallel/layouts/digits.h"
#include "strategy/parallelism.h"

enum { MAX_JOB_RANKS = MAX_RANKS, MAX_JOB_THREADS = 1 << 12 };
#define MAX_SECONDS 1e9
#define MAX_STEPS (INT64_C(1) << 40)

typedef struct {
    const Entry *entry; /* NULL if the job has no loss. */
    Loss loss;
    const char *output; /* NULL for the model's only output. */
    const char *target; /* NULL for a loss that the model computes. */
    bool shift_stated;
} JobLoss;

typedef struct {
    int64_t batch; /* 0 for the model's own. */
    int64_t steps; /* 0 to go by `epochs`. */
    double epochs;
    int64_t seed;
    bool shuffle;
    int64_t eval_every;       /* 0 for only at the end. */
    int64_t checkpoint_every; /* 0 where the job does not say. */
    double checkpoint_seconds;
    int64_t checkpoint_keep; /* 0 for writing none. */
    const char *output;
} JobTraining;

/* Paths in it are ready to open. */
typedef struct {
    const char *path; /* NULL for a job that came from no file. */
    const Entry *root;
    const Entry *model;
    const char *model_path; /* NULL for an inline graph. */
    const char *weights;    /* May be NULL. */
    LIST(DimensionBinding) dimensions;
    Globs trainable;
    Globs frozen;
    Globs stop_gradient;
    bool frozen_statistics;
    JobLoss loss;
    const Entry *training_data; /* Maps from an input's name to its source. Either may be NULL. */
    const Entry *evaluation_data;
    bool has_optimizer;
    Optimizer optimizer;
    JobTraining training;
    Parallelism parallelism;
    ClusterDescription cluster;
    int ranks;      /* To plan for. */
    int threads;    /* Of a rank, or 0 for its cores. */
    double timeout; /* Seconds that a rank waits for another. */
} Job;

/* The job lives in the arena, and points into the document. No other file is opened. */
Job *job_from_document(Arena *arena, const Entry *root, const char *path, Error *error);

/* Its parts, each of which takes NULL for a section that is absent. */
bool job_read_parallel(Arena *arena, const Entry *section, Job *job, Error *error);
bool job_read_loss(Arena *arena, const Entry *section, JobLoss *loss, Error *error);
bool job_read_optimizer(Arena *arena, const Entry *section, Optimizer *optimizer, Error *error);

/* A whole number from 1 to `most`. */
bool job_read_count(const Entry *entry, int most, int *count, Error *error);

/* A map's `stages`, `interleave` and `microbatches`. */
bool job_read_staging(const Entry *section, Staging *staging, Error *error);

/* The block counts for the nodes that the pattern matches. */
bool job_read_shard(Arena *arena, const Entry *entry, const char *pattern, Parallelism *parallelism,
                    Error *error);

/* One pattern, or a list of them. */
bool job_read_globs(Arena *arena, const Entry *entry, Globs *globs, Error *error);

#endif
