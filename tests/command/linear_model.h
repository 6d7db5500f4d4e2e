/* A job small enough to redo in plain loops: y = x weight + bias, with its data and starting weights. */
#ifndef WEFT_TESTS_COMMAND_LINEAR_MODEL_H
#define WEFT_TESTS_COMMAND_LINEAR_MODEL_H

#include "tests/support/command.h"
#include "tests/support/values.h"

/* The batch does not divide the samples, and three ranks do not divide the batch. */
enum { SAMPLES = 23, FEATURES = 4, CLASSES = 3, BATCH = 5, STEPS = 7 };
#define LEARNING_RATE 0.25

/* The job trains by SGD on a cross-entropy, in order, into the test's folder `run`. Its one data file also
 * has `flags`, a binary target of the output's shape. */
typedef struct {
    const char *job;
    const char *data;
    const char *run;
    Tensor x;
    Tensor labels;
    Tensor flags;
    Tensor weight;
    Tensor bias;
} LinearModel;

LinearModel linear_model_create(void);

/* Writes the data file again, after a change to its tensors. */
void linear_model_save_data(const LinearModel *model);

/* For all samples, under the model's present weights. */
Tensor linear_model_logits(const LinearModel *model);

#endif
