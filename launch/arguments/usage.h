/* The commands and options, as tables that both the parser and the help read. */
#ifndef WEFT_LAUNCH_ARGUMENTS_USAGE_H
#define WEFT_LAUNCH_ARGUMENTS_USAGE_H

#include <stdio.h>

typedef enum {
    COMMAND_INIT,
    COMMAND_INSPECT,
    COMMAND_PLAN,
    COMMAND_TRAIN,
    COMMAND_GRAD,
    COMMAND_JACOBIAN,
    COMMAND_PREDICT,
    COMMAND_CALIBRATE,
    COMMAND_COUNT
} Command;

typedef enum {
    OPTION_INPUTS,
    OPTION_WRT,
    OPTION_OUT,
    OPTION_SET,
    OPTION_RANKS,
    OPTION_HOSTFILE,
    OPTION_RANK,
    OPTION_JSON,
    OPTION_HTML,
    OPTION_SAVE,
    OPTION_PROGRESS,
    OPTION_PROFILE,
    OPTION_TRACE,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
} Option;

typedef unsigned OptionSet;
#define WITH(option) (1U << (option))

typedef struct {
    const char *name;
    const char *value; /* NULL if it takes none. */
    const char *summary;
} OptionUsage;

typedef struct {
    const char *name;
    const char *operand; /* As in "JOB", or NULL if it takes none. */
    const char *operand_meaning;
    OptionSet required;
    OptionSet optional;
    const char *summary;
    const char *details;
    const char *examples;
} CommandUsage;

extern const OptionUsage OPTIONS[OPTION_COUNT];
extern const CommandUsage COMMANDS[COMMAND_COUNT];

/* The help of one command, or with COMMAND_COUNT of them all. */
void usage_print(Command command, FILE *out);

#endif
