#include "arguments/options.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long returns for an operand, and for the first of the options. */
enum { OPERAND = 1, FIRST_OPTION = 256 };

/* Adds to the complaint. */
__attribute__((format(printf, 2, 3))) static bool complain(Options *options, const char *format, ...) {
    const size_t used = strlen(options->complaint);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(options->complaint + used, sizeof options->complaint - used, format, arguments);
    va_end(arguments);
    return false;
}

/* Adds "a, b and c" for the names that are not NULL. */
static bool complain_of_all(Options *options, const char *prefix, const char *const *names, int count) {
    int left = 0;
    for (int index = 0; index < count; index++) {
        left += names[index] != NULL;
    }
    for (int index = 0; index < count; index++) {
        if (names[index]) {
            left--;
            complain(options, "%s%s%s", prefix, names[index], left > 1 ? ", " : left ? " and " : "");
        }
    }
    return false;
}

static bool complain_of_commands(Options *options, OptionSet taking) {
    const char *names[COMMAND_COUNT];
    for (Command command = 0; command < COMMAND_COUNT; command++) {
        const CommandUsage *usage = &COMMANDS[command];
        names[command] = taking & ~(usage->required | usage->optional) ? NULL : usage->name;
    }
    return complain_of_all(options, "", names, COMMAND_COUNT);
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
    static const char *const STYLES[] = {"auto", "live", "lines", "none"};
    for (options->progress = PROGRESS_AUTO; options->progress <= PROGRESS_NONE; options->progress++) {
        if (!strcmp(optarg, STYLES[options->progress])) {
            return true;
        }
    }
    return complain(options, "--progress takes live, lines or none, not '%s'", optarg);
}

static bool take_option(Options *options, Option option) {
    options->given |= WITH(option);
    options->values[option] = optarg;
    switch (option) {
    case OPTION_SET:
        options->assignments[options->assignment_count++] = optarg;
        return true;
    case OPTION_RANKS:
        return take_number(options, "--ranks", 1, &options->ranks);
    case OPTION_RANK:
        return take_number(options, "--rank", 0, &options->rank);
    case OPTION_PROGRESS:
        return take_style(options);
    default:
        return true;
    }
}

static bool take_command(Options *options, const char *name) {
    if (!strcmp(name, "help") || !strcmp(name, "version")) {
        options->given |= WITH(!strcmp(name, "help") ? OPTION_HELP : OPTION_VERSION);
        return true;
    }
    for (Command command = 0; command < COMMAND_COUNT; command++) {
        if (!strcmp(name, COMMANDS[command].name)) {
            options->command = command;
            return true;
        }
    }
    complain(options, "unknown command '%s'; the commands are ", name);
    return complain_of_commands(options, 0);
}

static bool take_operand(Options *options, const char *operand) {
    if (options->command == COMMAND_COUNT) {
        return take_command(options, operand);
    }
    if (options->operand || !COMMANDS[options->command].operand) {
        return complain(options, "unexpected argument '%s'", operand);
    }
    options->operand = operand;
    return true;
}

static bool take_argument(Options *options, int found, const char *argument) {
    switch (found) {
    case OPERAND:
        return take_operand(options, optarg);
    case 'h':
        return take_option(options, OPTION_HELP);
    case ':':
        return complain(options, "%s needs a value", argument);
    case '?':
        return complain(options, "unknown option '%s'", argument);
    default:
        return take_option(options, (Option)(found - FIRST_OPTION));
    }
}

static bool check_command(Options *options) {
    if (options->command == COMMAND_COUNT) {
        complain(options, "give one of the commands ");
        return complain_of_commands(options, 0);
    }
    const CommandUsage *usage = &COMMANDS[options->command];
    if (usage->operand && !options->operand) {
        return complain(options, "%s needs %s", usage->name, usage->operand_meaning);
    }
    const char *missing[OPTION_COUNT];
    for (Option option = 0; option < OPTION_COUNT; option++) {
        missing[option] = usage->required & ~options->given & WITH(option) ? OPTIONS[option].name : NULL;
        if (options->given & WITH(option) & ~(usage->required | usage->optional)) {
            complain(options, "%s takes no --%s, which is for ", usage->name, OPTIONS[option].name);
            return complain_of_commands(options, WITH(option));
        }
    }
    if (usage->required & ~options->given) {
        complain(options, "%s needs ", usage->name);
        return complain_of_all(options, "--", missing, OPTION_COUNT);
    }
    return true;
}

bool options_parse(Options *options, int count, char *const *arguments) {
    *options = (Options){.command = COMMAND_COUNT, .assignments = calloc((size_t)count + 1, sizeof(char *))};
    if (!options->assignments) {
        return complain(options, "out of memory");
    }
    struct option known[OPTION_COUNT + 1] = {0};
    for (int option = 0; option < OPTION_COUNT; option++) {
        known[option] = (struct option){.name = OPTIONS[option].name,
                                        .has_arg = OPTIONS[option].value ? required_argument : no_argument,
                                        .val = FIRST_OPTION + option};
    }
    int found = 0;
    for (int at = 1; (found = getopt_long(count, arguments, "-:h", known, NULL)) != -1; at = optind) {
        if (!take_argument(options, found, arguments[at])) {
            return false;
        }
    }
    for (int i = optind; i < count; i++) {
        if (!take_operand(options, arguments[i])) {
            return false;
        }
    }
    return options_have(options, OPTION_HELP) || options_have(options, OPTION_VERSION) ||
           check_command(options);
}

void options_release(Options *options) {
    free((void *)options->assignments);
}
