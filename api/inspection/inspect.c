/* weft_inspect: what a model, a job, a safetensors file or a checkpoint holds, as JSON. */
#include "api/commands/run_folder.h"
#include "api/inspection/sketch.h"
#include "api/reports/plan_report.h"
#include "api/session.h"
#include "runtime/checkpoint/series.h"

#include <string.h>
#include <sys/stat.h>

static json_t *name_json(const char *name) {
    json_t *string = json_string(name);
    return string ? string : json_string("(not UTF-8)");
}

static json_t *tensor_json(const char *name, DType dtype, const Shape *shape) {
    return json_pack("{so ss so sI}", "name", name_json(name), "dtype", dtype_name(dtype), "shape",
                     shape_json(shape), "bytes", (json_int_t)shape_count(shape) * dtype_size(dtype));
}

static json_t *inputs_json(Arena *arena, const Model *model) {
    json_t *list = json_array();
    for (int index = 0; index < model_input_count(model); index++) {
        const ModelInput *input = model_input(model, index);
        json_array_append_new(list,
                              json_pack("{so ss ss}", "name", name_json(input->name), "dtype",
                                        dtype_name(input->dtype), "shape", input_shape_text(arena, input)));
    }
    return list;
}

static json_t *outputs_json(const Graph *graph) {
    json_t *list = json_array();
    for (int index = 0; index < graph->outputs.count; index++) {
        const Output *output = &graph->outputs.items[index];
        json_array_append_new(list, tensor_json(output->name, output->value->dtype, &output->value->shape));
    }
    return list;
}

static json_t *variables_json(const Graph *graph, Role role) {
    json_t *list = json_array();
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        if (value->variable->role == role) {
            json_t *row = tensor_json(value->variable->name, value->dtype, &value->shape);
            json_object_set_new(row, "trainable", json_boolean(value->variable->trainable));
            json_array_append_new(list, row);
        }
    }
    return list;
}

static json_t *aliases_json(const Imported *imported) {
    json_t *list = json_array();
    for (int index = 0; index < imported->aliases.count; index++) {
        const Alias *alias = &imported->aliases.items[index];
        json_array_append_new(list, json_pack("{ss ss}", "name", alias->alias, "tensor", alias->name));
    }
    return list;
}

static json_t *nodes_json(const Graph *graph) {
    json_t *list = json_array();
    for (int index = 0; index < graph->user_nodes.count; index++) {
        const UserNode *node = &graph->user_nodes.items[index];
        json_t *shapes = json_array();
        for (int input = 0; input < node->input_count; input++) {
            json_array_append_new(
                shapes, shape_json(node->inputs[input] ? &node->inputs[input]->shape : &node->shapes[input]));
        }
        json_array_append_new(list, json_pack("{so ss ss* so so}", "name", name_json(node->origin->name),
                                              "op", node->origin->op, "module", node->origin->module,
                                              "inputs", input_names_json(node), "shapes", shapes));
    }
    return list;
}

static json_t *model_json(Arena *arena, const Model *model, ImportOptions options, Error *error) {
    Sketch sketch;
    if (!model || !model_sketch(model, options, arena, &sketch, error)) {
        return NULL;
    }
    const Imported *imported = &sketch.imported;
    json_t *dimensions = json_array();
    for (int index = 0; index < sketch.dimensions.count; index++) {
        const DimensionBinding *binding = &sketch.dimensions.items[index];
        json_array_append_new(
            dimensions, json_pack("{ss sI}", "name", binding->name, "extent", (json_int_t)binding->extent));
    }
    return json_pack("{ss so so so so so so so sI sI ss*}", "kind", "model", "inputs",
                     inputs_json(arena, model), "dims", dimensions, "outputs", outputs_json(imported->graph),
                     "parameters", variables_json(imported->graph, ROLE_PARAMETER), "aliases",
                     aliases_json(imported), "buffers", variables_json(imported->graph, ROLE_BUFFER), "nodes",
                     nodes_json(imported->graph), "trainable_elements",
                     (json_int_t)imported->trainable_elements, "frozen_elements",
                     (json_int_t)imported->frozen_elements, "warning", sketch.warning);
}

static void inspect_session(Session *session, void *report) {
    const Job *job = session->job;
    const ImportOptions options = {.dimension_count = job->dimensions.count,
                                   .dimensions = job->dimensions.items,
                                   .trainable = job->trainable,
                                   .frozen = job->frozen};
    *(json_t **)report = model_json(session->arena, session->model, options, session->error);
}

static json_t *job_json(const char *path) {
    WeftJob *job = NULL;
    json_t *report = NULL;
    if (weft_job_read(path, &job) == WEFT_OK) {
        session_run_alone(job, inspect_session, (void *)&report);
    }
    weft_job_destroy(job);
    return report;
}

static json_t *safetensors_json(Arena *arena, const char *path, Error *error) {
    const Safetensors *contents = safetensors_open(arena, path, error);
    if (!contents) {
        return NULL;
    }
    json_t *list = json_array();
    for (int index = 0; index < contents->entries.count; index++) {
        const SafetensorsEntry *entry = &contents->entries.items[index];
        json_array_append_new(list, tensor_json(entry->name, entry->tensor.dtype, &entry->tensor.shape));
    }
    return json_pack("{ss so}", "kind", "safetensors", "tensors", list);
}

static json_t *checkpoint_json(Arena *arena, const char *path, Error *error) {
    const File *file = file_open(arena, path, FILE_READ, error);
    Manifest manifest = {0};
    if (!file || !manifest_read(arena, file, &manifest, error)) {
        return NULL;
    }
    json_t *list = json_array();
    for (int index = 0; index < manifest.tensors.count; index++) {
        const StoredTensor *tensor = &manifest.tensors.items[index];
        const Shape blocks = stored_blocks(tensor);
        json_t *row = tensor_json(tensor->name, tensor->dtype, &tensor->shape);
        json_object_set_new(row, "blocks", shape_json(&blocks));
        json_array_append_new(list, row);
    }
    return json_pack("{ss sI sI so}", "kind", "checkpoint", "step", (json_int_t)manifest.position.step,
                     "batch", (json_int_t)manifest.position.batch, "tensors", list);
}

static json_t *folder_json(Arena *arena, const char *folder, Error *error) {
    const char *inner = arena_format(arena, "%s/" CHECKPOINTS_FOLDER, folder);
    const char *newest = checkpoints_newest(arena, file_exists(inner) ? inner : folder);
    if (!newest) {
        error_set(error, STATUS_BAD_INPUT, "%s: the folder has no checkpoint", folder);
    }
    return newest ? checkpoint_json(arena, newest, error) : NULL;
}

static json_t *file_json(Arena *arena, const char *path, Error *error) {
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
        return folder_json(arena, path, error);
    }
    if (path_has_suffix(path, ".ckpt")) {
        return checkpoint_json(arena, path, error);
    }
    if (path_has_suffix(path, ".safetensors")) {
        return safetensors_json(arena, path, error);
    }
    if (path_has_suffix(path, ".yaml") || path_has_suffix(path, ".yml") || path_has_suffix(path, ".json")) {
        return job_json(path);
    }
    return model_json(arena, model_open(arena, path, error), (ImportOptions){0}, error);
}

WeftStatus weft_inspect(const char *path, char **report) {
    Arena arena = {0};
    Error *error = call_begin();
    json_t *json = file_json(&arena, path, error);
    *report = json ? json_dumps(json, 0) : NULL;
    if (!*report) {
        error_set(error, STATUS_FAILED, "%s: out of memory for its report", path);
    }
    json_decref(json);
    arena_release(&arena);
    return call_status();
}
