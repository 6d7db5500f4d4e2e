/* Looking into a model before it has a job. Neither call starts MPI or reads a weight. The caller frees the
 * text with free(), and a failure leaves NULL. */
#ifndef WEFT_MODEL_H
#define WEFT_MODEL_H

#include "weft/status.h"

/* JSON that lists an ONNX model's or a job's inputs, outputs, parameters, buffers and nodes, or the tensors
 * of a safetensors file, a checkpoint, or the newest checkpoint in a run's folder. */
WEFT_API WeftStatus weft_inspect(const char *path, char **report);

/* A commented job for an ONNX model, which plans as it is and trains once it has data. Its paths are right
 * for a file at `job_path`, or with NULL for one in the working folder. Nothing is written. */
WEFT_API WeftStatus weft_starting_job(const char *model_path, const char *job_path, char **text);

#endif
