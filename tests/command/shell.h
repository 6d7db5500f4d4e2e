/* Running commands as a user types them. */
#ifndef WEFT_TESTS_COMMAND_SHELL_H
#define WEFT_TESTS_COMMAND_SHELL_H

#include "tests/support/command.h"

#include <glob.h>

/* Two dense layers, from x of [batch, 3] to logits of [batch, 2]. */
#define SMALL_MODEL SOURCE_FOLDER "/tests/command/small_model.onnx"

/* Stops at the first command that fails. `weft` is on the path, and $SOURCE and $BUILD are the project's
 * folders. */
Outcome shell_in(const char *folder, const char *script);

/* In the test's folder. */
Outcome shell(const char *script);

/* What a pattern with wildcards and braces expands to, for as long as the test lasts. It must match. */
const glob_t *matching_paths(const char *pattern);

/* If so, it says that the test is skipped. */
bool is_missing(const char *path);

#endif
