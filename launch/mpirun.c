#include "mpirun.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/status.h>

/* Weft binds ranks itself, and mpirun's own banners would bury the one error message. */
static const char *const ALWAYS[] = {
    "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--quiet", "--stdin", "none"};

enum { ALWAYS_COUNT = sizeof ALWAYS / sizeof ALWAYS[0], MOST_ADDED = ALWAYS_COUNT + 8 };

int mpirun_exec(const Options *options, int count, char *const *arguments) {
    if (options->hostfile && access(options->hostfile, R_OK)) {
        fprintf(stderr, "weft: %s: %s\n", options->hostfile, strerror(errno));
        return WEFT_BAD_INPUT;
    }
    char self[PATH_MAX];
    char ranks[sizeof "2147483647"];
    const char **line = calloc((size_t)count + MOST_ADDED, sizeof *line);
    if (line && realpath("/proc/self/exe", self)) {
        int length = ALWAYS_COUNT;
        memcpy((void *)line, (const void *)ALWAYS, sizeof ALWAYS);
        if (options->ranks) {
            snprintf(ranks, sizeof ranks, "%u", (unsigned)options->ranks);
            line[length++] = "-np";
            line[length++] = ranks;
        }
        if (options->hostfile) {
            line[length++] = "--hostfile";
            line[length++] = options->hostfile;
        }
        line[length++] = self;
        /* The ranks write to a pipe, so only this process can see the terminal. */
        line[length++] = isatty(STDERR_FILENO) ? "--progress=live" : "--progress=lines";
        for (int i = 1; i < count; i++) {
            line[length++] =
                strcmp(arguments[i], ":") != 0 ? arguments[i] : "./:"; /* A colon alone is mpirun's. */
        }
        execvp(line[0], (char *const *)line);
    }
    fprintf(stderr, "weft: cannot start mpirun: %s\n", strerror(errno));
    free((void *)line);
    return WEFT_FAILED;
}
