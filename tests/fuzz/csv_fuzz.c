#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    fuzz_samples(arena, path, "columns: [x, 'p*'], blank: 0", error);
    fuzz_samples(arena, path, "columns: name, classes: [cat, Dog]", error);
    fuzz_samples(arena, path, "columns: 1, header: false, decimal: ','", error);
}
