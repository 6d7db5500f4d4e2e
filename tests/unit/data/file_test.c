#include "formats/file.h"

#include "tests/support/test.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds(const char *path, const char *text) {
    MappedFile file;
    return file_map(test_arena, path, &file, test_error) && file.size == (int64_t)strlen(text) &&
           !memcmp(file.data, text, file.size);
}

TEST(file, maps_regular_files_only) {
    MappedFile file;
    CHECK(holds(test_write_text("some", "text"), "text"));
    CHECK(holds(test_write_text("empty", ""), ""));
    CHECK(!file_map(test_arena, test_path("absent"), &file, test_error));
    CHECK_REFUSED("absent: cannot be read: No such file");
    CHECK(!file_map(test_arena, test_path(""), &file, test_error));
    CHECK_REFUSED("not a regular file");
    REQUIRE(mkfifo(test_path("pipe"), S_IRWXU) == 0);
    CHECK(!file_map(test_arena, test_path("pipe"), &file, test_error));
    CHECK_REFUSED("not a regular file");
}

static int64_t resident_bytes(void) {
    char line[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file);
    CHECK(fgets(line, sizeof line, file) != NULL);
    fclose(file);
    return strtoll(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

TEST(file, dropping_frees_mapped_pages_and_spares_other_memory) {
    enum { SIZE = 16 << 20 };
    char *bytes = arena_allocate_bulk(test_arena, SIZE, test_error);
    REQUIRE(bytes);
    memset(bytes, 7, SIZE);
    MappedFile file;
    REQUIRE(file_map(test_arena, test_write("large", bytes, SIZE), &file, test_error));
    CHECK(!memcmp(file.data, bytes, SIZE));
    int64_t before = resident_bytes();
    Tensor tensor = tensor_dense((char *)file.data, DTYPE_F32, SHAPE(4, SIZE / 16));
    file_drop_tensor(&tensor);
    file_drop(bytes, SIZE);
    CHECK(before - resident_bytes() > SIZE / 2);
    CHECK(bytes[SIZE / 2] == 7 && !memcmp(file.data, bytes, SIZE));
}

TEST(file, a_failed_replacement_keeps_the_old_file) {
    const char *path = test_path("kept");
    CHECK(file_replace(path, "first", 5, test_error) && file_replace(path, "old", 3, test_error));
    struct rlimit usual;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 4, .rlim_max = usual.rlim_max});
    bool replaced = file_replace(path, "too long", 8, test_error);
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, handler);
    CHECK(!replaced && test_error->status == STATUS_FAILED &&
          strstr(test_error->message, "cannot be written"));
    error_clear(test_error);
    CHECK(holds(path, "old") && !file_exists(file_draft_path(test_arena, path)));
}

TEST(file, folders_are_made_with_their_parents) {
    CHECK(folder_create(test_path("a/b/c"), test_error) && folder_create(test_path("a/b/"), test_error));
    test_write_text("a/b/c/file", "");
    CHECK(!folder_create(test_path("a/b/c/file/d"), test_error) &&
          strstr(test_error->message, "a/b/c/file: "));
    error_clear(test_error);
}

TEST(file, paths_are_relative_to_a_file) {
    CHECK(!strcmp(path_beside(test_arena, "jobs/a.yaml", "x.npy"), "jobs/x.npy"));
    CHECK(!strcmp(path_beside(test_arena, "a.yaml", "x.npy"), "x.npy"));
    CHECK(!strcmp(path_beside(test_arena, "jobs/a.yaml", "/x.npy"), "/x.npy"));
    CHECK(!strcmp(path_folder(test_arena, "/a"), "/") && !strcmp(path_folder(test_arena, "a"), "."));
}
