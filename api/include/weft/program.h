/* Jobs whose model or data come from C, and running a job one step at a time on tensors in memory. */
#ifndef WEFT_PROGRAM_H
#define WEFT_PROGRAM_H

#include "weft/function.h"
#include "weft/job.h"

/* A first dimension of -1 is named "batch", and the data or `train.batch` settles it. */
typedef struct {
    const char *name;
    WeftDType dtype;
    WeftShape shape;
} WeftInput;

/* The function takes the inputs in order, and has a result for each output. */
typedef struct {
    WeftFunction *function;
    int input_count;
    const WeftInput *inputs;
    int output_count;
    const char *const *outputs;
} WeftModel;

#define WEFT_INPUTS(...)                                                          \
    .input_count = (int)(sizeof((WeftInput[]){__VA_ARGS__}) / sizeof(WeftInput)), \
    .inputs = ((WeftInput[]){__VA_ARGS__})
#define WEFT_OUTPUTS(...)                                                          \
    .output_count = (int)(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)), \
    .outputs = ((const char *[]){__VA_ARGS__})

/* Takes the place of the job's `model`. The job keeps the function, and copies the rest. */
WEFT_API WeftStatus weft_job_set_model(WeftJob *job, WeftModel model);

/* Takes the place of `data.PART.NAME`, where the part is "train" or "eval". The job keeps the tensor, whose
 * first axis counts the samples. */
WEFT_API WeftStatus weft_job_set_data(WeftJob *job, const char *part, const char *name, WeftTensor *samples);

typedef struct {
    const char *name;
    WeftTensor *tensor;
} WeftNamed;

typedef enum {
    WEFT_PASS_FORWARD,   /* Gives the model's outputs. */
    WEFT_PASS_GRADIENTS, /* Gives what weft_job_grad writes, and takes the same cotangents. */
    WEFT_PASS_TRAINING,  /* Gives "loss", and updates the parameters. */
} WeftPass;

/* A planned pass, with this rank's blocks of the parameters and of the optimizer's state. All calls on it are
 * collective, like those that take a world, but for weft_program_block. */
typedef struct WeftProgram WeftProgram;

/* The batch has the inputs and the loss's target, and settles their shapes. It may have parameters, which
 * replace the model's. The job and the world must outlast the program. A failure leaves NULL. */
WEFT_API WeftStatus weft_program_create(const WeftJob *job, WeftWorld *world, WeftPass pass, int count,
                                        const WeftNamed *batch, WeftProgram **program);

/* Every rank gives the same whole tensors, and reads only its own blocks of them. An input that is left out
 * stays as it was, and a parameter is overwritten. */
WEFT_API WeftStatus weft_program_run(WeftProgram *program, int count, const WeftNamed *batch);

/* A copy, on every rank, of a whole parameter or of an output of the last run. A sparse output comes as
 * NAME.indices and NAME.values. */
WEFT_API WeftTensor *weft_program_read(WeftProgram *program, const char *name);

/* This rank's block of the same, without a copy. An output's is good until the next run. `places`, unless
 * NULL, gets an i64 vector for each dimension: where the block's indices lie in the whole tensor. */
WEFT_API WeftTensor *weft_program_block(WeftProgram *program, const char *name, WeftList **places);

/* NULL is fine. */
WEFT_API void weft_program_destroy(WeftProgram *program);

#define WEFT_BATCH(...) WEFT_ARRAY(WeftNamed, __VA_ARGS__)

#endif
