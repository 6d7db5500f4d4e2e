#include "tests/command/shell.h"

#include "formats/file.h"

#include <stdio.h>

Outcome shell_in(const char *folder, const char *script) {
    const char *whole =
        TEXT("set -euo pipefail; cd \"$1\"; SOURCE=$2; BUILD=$3; PATH=$BUILD:$PATH\n%s", script);
    return run_program("/bin/bash",
                       (const char *const[]){"-c", whole, "bash", folder, SOURCE_FOLDER, BUILD_FOLDER, NULL});
}

Outcome shell(const char *script) {
    return shell_in(test_path("."), script);
}

bool is_missing(const char *path) {
    if (!file_exists(path)) {
        printf("skipped: %s is not installed\n", path);
    }
    return !file_exists(path);
}

static void release_matches(void *matches) {
    globfree(matches);
}

const glob_t *matching_paths(const char *pattern) {
    glob_t *matches = ARENA_NEW(test_arena, glob_t);
    REQUIRE(!glob(pattern, GLOB_BRACE, NULL, matches));
    arena_defer(test_arena, release_matches, matches);
    return matches;
}
