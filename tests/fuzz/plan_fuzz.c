#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    (void)error;
    fuzz_plan(SOURCE_FOLDER "/tests/command/stored_run/job.yaml",
              arena_format(arena, "parallel.plan=%s", path), 4);
}
