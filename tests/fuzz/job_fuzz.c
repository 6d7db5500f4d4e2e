#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    (void)arena;
    (void)error;
    fuzz_plan(path, NULL, 4);
}
