/* A job: a model with its loss, data, optimizer and strategy, as docs/job-file.md describes them. */
#ifndef WEFT_JOB_H
#define WEFT_JOB_H

#include "weft/world.h"

typedef struct WeftJob WeftJob;

/* From a YAML or JSON file, or from such text, in which paths are relative to the working folder. Only the
 * syntax is checked here: the keys are checked when the job is used. A failure leaves NULL. */
WEFT_API WeftStatus weft_job_read(const char *path, WeftJob **job);
WEFT_API WeftStatus weft_job_parse(const char *text, WeftJob **job);

/* Overrides or adds a key, as in "train.steps=100". The value is YAML. */
WEFT_API WeftStatus weft_job_set(WeftJob *job, const char *assignment);

/* NULL is fine. */
WEFT_API void weft_job_destroy(WeftJob *job);

enum { WEFT_FULLEST_RANK = -1 };

/* All zeros is a valid choice. */
typedef struct {
    int ranks;         /* 0 for the job's own count. */
    bool with_program; /* Whether to list the tasks of rank `rank`, which may be WEFT_FULLEST_RANK. */
    int rank;
    const char *save; /* NULL, or a file to save the plan in, for a job's `parallel.plan`. */
} WeftPlanOptions;

/* Compiles and validates the job in this process, without MPI and without reading data. The report is JSON,
 * which the caller frees with free(). A failure leaves NULL. */
WEFT_API WeftStatus weft_job_plan(const WeftJob *job, WeftPlanOptions options, char **report);

/* One forward and backward pass. Both paths are safetensors files, and `out` appears whole or not at all. */
WEFT_API WeftStatus weft_job_grad(const WeftJob *job, WeftWorld *world, const char *inputs, const char *out);

/* Each floating output's Jacobian by the input or parameter `wrt`, between the same kind of files. */
WEFT_API WeftStatus weft_job_jacobian(const WeftJob *job, WeftWorld *world, const char *inputs,
                                      const char *wrt, const char *out);

/* The model's outputs for any number of samples, between the same kind of files. */
WEFT_API WeftStatus weft_job_predict(const WeftJob *job, WeftWorld *world, const char *inputs,
                                     const char *out);

#endif
