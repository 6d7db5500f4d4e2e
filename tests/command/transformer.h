/* A tiny transformer with tied weights, dropout, clipping and ignored labels: all that a strategy might get
 * wrong. */
#ifndef WEFT_TESTS_COMMAND_TRANSFORMER_H
#define WEFT_TESTS_COMMAND_TRANSFORMER_H

#include "tests/support/command.h"

#include <jansson.h>

enum { TRANSFORMER_LAYERS = 4 };

/* Writes the job and its data into the test's folder. A batch is [6, 5], and the width 16. */
const char *transformer_job(void);

/* The losses of a few steps with these further arguments, then that of the evaluation. */
Tensor transformer_losses(const char *const *arguments);
#define TRANSFORMER_LOSSES(...) transformer_losses((const char *const[]){__VA_ARGS__, NULL})

void check_same_losses(const Tensor *expected, const char *const *arguments);
#define CHECK_SAME_LOSSES(expected, ...) \
    check_same_losses(&(expected), (const char *const[]){__VA_ARGS__, NULL})

/* The report of `weft plan --json`, which lasts as long as the test. */
const json_t *plan_json(const char *const *arguments);
#define PLAN(...) plan_json((const char *const[]){"plan", "--json", __VA_ARGS__, NULL})

#endif
