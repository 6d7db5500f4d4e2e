/* Running the `weft` command from a test, and reading what it wrote. */
#ifndef WEFT_TESTS_SUPPORT_COMMAND_H
#define WEFT_TESTS_SUPPORT_COMMAND_H

#include "core/tensor.h"
#include "tests/support/test.h"

#include <sys/types.h>

typedef struct {
    int status; /* 128 and the signal, if one ended it. */
    const char *out;
    const char *errors;
} Outcome;

/* The arguments end with NULL. */
Outcome run_program(const char *path, const char *const *arguments);
Outcome run_weft(const char *const *arguments);
#define WEFT(...) run_weft((const char *const[]){__VA_ARGS__, NULL})

/* The two halves of run_program, for one program at a time. */
pid_t start_program(const char *path, const char *const *arguments);
Outcome finish_program(pid_t child);

char *file_text(const char *path);

/* Text in the test's arena. */
#define TEXT(...) arena_format(test_arena, __VA_ARGS__)

#define CHECK_SUCCEEDED(outcome) outcome_check((outcome), 0, NULL, __FILE__, __LINE__)

/* The status is this one, standard output is empty, and standard error has the text exactly once. */
#define CHECK_STOPPED(outcome, status, text) outcome_check((outcome), (status), (text), __FILE__, __LINE__)

bool outcome_check(Outcome outcome, int status, const char *text, const char *file, int line);

/* An f64 vector of the key's values in a run's metrics.jsonl, from the rows that have it. */
Tensor run_metric(const char *folder, const char *key);

/* A tensor of a safetensors file. The test ends if it is not there. */
Tensor saved_tensor(const char *path, const char *name);

#endif
