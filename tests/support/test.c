#include "tests/support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Arena arena;
static Error error;
static const char *folder;

Arena *const test_arena = &arena;
Error *const test_error = &error;

bool test_check(bool passed, const char *file, int line, const char *format, ...) {
    if (!passed) {
        va_list arguments;
        va_start(arguments, format);
        fprintf(stderr, "%s:%d: failed: ", file, line);
        vfprintf(stderr, format, arguments);
        fprintf(stderr, "%s%s\n", error_is_set(&error) ? "\n  with the error: " : "", error.message);
        va_end(arguments);
    }
    CU_assertImplementation(passed, line, "see above", file, "", CU_FALSE);
    return passed;
}

void test_abandon(const char *file, int line, const char *condition) {
    test_check(false, file, line, "%s", condition);
    CU_assertImplementation(CU_FALSE, line, condition, file, "", CU_TRUE);
    abort();
}

bool test_check_refused(const char *text, const char *file, int line) {
    bool refused = error.status == STATUS_BAD_INPUT && strstr(error.message, text);
    test_check(refused, file, line, "expected a refusal with \"%s\"", text);
    error_clear(&error);
    return refused;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void *path) {
    enum { OPEN_FOLDERS = 16 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    folder = NULL;
}

const char *test_path(const char *name) {
    if (!folder) {
        char *path = mkdtemp(arena_format(&arena, "%s/weft-test-XXXXXX", P_tmpdir));
        REQUIRE(path);
        arena_defer(&arena, remove_folder, path);
        folder = path;
    }
    return arena_format(&arena, "%s/%s", folder, name);
}

const char *test_write(const char *name, const void *bytes, size_t size) {
    const char *path = test_path(name);
    FILE *file = fopen(path, "wb");
    REQUIRE(file);
    CHECK(fwrite(bytes, 1, size, file) == size);
    CHECK(fclose(file) == 0);
    return path;
}

const char *test_write_text(const char *name, const char *text) {
    return test_write(name, text, strlen(text));
}
