/* Reading. The file is the header's size in 8 bytes, the header in JSON, and the tensors end to end. */
#include "formats/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

static const char METADATA_KEY[] = "__metadata__";

static bool read_shape(const json_t *list, Shape *shape) {
    if (!json_is_array(list) || json_array_size(list) > MAX_RANK) {
        return false;
    }
    shape->rank = (int)json_array_size(list);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *extent = json_array_get(list, axis);
        shape->dims[axis] = json_is_integer(extent) ? json_integer_value(extent) : -1;
    }
    return shape_is_valid(shape);
}

static bool read_entry(Safetensors *contents, const char *name, json_t *description, Error *error) {
    const char *type = NULL;
    json_t *dims = NULL;
    json_int_t start = 0;
    json_int_t end = 0;
    if (json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &dims, "data_offsets",
                    &start, &end)) {
        return REFUSE(error, "tensor '%s' needs a dtype, a shape and two data_offsets", name);
    }
    DType dtype = DTYPE_F32;
    if (!dtype_from_name(type, &dtype)) {
        return REFUSE(error, "tensor '%s' has the type %s, which is not supported", name, type);
    }
    Shape shape = {0};
    if (!read_shape(dims, &shape)) {
        return REFUSE(error, "tensor '%s' needs a shape of at most %d axes and 2^44 elements", name,
                      MAX_RANK);
    }
    int64_t bytes = shape_count(&shape) * dtype_size(dtype);
    if (start < 0 || end < start || end - start != bytes) {
        return REFUSE(error, "tensor '%s' is %s %s, which is %" PRId64 " bytes, but lies from %lld to %lld",
                      name, dtype_name(dtype), shape_text(&shape).text, bytes, start, end);
    }
    if (end > contents->size - contents->header_size) {
        return REFUSE(error, "tensor '%s' ends after the file does: the file is cut short", name);
    }
    safetensors_add(contents, name, dtype, shape);
    SafetensorsEntry *entry = &contents->entries.items[contents->entries.count - 1];
    entry->offset = contents->header_size + start;
    entry->tensor.data = (char *)contents->header + entry->offset;
    return true;
}

static bool check_metadata(json_t *metadata, Error *error) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value)) {
            return REFUSE(error, "the metadata '%s' is not text", key);
        }
    }
    return true;
}

static bool read_entries(Safetensors *contents, json_t *header, Error *error) {
    if (!json_is_object(header)) {
        return REFUSE(error, "is not a safetensors file: its header is not a JSON object");
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(header, name, value) {
        bool read = strcmp(name, METADATA_KEY) ? read_entry(contents, name, value, error)
                                               : check_metadata(value, error);
        if (!read) {
            return false;
        }
    }
    return safetensors_index(contents, error);
}

static bool read_header(Safetensors *contents, Error *error) {
    uint64_t length = 0;
    if (contents->size < (int64_t)sizeof length) {
        return REFUSE(error, "is too short to be a safetensors file");
    }
    memcpy(&length, contents->header, sizeof length);
    if (length > SAFETENSORS_MAX_HEADER) {
        return REFUSE(error, "is not a safetensors file, as safetensors.torch.save_file writes: its header "
                             "would pass the limit of 100 MB");
    }
    contents->header_size = (int64_t)(sizeof length + length);
    if (contents->header_size > contents->size) {
        return REFUSE(error, "ends within its header: it is cut short, or is not a safetensors file");
    }
    json_error_t fault;
    json_t *header = json_loadb(contents->header + sizeof length, length, JSON_REJECT_DUPLICATES, &fault);
    if (!header) {
        return REFUSE(error, "has a damaged safetensors header: %s", fault.text);
    }
    bool read = read_entries(contents, header, error);
    json_decref(header);
    return read;
}

Safetensors *safetensors_parse(Arena *arena, const MappedFile *file, Error *error) {
    Safetensors *contents = safetensors_begin(arena);
    contents->path = file->path;
    contents->header = file->data;
    contents->size = file->size;
    if (!read_header(contents, error)) {
        error_locate(error, "%s", file->path);
        return NULL;
    }
    return contents;
}

Safetensors *safetensors_open(Arena *arena, const char *path, Error *error) {
    MappedFile file;
    return file_map(arena, path, &file, error) ? safetensors_parse(arena, &file, error) : NULL;
}

Safetensors *safetensors_begin(Arena *arena) {
    Safetensors *contents = ARENA_NEW(arena, Safetensors);
    contents->names.arena = arena;
    return contents;
}

void safetensors_add(Safetensors *contents, const char *name, DType dtype, Shape shape) {
    Arena *arena = contents->names.arena;
    SafetensorsEntry entry = {.name = arena_format(arena, "%s", name),
                              .tensor = tensor_dense(NULL, dtype, shape)};
    LIST_PUSH(arena, &contents->entries, entry);
}

bool safetensors_index(Safetensors *contents, Error *error) {
    for (int index = 0; index < contents->entries.count; index++) {
        SafetensorsEntry *entry = &contents->entries.items[index];
        if (safetensors_entry(contents, entry->name) || !strcmp(entry->name, METADATA_KEY)) {
            return REFUSE(error, "the name '%s' would appear twice in a safetensors file", entry->name);
        }
        table_put_name(&contents->names, entry->name, entry);
    }
    return true;
}

const SafetensorsEntry *safetensors_entry(const Safetensors *contents, const char *name) {
    return table_find_name(&contents->names, name);
}

const Tensor *safetensors_find(const Safetensors *contents, const char *name) {
    const SafetensorsEntry *entry = safetensors_entry(contents, name);
    return entry ? &entry->tensor : NULL;
}
