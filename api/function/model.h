/* A function as a job's model. */
#ifndef WEFT_API_FUNCTION_MODEL_H
#define WEFT_API_FUNCTION_MODEL_H

#include "api/job/job.h"
#include "weft/program.h"

/* Importing it traces the function, and adds what weft_shard says to the job's annotations. */
Model *model_from_function(Arena *arena, const WeftModel *source, Job *job);

#endif
