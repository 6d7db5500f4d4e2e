/* weft_starting_job: a job's text, with guesses from the model's inputs and outputs and comments on them. */
#include "api/handles.h"
#include "api/inspection/sketch.h"
#include "formats/file.h"

#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { STARTING_BATCH = 32 };

typedef struct {
    Arena *arena;
    const Model *model;
    const char *model_path; /* As the job gives it. */
    Sketch sketch;
    int64_t batch;
    FILE *out;
} Draft;

typedef struct {
    const char *kind;
    const Output *output;
    const char *target; /* NULL if the model computes its own loss. */
    const char *target_note;
    bool predicts_tokens;
} LossGuess;

/* A JSON string is a YAML string, and stays on its line in a comment too. */
static const char *quoted(Arena *arena, const char *text) {
    json_t *string = json_string(text);
    char *dumped = json_dumps(string, JSON_ENCODE_ANY);
    const char *kept = arena_format(arena, "%s", dumped ? dumped : "\"?\"");
    free(dumped);
    json_decref(string);
    return kept;
}

static const char *unquoted(Arena *arena, const char *text) {
    const char *string = quoted(arena, text);
    return arena_format(arena, "%.*s", (int)strlen(string) - 2, string + 1);
}

/* Relative if the model lies in the job's folder or below, so that the two can move together. */
static const char *path_from_job(Arena *arena, const char *model_path, const char *job_path) {
    char model_folder[PATH_MAX];
    char job_folder[PATH_MAX];
    if (!realpath(path_folder(arena, model_path), model_folder) ||
        !realpath(job_path ? path_folder(arena, job_path) : ".", job_folder)) {
        return model_path;
    }
    const char *whole = arena_format(arena, "%s/%s", model_folder, basename(model_path));
    const size_t length = strlen(job_folder);
    return !strncmp(whole, job_folder, length) && whole[length] == '/' ? whole + length + 1 : whole;
}

static const Output *output_to_score(const Graph *graph) {
    const Output *first = NULL;
    for (int index = 0; index < graph->outputs.count; index++) {
        const Output *output = &graph->outputs.items[index];
        if (dtype_is_float(output->value->dtype) && output->value->shape.rank == 0) {
            return output;
        }
        first = first || !dtype_is_float(output->value->dtype) ? first : output;
    }
    return first;
}

static bool takes_tokens(const Graph *graph, const Shape *shape) {
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        if (value->variable->role == ROLE_INPUT && !dtype_is_float(value->dtype) &&
            shape_equal(&value->shape, shape)) {
            return true;
        }
    }
    return false;
}

static LossGuess guess_loss(const Draft *draft, const Output *output) {
    const Graph *graph = draft->sketch.imported.graph;
    const Shape *shape = &output->value->shape;
    LossGuess loss = {.kind = "output", .output = output};
    if (shape->rank == 0) {
        return loss;
    }
    const Shape labels = shape_without(shape, shape->rank - 1);
    const bool several = shape->rank > 1 && shape->dims[shape->rank - 1] > 1;
    loss.predicts_tokens = several && shape->rank == 3 && takes_tokens(graph, &labels);
    const Origin *origin = output->value->node->origin;
    if (shape->rank <= 2 && origin && !strcmp(origin->op, "Sigmoid")) {
        loss.kind = "bce";
        loss.target = "labels";
        loss.target_note = arena_format(draft->arena, "from 0 to 1, %s", shape_text(shape).text);
    } else if (loss.predicts_tokens || (several && shape->rank == 2)) {
        loss.kind = "cross_entropy";
        loss.target = "labels";
        loss.target_note = arena_format(draft->arena, "integers from 0 to %" PRId64 ", %s",
                                        shape->dims[shape->rank - 1] - 1, shape_text(&labels).text);
    } else {
        loss.kind = "mse";
        loss.target = "targets";
        loss.target_note = arena_format(draft->arena, "in the output's shape, %s", shape_text(shape).text);
    }
    while (graph_find_variable(graph, loss.target) || graph_find_output(graph, loss.target)) {
        loss.target = arena_format(draft->arena, "true_%s", loss.target);
    }
    return loss;
}

static bool names_batch(const Model *model, const char *name) {
    for (int index = 0; index < model_input_count(model); index++) {
        const char *symbol = model_input(model, index)->symbols[0];
        if (symbol && !strcmp(symbol, name)) {
            return true;
        }
    }
    return false;
}

static void write_model(const Draft *draft) {
    const Imported *imported = &draft->sketch.imported;
    fprintf(draft->out,
            "# A starting job. Check the loss, name your data, and then:\n#\n"
            "#     weft plan JOB --ranks 4\n#     weft train JOB --ranks 4\n#\n"
            "# Paths are relative to this file. docs/job-file.md has every key.\n\n"
            "model: %s  # %" PRId64 " trainable parameters in %" PRId64 " tensors\n"
            "# frozen: [\"*.bias\"]  # `weft inspect` lists the names\n",
            quoted(draft->arena, draft->model_path), imported->trainable_elements,
            imported->trainable_tensors);
    if (draft->sketch.warning) {
        fprintf(draft->out, "\n# %s\n# trainable: [\"*\"]\n", draft->sketch.warning);
    }
    const char *heading =
        "\n# Guesses, which planning needs. Remove them once the data settles them.\ndims:\n";
    for (int index = 0; index < draft->sketch.dimensions.count; index++) {
        const DimensionBinding *binding = &draft->sketch.dimensions.items[index];
        if (!names_batch(draft->model, binding->name)) {
            fprintf(draft->out, "%s  %s: %" PRId64 "\n", heading, quoted(draft->arena, binding->name),
                    binding->extent);
            heading = "";
        }
    }
}

static void write_loss(const Draft *draft, const LossGuess *loss) {
    const Graph *graph = draft->sketch.imported.graph;
    fprintf(draft->out, "\n# The loss is a guess from the model's outputs:\n");
    for (int index = 0; index < graph->outputs.count; index++) {
        const Output *output = &graph->outputs.items[index];
        fprintf(draft->out, "#   %s is %s %s\n", quoted(draft->arena, output->name),
                dtype_name(output->value->dtype), shape_text(&output->value->shape).text);
    }
    fprintf(draft->out,
            "loss:\n  kind: %s  # cross_entropy, mse, bce, or output for the model's own\n  output: %s\n",
            loss->kind, quoted(draft->arena, loss->output->name));
    if (loss->target) {
        fprintf(draft->out, "  target: %s\n", loss->target);
    }
    if (loss->predicts_tokens) {
        fprintf(draft->out,
                "  # shift: 1  # scores each position against the next label, for a language model\n");
    }
}

static void write_data(const Draft *draft, const LossGuess *loss) {
    Arena *arena = draft->arena;
    fprintf(draft->out,
            "\n# Training needs this part. Sources are npy, safetensors, IDX, CSV or token files, whose "
            "first\n# axis counts samples. An `eval` set has the same keys as `train`.\n"
            "# data:\n#   train:\n");
    for (int index = 0; index < model_input_count(draft->model); index++) {
        const ModelInput *input = model_input(draft->model, index);
        fprintf(draft->out, "#     %s: %s  # %s %s\n", quoted(arena, input->name),
                quoted(arena, arena_format(arena, "%s.npy", input->name)), dtype_name(input->dtype),
                unquoted(arena, input_shape_text(arena, input)));
    }
    if (loss->target) {
        fprintf(draft->out, "#     \"%s\": \"%s.npy\"  # %s\n", loss->target, loss->target,
                loss->target_note);
    }
}

static void write_recipe(const Draft *draft) {
    fprintf(draft->out,
            "\noptimizer:\n  kind: adamw  # or sgd, adam, adagrad\n  lr: 1.0e-3\n"
            "  # clip_norm: 1.0\n  # schedule: {kind: cosine, warmup: 100}\n"
            "\ntrain:\n  batch: %" PRId64 "  # over all ranks\n  epochs: 1  # or steps\n"
            "  # output: runs/first  # for metrics, checkpoints and the trained model\n"
            "\nparallel:\n  mode: auto_parallel  # searches for the fastest strategy\n"
            "  # memory: 8GiB  # a rank's limit\n",
            draft->batch);
}

static int64_t starting_batch(const Model *model) {
    const Shape *shape = model_input_count(model) ? &model_input(model, 0)->shape : NULL;
    return shape && shape->rank && shape->dims[0] > 0 ? shape->dims[0] : STARTING_BATCH;
}

static char *write_job(Draft *draft, const Output *output, Error *error) {
    char *text = NULL;
    size_t size = 0;
    draft->out = open_memstream(&text, &size);
    if (draft->out) {
        const LossGuess loss = guess_loss(draft, output);
        write_model(draft);
        write_loss(draft, &loss);
        write_data(draft, &loss);
        write_recipe(draft);
    }
    if (!draft->out || fclose(draft->out)) {
        free(text);
        error_set(error, STATUS_FAILED, "out of memory for the job");
        return NULL;
    }
    return text;
}

WeftStatus weft_starting_job(const char *model_path, const char *job_path, char **text) {
    Arena arena = {0};
    Error *error = call_begin();
    Draft draft = {.arena = &arena, .model = model_open(&arena, model_path, error)};
    *text = NULL;
    if (draft.model && model_sketch(draft.model, (ImportOptions){0}, &arena, &draft.sketch, error)) {
        const Output *output = output_to_score(draft.sketch.imported.graph);
        draft.model_path = path_from_job(&arena, model_path, job_path);
        draft.batch = starting_batch(draft.model);
        if (output) {
            *text = write_job(&draft, output, error);
        } else {
            error_set(error, STATUS_BAD_INPUT, "%s: no output is a float, so none can have a loss",
                      model_path);
        }
    }
    arena_release(&arena);
    return call_status();
}
