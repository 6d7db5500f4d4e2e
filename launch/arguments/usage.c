#include "arguments/usage.h"

enum { OPTION_COLUMN = 21, COMMAND_COLUMN = 27 };

#define ON_RANKS (WITH(OPTION_RANKS) | WITH(OPTION_HOSTFILE) | WITH(OPTION_PROGRESS))
#define BETWEEN_FILES (WITH(OPTION_INPUTS) | WITH(OPTION_OUT))

const OptionUsage OPTIONS[] = {
    [OPTION_INPUTS] = {"inputs", "IN", "A safetensors file of inputs, by name"},
    [OPTION_WRT] = {"wrt", "NAME", "The input or parameter to differentiate by"},
    [OPTION_OUT] = {"out", "OUT", "The file to write"},
    [OPTION_SET] = {"set", "KEY=VALUE", "Override or add a key of the job; repeatable"},
    [OPTION_RANKS] = {"ranks", "N", "Plan for N ranks, or start them; a launcher's own count wins"},
    [OPTION_HOSTFILE] = {"hostfile", "FILE", "Pass a hostfile on to mpirun"},
    [OPTION_RANK] = {"rank", "R", "List rank R's program in the plan"},
    [OPTION_JSON] = {"json", NULL, "Print JSON"},
    [OPTION_HTML] = {"html", "FILE", "Write the plan as one web page"},
    [OPTION_SAVE] = {"save", "FILE", "Save the plan, to edit it and give it back as parallel.plan"},
    [OPTION_PROGRESS] = {"progress", "STYLE", "live (on a terminal), lines (elsewhere) or none"},
    [OPTION_PROFILE] = {"profile", NULL, "After training, print the time of each kernel and move"},
    [OPTION_TRACE] = {"trace", "FILE", "After training, write the last step's timeline for Perfetto"},
    [OPTION_HELP] = {"help", NULL, "Print help, for a command if one is given; also -h"},
    [OPTION_VERSION] = {"version", NULL, "Print the version, and the MPI, BLAS and kernels in use"},
};

const CommandUsage COMMANDS[] = {
    [COMMAND_INIT] = {.name = "init",
                      .operand = "MODEL",
                      .operand_meaning = "an ONNX file",
                      .optional = WITH(OPTION_OUT),
                      .summary = "Write a starting job for an ONNX model",
                      .details = "The job goes to standard output, or to OUT if no such file exists.\n",
                      .examples = "  weft init model.onnx --out job.yaml\n"},
    [COMMAND_INSPECT] = {.name = "inspect",
                         .operand = "FILE",
                         .operand_meaning = "a model, a job, a safetensors file or a checkpoint",
                         .optional = WITH(OPTION_JSON),
                         .summary = "List tensors, nodes and modules by name",
                         .details =
                             "FILE is an ONNX model, a job, a safetensors file, a checkpoint or a run's\n"
                             "folder. The names are those that a job's globs and annotations match.\n",
                         .examples = "  weft inspect model.onnx\n"
                                     "  weft inspect runs/job --json\n"},
    [COMMAND_PLAN] = {.name = "plan",
                      .operand = "JOB",
                      .operand_meaning = "a job file",
                      .optional = WITH(OPTION_SET) | WITH(OPTION_RANKS) | WITH(OPTION_RANK) |
                                  WITH(OPTION_JSON) | WITH(OPTION_HTML) | WITH(OPTION_SAVE),
                      .summary = "Compile and check a job, without running it",
                      .details =
                          "Shows layouts, moves, memory and time for any number of ranks, in one process.\n",
                      .examples = "  weft plan job.yaml --ranks 64 --set parallel.memory=8GiB\n"
                                  "  weft plan job.yaml --ranks 8 --html plan.html\n"},
    [COMMAND_TRAIN] = {.name = "train",
                       .operand = "JOB",
                       .operand_meaning = "a job file",
                       .optional = WITH(OPTION_SET) | ON_RANKS | WITH(OPTION_PROFILE) | WITH(OPTION_TRACE),
                       .summary = "Train, or resume",
                       .details =
                           "Metrics, checkpoints and the trained model go into the job's train.output.\n"
                           "Ctrl-C writes a checkpoint, and the same command resumes from it.\n",
                       .examples = "  weft train job.yaml --ranks 2 --set train.steps=100\n"
                                   "  mpirun -np 16 --hostfile hosts weft train job.yaml\n"},
    [COMMAND_GRAD] = {.name = "grad",
                      .operand = "JOB",
                      .operand_meaning = "a job file",
                      .required = BETWEEN_FILES,
                      .optional = WITH(OPTION_SET) | ON_RANKS,
                      .summary = "Run one forward and backward pass",
                      .details =
                          "OUT gets each output, the loss, and grad.NAME for each input and parameter.\n",
                      .examples = "  weft grad job.yaml --inputs in.safetensors --out out.safetensors\n"},
    [COMMAND_JACOBIAN] =
        {.name = "jacobian",
         .operand = "JOB",
         .operand_meaning = "a job file",
         .required = BETWEEN_FILES | WITH(OPTION_WRT),
         .optional = WITH(OPTION_SET) | ON_RANKS,
         .summary = "Write the outputs' Jacobians",
         .details = "OUT gets jacobian.OUTPUT.NAME for each output.\n",
         .examples = "  weft jacobian job.yaml --inputs in.safetensors --wrt x --out j.safetensors\n"},
    [COMMAND_PREDICT] = {.name = "predict",
                         .operand = "JOB",
                         .operand_meaning = "a job file",
                         .required = BETWEEN_FILES,
                         .optional = WITH(OPTION_SET) | ON_RANKS,
                         .summary = "Write the outputs for any number of samples",
                         .details = "To predict with a trained model, set the job's weights.\n",
                         .examples = "  weft predict job.yaml --set weights=runs/job/model.safetensors \\\n"
                                     "      --inputs in.safetensors --out out.safetensors\n"},
    [COMMAND_CALIBRATE] =
        {.name = "calibrate",
         .required = WITH(OPTION_OUT),
         .optional = ON_RANKS,
         .summary = "Measure this cluster for the cost model",
         .details = "Run it on the ranks that will train, and give OUT as a job's parallel.cluster.\n",
         .examples = "  weft calibrate --ranks 16 --hostfile hosts --out cluster.json\n"},
};

static void print_options(OptionSet shown, FILE *out) {
    fputs("\nOptions:\n", out);
    for (Option option = 0; option < OPTION_COUNT; option++) {
        const OptionUsage *usage = &OPTIONS[option];
        if (shown & WITH(option)) {
            const int width = fprintf(out, "  --%s %s", usage->name, usage->value ? usage->value : "");
            fprintf(out, "%*s%s\n", OPTION_COLUMN - width, "", usage->summary);
        }
    }
}

static void print_command(const CommandUsage *usage, FILE *out) {
    fprintf(out, "Usage: weft %s%s%s", usage->name, usage->operand ? " " : "",
            usage->operand ? usage->operand : "");
    for (Option option = 0; option < OPTION_COUNT; option++) {
        if (usage->required & WITH(option)) {
            fprintf(out, " --%s %s", OPTIONS[option].name, OPTIONS[option].value);
        }
    }
    fprintf(out, " [OPTION...]\n\n%s.\n%s", usage->summary, usage->details);
    print_options(usage->required | usage->optional | WITH(OPTION_HELP), out);
    fprintf(out, "\nExamples:\n%s", usage->examples);
}

static void print_overview(FILE *out) {
    fputs("Weft trains a model across MPI ranks.\n\nCommands:\n", out);
    for (const CommandUsage *usage = COMMANDS; usage < COMMANDS + COMMAND_COUNT; usage++) {
        const int width = fprintf(out, "  weft %s%s%s%s", usage->name, usage->operand ? " " : "",
                                  usage->operand ? usage->operand : "", usage->required ? " ..." : "");
        fprintf(out, "%*s%s\n", COMMAND_COLUMN - width, "", usage->summary);
    }
    print_options(~0U, out);
    fprintf(out, "\nExamples:\n%s%s%s", COMMANDS[COMMAND_INIT].examples, COMMANDS[COMMAND_PLAN].examples,
            COMMANDS[COMMAND_TRAIN].examples);
    fputs("\nJOB is a YAML file, which the manual's job-file.md describes. The exit status is\n"
          "0, 2 for a bad job, model, strategy or data, or 1 for a failure while running.\n"
          "For more on a command: weft COMMAND --help\n",
          out);
}

void usage_print(Command command, FILE *out) {
    if (command == COMMAND_COUNT) {
        print_overview(out);
    } else {
        print_command(&COMMANDS[command], out);
    }
}
