#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    fuzz_samples(arena, path, "format: idx", error);
}
