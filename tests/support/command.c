#include "tests/support/command.h"

#include "formats/safetensors.h"
#include "tests/support/values.h"

#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *file_text(const char *path) {
    MappedFile file;
    REQUIRE(file_map(test_arena, path, &file, test_error));
    return TEXT("%.*s", (int)file.size, file.data);
}

pid_t start_program(const char *path, const char *const *arguments) {
    LIST(const char *) line = {0};
    LIST_PUSH(test_arena, &line, path);
    do {
        LIST_PUSH(test_arena, &line, *arguments);
    } while (*arguments++);
    setenv("MPIEXEC_TIMEOUT", "300", false); /* A rank that hangs then fails the test. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, test_write_text("stdout", ""), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, test_write_text("stderr", ""), O_WRONLY, 0);
    pid_t child = 0;
    int failure = posix_spawn(&child, line.items[0], &actions, NULL, (char *const *)line.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(!failure);
    return child;
}

Outcome finish_program(pid_t child) {
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return (Outcome){.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                     .out = file_text(test_path("stdout")),
                     .errors = file_text(test_path("stderr"))};
}

Outcome run_program(const char *path, const char *const *arguments) {
    return finish_program(start_program(path, arguments));
}

Outcome run_weft(const char *const *arguments) {
    return run_program(BUILD_FOLDER "/weft", arguments);
}

bool outcome_check(Outcome outcome, int status, const char *text, const char *file, int line) {
    const char *found = text ? strstr(outcome.errors, text) : NULL;
    bool said_once = found && !strstr(found + 1, text) && !*outcome.out;
    return test_check(outcome.status == status && (!text || said_once), file, line,
                      "expected status %d and \"%s\", got %d and:\n%s%s", status, text ? text : "",
                      outcome.status, outcome.out, outcome.errors);
}

Tensor run_metric(const char *folder, const char *key) {
    LIST(double) numbers = {0};
    char *rest = NULL;
    for (char *line = strtok_r(file_text(TEXT("%s/metrics.jsonl", folder)), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        json_t *row = json_loads(line, 0, NULL);
        REQUIRE(row);
        if (json_object_get(row, key)) {
            LIST_PUSH(test_arena, &numbers, json_number_value(json_object_get(row, key)));
        }
        json_decref(row);
    }
    return tensor_of(DTYPE_F64, SHAPE(numbers.count), numbers.items);
}

Tensor saved_tensor(const char *path, const char *name) {
    const Safetensors *contents = safetensors_open(test_arena, path, test_error);
    const Tensor *saved = contents ? safetensors_find(contents, name) : NULL;
    CHECK_THAT(saved != NULL, "%s has no '%s'", path, name);
    REQUIRE(saved);
    Tensor copy = zero_tensor(saved->dtype, saved->shape);
    tensor_copy(&copy, saved);
    return copy;
}
