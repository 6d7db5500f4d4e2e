#include "formats/safetensors.h"

#include "core/integer.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

enum {
    HEADER_ALIGNMENT = 64, /* The first tensor starts on a cache line. */
    STAGE_BYTES = 1 << 20, /* Enough to make a system call's cost vanish, and still within a core's caches. */
};

static json_t *describe_entry(const SafetensorsEntry *entry) {
    char type[sizeof "BOOL"] = {0};
    const char *name = dtype_name(entry->tensor.dtype);
    for (size_t index = 0; name[index] && index + 1 < sizeof type; index++) {
        type[index] = (char)toupper(name[index]);
    }
    json_t *dims = json_array();
    for (int axis = 0; axis < entry->tensor.shape.rank; axis++) {
        json_array_append_new(dims, json_integer(entry->tensor.shape.dims[axis]));
    }
    json_int_t start = entry->offset;
    json_int_t end = start + tensor_bytes(&entry->tensor);
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type, "shape", dims, "data_offsets", start, end);
}

static bool describe(const Safetensors *contents, json_t *header, Error *error) {
    for (int index = 0; index < contents->entries.count; index++) {
        const SafetensorsEntry *entry = &contents->entries.items[index];
        if (json_object_set_new(header, entry->name, describe_entry(entry))) {
            return REFUSE(error, "the name '%s' is not UTF-8, as safetensors needs", entry->name);
        }
    }
    return true;
}

/* Wider types go first, so that every tensor is aligned although the format allows no gaps. */
static bool place_entries(Safetensors *contents, Error *error) {
    contents->size = 0;
    for (int size = sizeof(double); size > 0; size /= 2) {
        for (int index = 0; index < contents->entries.count; index++) {
            SafetensorsEntry *entry = &contents->entries.items[index];
            if (dtype_size(entry->tensor.dtype) == size) {
                entry->offset = contents->size;
                contents->size += tensor_bytes(&entry->tensor);
            }
            if (contents->size > INT64_MAX / 2) {
                return REFUSE(error, "the tensors are too large for one file");
            }
        }
    }
    return true;
}

static bool encode_header(Safetensors *contents, const json_t *header, Error *error) {
    uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    contents->header_size = round_up((int64_t)(sizeof length + length), HEADER_ALIGNMENT);
    length = contents->header_size - sizeof length;
    if (length > SAFETENSORS_MAX_HEADER) {
        return REFUSE(error, "the tensors' names pass the 100 MB that a safetensors header may have");
    }
    char *bytes = arena_allocate(contents->names.arena, contents->header_size);
    memcpy(bytes, &length, sizeof length);
    memset(bytes + sizeof length, ' ', length);
    json_dumpb(header, bytes + sizeof length, length, JSON_COMPACT);
    contents->header = bytes;
    contents->size += contents->header_size;
    for (int index = 0; index < contents->entries.count; index++) {
        contents->entries.items[index].offset += contents->header_size;
    }
    return true;
}

bool safetensors_lay_out(Safetensors *contents, Error *error) {
    json_t *header = json_object();
    bool laid_out = safetensors_index(contents, error) && place_entries(contents, error) &&
                    describe(contents, header, error) && encode_header(contents, header, error);
    json_decref(header);
    return laid_out;
}

FileOutline safetensors_outline(const Safetensors *contents) {
    return (FileOutline){
        .header = contents->header, .header_size = contents->header_size, .size = contents->size};
}

typedef struct {
    const File *file;
    int64_t offset; /* Of the whole tensor in the file. */
    char *stage;    /* Also stands for that offset in the views of the file, which are never read. */
    Error *error;
    bool failed;
} Writer;

/* The block is dense, so its runs follow one another. */
static void write_runs(Writer *writer, const char *block, const Tensor *place) {
    Walk walk;
    for (walk_start(&walk, place, 1); walk.length && !writer->failed; walk_next(&walk)) {
        int64_t size = dtype_size(place->dtype);
        int64_t run = (walk.rows[0].stride == 1 ? walk.length : 1) * size;
        int64_t offset = writer->offset + ((const char *)walk.rows[0].data - writer->stage);
        for (int64_t done = 0; done < walk.length * size && !writer->failed; done += run) {
            writer->failed =
                !file_write_at(writer->file, offset + done * walk.rows[0].stride, block, run, writer->error);
            block += run;
        }
    }
}

static void write_piece(const Tensor *block, const Tensor *place, void *context) {
    Writer *writer = context;
    if (writer->failed) {
        return;
    }
    if (block->dtype == place->dtype && !block->swapped && tensor_is_dense(block)) {
        write_runs(writer, block->data, place);
    } else if (tensor_bytes(place) <= STAGE_BYTES) {
        Tensor staged = tensor_dense(writer->stage, place->dtype, place->shape);
        tensor_copy(&staged, block);
        write_runs(writer, writer->stage, place);
    } else {
        int axis = 0;
        while (place->shape.dims[axis] == 1) {
            axis++;
        }
        int64_t extent = place->shape.dims[axis];
        int64_t step = larger(STAGE_BYTES / (tensor_bytes(place) / extent), 1);
        for (int64_t start = 0; start < extent; start += step) {
            Tensor block_part = tensor_slice(block, axis, start, smaller(step, extent - start));
            Tensor place_part = tensor_slice(place, axis, start, smaller(step, extent - start));
            write_piece(&block_part, &place_part, writer);
        }
    }
}

bool safetensors_write(const File *file, const SafetensorsEntry *entry, const Region *region,
                       const Tensor *block, Error *error) {
    Region whole = region_whole(&entry->tensor.shape);
    region = region ? region : &whole;
    Shape expected = region_shape(region);
    if (!shape_equal(&block->shape, &expected)) {
        return FAIL(error, "%s: a block of '%s' is %s, not %s", file->path, entry->name,
                    shape_text(&block->shape).text, shape_text(&expected).text);
    }
    if (shape_count(&expected) == 0) {
        return true;
    }
    Arena scratch = {0};
    Writer writer = {.file = file, .offset = entry->offset, .error = error};
    writer.stage = arena_allocate(&scratch, smaller(tensor_bytes(&entry->tensor), STAGE_BYTES));
    Tensor place = tensor_dense(writer.stage, entry->tensor.dtype, entry->tensor.shape);
    region_visit(region, block, &place, write_piece, &writer);
    arena_release(&scratch);
    return !writer.failed;
}
