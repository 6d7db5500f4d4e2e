#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    (void)error;
    fuzz_plan(NULL, arena_format(arena, "model=%s", path), 3);
}
