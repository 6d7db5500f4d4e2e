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
