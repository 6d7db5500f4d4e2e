#include "formats/data/array.h"

#include "core/integer.h"
#include "formats/document.h"
#include "formats/safetensors.h"

#include <inttypes.h>

enum { STAGE_BYTES = 64 << 10 }; /* Fits any thread's stack, and makes a system call's cost small. */

/* A system call for each costs such rows next to nothing, so there is no reason to keep them resident. */
static bool has_long_rows(const Tensor *tensor) {
    return tensor->shape.rank > 1 && tensor_is_dense(tensor) &&
           tensor_bytes(tensor) > larger(tensor->shape.dims[0], 1) * STAGE_BYTES;
}

bool array_place(Arena *arena, const MappedFile *file, int64_t offset, Array *array, Error *error) {
    int64_t bytes = tensor_bytes(&array->tensor);
    if (bytes > file->size - offset) {
        return REFUSE(error, "%s: is cut short: %s %s takes %" PRId64 " bytes, and it has %" PRId64,
                      file->path, dtype_name(array->tensor.dtype), shape_text(&array->tensor.shape).text,
                      bytes, file->size - offset);
    }
    array->origin = file->data;
    array->tensor.data = (char *)file->data + offset;
    if (bytes <= ARRAY_RESIDENT_LIMIT && !has_long_rows(&array->tensor)) {
        return true;
    }
    array->file = file_open(arena, file->path, FILE_READ, error);
    return array->file != NULL;
}

bool raw_open(Arena *arena, const char *path, DType dtype, Array *array, Error *error) {
    MappedFile file;
    if (!file_map(arena, path, &file, error)) {
        return false;
    }
    if (file.size % dtype_size(dtype)) {
        return REFUSE(error, "%s: its %" PRId64 " bytes are no whole number of %s tokens", path, file.size,
                      dtype_name(dtype));
    }
    *array = (Array){.tensor = tensor_dense(NULL, dtype, SHAPE(file.size / dtype_size(dtype)))};
    return array_place(arena, &file, 0, array, error);
}

static bool refuse_absent(Arena *arena, const Safetensors *contents, const char *name, Error *error) {
    const char **names = ARENA_ARRAY(arena, const char *, contents->entries.count + 1);
    for (int index = 0; index < contents->entries.count; index++) {
        names[index] = contents->entries.items[index].name;
    }
    return REFUSE(error, "%s: has no tensor '%s'%s", contents->path, name, names_hint(arena, name, names));
}

bool safetensors_open_array(Arena *arena, const char *path, const char *name, Array *array, Error *error) {
    MappedFile file;
    const Safetensors *contents =
        file_map(arena, path, &file, error) ? safetensors_parse(arena, &file, error) : NULL;
    if (!contents) {
        return false;
    }
    const SafetensorsEntry *entry = safetensors_entry(contents, name);
    if (!entry) {
        return refuse_absent(arena, contents, name, error);
    }
    *array = (Array){.tensor = entry->tensor};
    return array_place(arena, &file, entry->offset, array, error);
}

const char *names_hint(Arena *arena, const char *absent, const char *const *names) {
    enum { LISTED = 12, LETTERS = 60 };
    const char *nearest = nearest_name(absent, names);
    if (nearest) {
        return arena_format(arena, "; did you mean '%s'?", nearest);
    }
    const char *hint = "";
    for (int index = 0; names[index]; index++) {
        if (index == LISTED) {
            return arena_format(arena, "%s and more", hint);
        }
        hint = arena_format(arena, "%s%s '%.*s'", hint, index ? "," : "; it has", LETTERS, names[index]);
    }
    return hint;
}

static int64_t file_offset(const Array *array, const Tensor *view) {
    return (int64_t)((uintptr_t)view->data - (uintptr_t)array->origin);
}

/* From its first element to its last. */
static int64_t span_bytes(const Tensor *view) {
    const Interval addresses = tensor_addresses(view);
    return addresses.end - addresses.start;
}

void array_read_ahead(const Array *array, const Tensor *view) {
    if (array->file && tensor_bytes(view) > 0 && span_bytes(view) == tensor_bytes(view)) {
        file_read_ahead(array->file, file_offset(array, view), tensor_bytes(view));
    }
}

static bool read_span(const ArrayReader *reader, const Tensor *from, void *bytes, int64_t size) {
    return file_read_at(reader->array->file, file_offset(reader->array, from), bytes, size, reader->error);
}

/* Not inlined, so that the stage is on the stack once and not at every level of halving. */
__attribute__((noinline)) static bool read_staged(const ArrayReader *reader, const Tensor *to,
                                                  const Tensor *from, int64_t span) {
    char stage[STAGE_BYTES];
    Tensor staged = *from;
    staged.data = stage;
    return read_span(reader, from, stage, span) && reader->copy(to, &staged, reader->context);
}

bool array_read(const ArrayReader *reader, const Tensor *to, const Tensor *from) {
    if (!reader->array->file) {
        return reader->copy(to, from, reader->context);
    }
    if (to->dtype == from->dtype && !from->swapped && tensor_is_dense(to) && tensor_is_dense(from)) {
        return read_span(reader, from, to->data, tensor_bytes(to));
    }
    int widest = -1;
    for (int axis = 0; axis < from->shape.rank; axis++) {
        if (from->shape.dims[axis] > 1 && (widest < 0 || from->strides[axis] > from->strides[widest])) {
            widest = axis;
        }
    }
    if (widest < 0 || span_bytes(from) <= STAGE_BYTES) {
        return read_staged(reader, to, from, span_bytes(from));
    }
    for (int half = 0; half < 2; half++) {
        int64_t start = block_start(from->shape.dims[widest], 2, half);
        int64_t count = block_start(from->shape.dims[widest], 2, half + 1) - start;
        Tensor to_half = tensor_slice(to, widest, start, count);
        Tensor from_half = tensor_slice(from, widest, start, count);
        if (!array_read(reader, &to_half, &from_half)) {
            return false;
        }
    }
    return true;
}
