/* Tensors whose data lies in another file, which must be inside the model's folder. */
#include "formats/onnx/contents.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool climbs(const char *location) {
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == location || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) {
            return true;
        }
    }
    return false;
}

static bool lies_in(const char *resolved, const char *folder) {
    char root[PATH_MAX];
    if (!realpath(folder, root)) {
        return false;
    }
    size_t length = strcmp(root, "/") ? strlen(root) : 0;
    return !strncmp(resolved, root, length) && resolved[length] == '/';
}

/* A download cache links a model and its data to one other folder, so that one counts as the model's too. */
static bool is_confined(Model *model, const char *resolved) {
    char real_model[PATH_MAX];
    return lies_in(resolved, path_folder(model->arena, model->file.path)) ||
           (realpath(model->file.path, real_model) &&
            lies_in(resolved, path_folder(model->arena, real_model)));
}

/* A missing file has no data. */
static const MappedFile *map_data_file(Model *model, const char *location, Error *error) {
    MappedFile *file = table_find_name(&model->data_files, location);
    if (file) {
        return file;
    }
    file = ARENA_NEW(model->arena, MappedFile);
    const char *path = path_beside(model->arena, model->file.path, location);
    char resolved[PATH_MAX];
    bool escapes = location[0] == '/' || climbs(location);
    bool found = !escapes && realpath(path, resolved);
    if (escapes || (found && !is_confined(model, resolved))) {
        error_set(error, STATUS_BAD_INPUT, "its external data '%s' is outside the model's folder", location);
    } else if (found) {
        file_map(model->arena, arena_format(model->arena, "%s", resolved), file, error);
    } else if (errno != ENOENT) {
        error_set(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    table_put_name(&model->data_files, location, file);
    return error_is_set(error) ? NULL : file;
}

static bool read_size(const Onnx__Tensor *proto, const char *key, int64_t *size, Error *error) {
    const char *text = proto_property(proto->external_data, proto->n_external_data, key);
    if (!text) {
        return true;
    }
    char *end = NULL;
    errno = 0;
    *size = strtoll(text, &end, 10);
    if (errno || end == text || *end || *size < 0) {
        return REFUSE(error, "the %s of its external data is '%s', which is no size", key, text);
    }
    return true;
}

bool model_map_external(Model *model, const Onnx__Tensor *proto, Initial *initial, Error *error) {
    Tensor *tensor = &initial->stored;
    if (!proto_tensor_header(proto, tensor, error)) {
        return false;
    }
    const char *location = proto_property(proto->external_data, proto->n_external_data, "location");
    if (!location || !location[0]) {
        return REFUSE(error, "its external data has no location");
    }
    int64_t offset = 0;
    int64_t length = tensor_bytes(tensor);
    const MappedFile *file = map_data_file(model, location, error);
    if (!file || !read_size(proto, "offset", &offset, error) || !read_size(proto, "length", &length, error)) {
        return false;
    }
    if (length != tensor_bytes(tensor)) {
        return REFUSE(error, "its external data has %" PRId64 " bytes, and its shape %s takes %" PRId64,
                      length, shape_text(&tensor->shape).text, tensor_bytes(tensor));
    }
    if (file->data && (offset > file->size || length > file->size - offset)) {
        return REFUSE(error, "its data lies past the end of %s", file->path);
    }
    initial->kind = file->data ? INITIAL_STORED : INITIAL_ABSENT;
    tensor->data = file->data ? (void *)(file->data + offset) : NULL;
    return true;
}
