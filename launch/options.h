/* The command line. */
#ifndef WEFT_LAUNCH_OPTIONS_H
#define WEFT_LAUNCH_OPTIONS_H

#include <stdbool.h>
#include <stdio.h>

typedef enum {
    COMMAND_PLAN,
    COMMAND_TRAIN,
    COMMAND_GRAD,
    COMMAND_JACOBIAN,
    COMMAND_PREDICT,
    COMMAND_CALIBRATE,
    COMMAND_HELP,
    COMMAND_VERSION
} Command;

typedef enum { PROGRESS_AUTO, PROGRESS_LIVE, PROGRESS_LINES, PROGRESS_NONE } ProgressStyle;

enum { COMPLAINT_CAPACITY = 512 };

/* Its text lies in the program's arguments. */
typedef struct {
    Command command;
    const char *job;
    const char *inputs;
    const char *wrt;
    const char *out;
    const char *hostfile;
    int ranks; /* 0 if not given. */
    int rank;  /* -1 if not given. */
    const char *save;
    bool json;
    bool profile;
    const char *trace;
    ProgressStyle progress;
    int assignment_count;
    const char **assignments;
    char complaint[COMPLAINT_CAPACITY]; /* Why the command line is wrong. */
} Options;

/* Leaves `arguments` in their order. Release the options whether or not it succeeds. */
bool options_parse(Options *options, int count, char *const *arguments);
void options_release(Options *options);

void options_print_help(FILE *stream);

#endif
