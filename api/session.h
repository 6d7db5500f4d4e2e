/* One use of a job: its files open, its ranks placed, and everything in one arena. */
#ifndef WEFT_API_SESSION_H
#define WEFT_API_SESSION_H

#include "api/handles.h"
#include "api/job/job.h"
#include "formats/safetensors.h"
#include "runtime/placement.h"
#include "runtime/training/runner.h"

typedef struct {
    Arena *arena;
    Error *error;
    Transport *transport; /* NULL when only planning. */
    Placement placement;
    const WeftJob *source;
    Job *job;
    const Model *model;
    const Safetensors *weights; /* The job's, or NULL. */
    const Safetensors *given;   /* Whole inputs, cotangents and parameters by name, or NULL. */
} Session;

/* The safetensors files that a single pass goes between. */
typedef struct {
    const char *inputs;
    const char *out;
} FilePair;

/* Leaves a failure in the session's error, on all ranks. */
typedef void SessionWork(Session *session, void *context);

/* Collective. Opens the job in a session that has its arena and error. */
bool session_open(Session *session, const WeftJob *job, WeftWorld *world);

/* Opens the job, does the work and releases everything. */
WeftStatus session_run(const WeftJob *job, WeftWorld *world, SessionWork *work, void *context);

/* The same without ranks, for which the work sets the placement. */
WeftStatus session_run_alone(const WeftJob *job, SessionWork *work, void *context);

/* Whether no rank has failed so far. Collective, if the session has ranks. */
bool session_agree(Session *session);

/* The job's `train.batch`, or else the first dimension of the model's first input, or 0 if nothing settles
 * it. */
int64_t session_batch(const Session *session);

/* Reads the headers of `data.train` or `data.eval`, which must have just the model's inputs and the target.
 */
bool session_open_data(Session *session, const Entry *sources, Dataset *dataset);

/* Refuses labels that merely repeat an input, unless the job states a shift. The dataset is loaded. */
bool session_check_labels(Session *session, const Dataset *dataset);

/* An input whose first dimension is fixed, and declared otherwise than the first input's, has a batch and a
 * sample count of its own. This gives that batch, or 0. */
int64_t session_own_batch(const Session *session, const Dataset *dataset, const Samples *samples);

/* Loads fitted samples, and gives the first input's count. */
bool session_load_data(Session *session, const Dataset *dataset, int64_t *count);

/* The tensor of that name among those given. Its absence is an error. */
const Tensor *session_require_given(Session *session, const char *name);

/* A WeightLookup whose context is a session: among the given tensors, then in the job's weights. */
bool session_find_weight(const char *name, Tensor *tensor, void *context);

#endif
