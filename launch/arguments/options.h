/* The command line. */
#ifndef WEFT_LAUNCH_ARGUMENTS_OPTIONS_H
#define WEFT_LAUNCH_ARGUMENTS_OPTIONS_H

#include "arguments/usage.h"

#include <stdbool.h>

typedef enum { PROGRESS_AUTO, PROGRESS_LIVE, PROGRESS_LINES, PROGRESS_NONE } ProgressStyle;

enum { COMPLAINT_CAPACITY = 512 };

/* Its text lies in the program's arguments. */
typedef struct {
    Command command; /* COMMAND_COUNT if only help or the version is asked for. */
    const char *operand;
    OptionSet given;
    const char *values[OPTION_COUNT]; /* The last of each, or NULL. */
    int ranks;                        /* 0 if not given. */
    int rank;
    ProgressStyle progress;
    int assignment_count;
    const char **assignments;
    char complaint[COMPLAINT_CAPACITY]; /* Why the command line is wrong. */
} Options;

/* Leaves `arguments` in their order. Release the options whether or not it succeeds. */
bool options_parse(Options *options, int count, char *const *arguments);
void options_release(Options *options);

static inline bool options_have(const Options *options, Option option) {
    return options->given & WITH(option);
}

#endif
