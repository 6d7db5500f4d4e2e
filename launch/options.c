#include "options.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char HELP[] =
    "Weft trains a model across MPI ranks.\n"
    "\n"
    "Usage:\n"
    "  weft plan JOB [--ranks N] [--rank R] [--json]   Compile and check a job, without running it\n"
    "  weft train JOB                                  Train, and write metrics and the trained model\n"
    "  weft grad JOB --inputs IN --out OUT             One forward and backward pass\n"
    "  weft jacobian JOB --inputs IN --wrt NAME --out OUT\n"
    "                                                  Each output's Jacobian by an input or parameter\n"
    "  weft predict JOB --inputs IN --out OUT          The model's outputs for any number of samples\n"
    "  weft calibrate --out FILE                       Measure the ranks' cluster, for parallel.cluster\n"
    "\n"
    "JOB is a YAML file (see docs/job-file.md). IN and OUT are safetensors files.\n"
    "\n"
    "Options:\n"
    "  --set KEY=VALUE    Override or add a key of the job, as in --set train.steps=100; repeatable\n"
    "  --ranks N          Plan for N ranks, or start them with mpirun; a launcher's own count wins\n"
    "  --hostfile FILE    Pass a hostfile on to mpirun\n"
    "  --rank R           List rank R's program in the plan\n"
    "  --save FILE        Save the plan, to edit it and give it back as parallel.plan\n"
    "  --json             Print the plan as JSON\n"
    "  --progress STYLE   live, lines or none; the default is live on a terminal and lines elsewhere\n"
    "  --profile          After training, print the time of each kernel and move\n"
    "  --trace FILE       After training, write the last step's timeline for Perfetto\n"
    "  -h, --help         Print this\n"
    "  --version          Print the version\n"
    "\n"
    "Exit status: 0 on success, 2 for a bad job, model, strategy or data, 1 for a failure while running.\n";

static const char *const COMMANDS[] = {"plan",      "train", "grad",    "jacobian", "predict",
                                       "calibrate", "help",  "version", NULL};
static const char *const STYLES[] = {"auto", "live", "lines", "none", NULL};

enum {
    OPERAND = 1,
    SET = 256,
    RANKS,
    HOSTFILE,
    RANK,
    JSON,
    SAVE,
    PROGRESS,
    PROFILE,
    TRACE,
    INPUTS,
    WRT,
    OUT,
    VERSION
};

static const struct option KNOWN[] = {
    {"set", required_argument, NULL, SET},
    {"ranks", required_argument, NULL, RANKS},
    {"hostfile", required_argument, NULL, HOSTFILE},
    {"rank", required_argument, NULL, RANK},
    {"json", no_argument, NULL, JSON},
    {"save", required_argument, NULL, SAVE},
    {"progress", required_argument, NULL, PROGRESS},
    {"profile", no_argument, NULL, PROFILE},
    {"trace", required_argument, NULL, TRACE},
    {"inputs", required_argument, NULL, INPUTS},
    {"wrt", required_argument, NULL, WRT},
    {"out", required_argument, NULL, OUT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

void options_print_help(FILE *stream) {
    fputs(HELP, stream);
}

__attribute__((format(printf, 2, 3))) static bool complain(Options *options, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(options->complaint, sizeof options->complaint, format, arguments);
    va_end(arguments);
    return false;
}

static int index_of(const char *word, const char *const *words) {
    for (int i = 0; words[i]; i++) {
        if (!strcmp(word, words[i])) {
            return i;
        }
    }
    return -1;
}

static bool take_number(Options *options, const char *name, int least, int *number) {
    char *end = NULL;
    long parsed = strtol(optarg, &end, 10);
    if (*end || end == optarg || parsed < least || parsed > INT_MAX) {
        return complain(options, "%s takes a whole number from %d on, not '%s'", name, least, optarg);
    }
    *number = (int)parsed;
    return true;
}

static bool take_style(Options *options) {
    if (index_of(optarg, STYLES) < 0) {
        return complain(options, "--progress takes live, lines or none, not '%s'", optarg);
    }
    options->progress = (ProgressStyle)index_of(optarg, STYLES);
    return true;
}

static bool take_option(Options *options, int option, const char *argument) {
    switch (option) {
    case SET:
        options->assignments[options->assignment_count++] = optarg;
        return true;
    case RANKS:
        return take_number(options, "--ranks", 1, &options->ranks);
    case RANK:
        return take_number(options, "--rank", 0, &options->rank);
    case PROGRESS:
        return take_style(options);
    case HOSTFILE:
        options->hostfile = optarg;
        return true;
    case INPUTS:
        options->inputs = optarg;
        return true;
    case WRT:
        options->wrt = optarg;
        return true;
    case OUT:
        options->out = optarg;
        return true;
    case JSON:
        options->json = true;
        return true;
    case SAVE:
        options->save = optarg;
        return true;
    case PROFILE:
        options->profile = true;
        return true;
    case TRACE:
        options->trace = optarg;
        return true;
    case ':':
        return complain(options, "%s needs a value", argument);
    default:
        return complain(options, "unknown option '%s'", argument);
    }
}

static bool take_operand(Options *options, const char **command, const char *operand) {
    if (*command && options->job) {
        return complain(options, "unexpected argument '%s'", operand);
    }
    *(*command ? &options->job : command) = operand;
    return true;
}

static bool check_files(Options *options, const char *name) {
    const Command command = options->command;
    if (command == COMMAND_CALIBRATE) {
        return (options->out && !options->job && !options->inputs && !options->assignment_count) ||
               complain(options, "calibrate needs --out, and takes no job, --set or --inputs");
    }
    if (!options->job) {
        return complain(options, "%s needs a job file", name);
    }
    bool takes_files = command == COMMAND_GRAD || command == COMMAND_JACOBIAN || command == COMMAND_PREDICT;
    if (takes_files ? !options->inputs || !options->out : options->inputs || options->out) {
        return complain(options,
                        takes_files ? "%s needs --inputs and --out" : "%s takes no --inputs or --out", name);
    }
    return true;
}

static bool check_command(Options *options, const char *name) {
    if (!name) {
        return complain(options, "give a command: plan, train, grad, jacobian, predict or calibrate");
    }
    if (index_of(name, COMMANDS) < 0) {
        return complain(
            options,
            "unknown command '%s'; the commands are plan, train, grad, jacobian, predict and calibrate",
            name);
    }
    Command command = options->command = (Command)index_of(name, COMMANDS);
    if (command == COMMAND_HELP || command == COMMAND_VERSION) {
        return true;
    }
    if (!check_files(options, name)) {
        return false;
    }
    if ((command == COMMAND_JACOBIAN) != (options->wrt != NULL)) {
        return complain(options, options->wrt ? "%s takes no --wrt" : "%s needs --wrt", name);
    }
    if (command != COMMAND_PLAN && (options->json || options->save || options->rank >= 0)) {
        return complain(options, "--json, --save and --rank are for plan, not for %s", name);
    }
    if (command != COMMAND_TRAIN && (options->profile || options->trace)) {
        return complain(options, "--profile and --trace are for train, not for %s", name);
    }
    return !options->hostfile || command != COMMAND_PLAN || complain(options, "plan takes no --hostfile");
}

bool options_parse(Options *options, int count, char *const *arguments) {
    *options = (Options){.rank = -1, .assignments = calloc((size_t)count + 1, sizeof(char *))};
    if (!options->assignments) {
        return complain(options, "out of memory");
    }
    const char *command = NULL;
    int option = 0;
    for (int at = 1; (option = getopt_long(count, arguments, "-:h", KNOWN, NULL)) != -1; at = optind) {
        if (option == 'h' || option == VERSION) {
            return check_command(options, option == 'h' ? "help" : "version");
        }
        if (!(option == OPERAND ? take_operand(options, &command, optarg)
                                : take_option(options, option, arguments[at]))) {
            return false;
        }
    }
    for (int i = optind; i < count; i++) {
        if (!take_operand(options, &command, arguments[i])) {
            return false;
        }
    }
    return check_command(options, command);
}

void options_release(Options *options) {
    free((void *)options->assignments);
}
