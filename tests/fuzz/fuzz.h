/* What the libFuzzer targets share. Each NAME_fuzz.c defines fuzz_file, and becomes the program NAME_fuzz. */
#ifndef WEFT_TESTS_FUZZ_FUZZ_H
#define WEFT_TESTS_FUZZ_FUZZ_H

#include "core/arena.h"

/* Gives the file to a reader, which may refuse it. The arena and the error are fresh. */
void fuzz_file(Arena *arena, const char *path, Error *error);

/* Opens the file with these options, which are YAML, and reads its first and last samples as floats and as
 * integers. */
void fuzz_samples(Arena *arena, const char *path, const char *options, Error *error);

/* Plans the job, or with NULL an empty one, after the assignment if there is one. It may only succeed or be
 * refused. */
void fuzz_plan(const char *job_path, const char *assignment, int ranks);

#endif
