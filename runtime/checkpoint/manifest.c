/* A checkpoint's header: a fixed preamble, and JSON that lists the tensors. */
#include "runtime/checkpoint/format.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { VERSION = 1, LONGEST_MANIFEST = 256 << 20 };
#define MOST_TILES (INT64_C(1) << 31) /* Along one axis. Its square does not overflow. */
#define LARGEST_FILE (INT64_MAX / 2)

/* The same in every version. The checksum is the text's, seeded with the version. */
typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t length;
    uint64_t checksum;
} Preamble;

static const Preamble CURRENT = {.magic = "WEFTCKPT", .version = VERSION};

static bool place_tensors(Manifest *manifest, int64_t header_size) {
    manifest->size = header_size;
    for (int index = 0; index < manifest->tensors.count; index++) {
        StoredTensor *tensor = &manifest->tensors.items[index];
        int64_t bytes = stored_bytes(tensor);
        tensor->offset = manifest->size;
        manifest->size += bytes;
        if (bytes < 0 || manifest->size > LARGEST_FILE) {
            return false;
        }
    }
    return true;
}

static json_t *tensor_json(const StoredTensor *tensor) {
    json_t *axes = json_array();
    for (const StoredAxis *axis = tensor->axes; axis < tensor->axes + tensor->shape.rank; axis++) {
        json_t *parts = json_array();
        for (const StoredPart *part = axis->parts; part < axis->parts + axis->part_count; part++) {
            json_array_append_new(parts,
                                  json_pack("[II]", (json_int_t)part->extent, (json_int_t)part->blocks));
        }
        json_array_append_new(axes, json_pack("{so sI}", "parts", parts, "tiles", (json_int_t)axis->tiles));
    }
    return json_pack("{ss ss so}", "name", tensor->name, "dtype", dtype_name(tensor->dtype), "axes", axes);
}

static json_t *manifest_json(const Manifest *manifest, Error *error) {
    json_t *tensors = json_array();
    for (int index = 0; index < manifest->tensors.count; index++) {
        if (json_array_append_new(tensors, tensor_json(&manifest->tensors.items[index]))) {
            error_set(error, STATUS_BAD_INPUT, "the name '%s' is not UTF-8, as a checkpoint needs",
                      manifest->tensors.items[index].name);
        }
    }
    const Position *position = &manifest->position;
    return json_pack("{sI sI sI so}", "step", (json_int_t)position->step, "batch",
                     (json_int_t)position->batch, "samples", (json_int_t)position->samples, "tensors",
                     tensors);
}

const char *manifest_encode(Arena *arena, Manifest *manifest, int64_t *size, Error *error) {
    json_t *json = manifest_json(manifest, error);
    Preamble preamble = CURRENT;
    preamble.length = json_dumpb(json, NULL, 0, JSON_COMPACT);
    *size = (int64_t)(sizeof preamble + preamble.length);
    char *header = arena_allocate(arena, (size_t)*size);
    json_dumpb(json, header + sizeof preamble, preamble.length, JSON_COMPACT);
    json_decref(json);
    preamble.checksum = XXH3_64bits_withSeed(header + sizeof preamble, preamble.length, VERSION);
    memcpy(header, &preamble, sizeof preamble);
    manifest->checksum = preamble.checksum;
    if (preamble.length > LONGEST_MANIFEST || !place_tensors(manifest, *size)) {
        error_set(error, STATUS_BAD_INPUT, "the model is too large for a checkpoint");
    }
    return error_is_set(error) ? NULL : header;
}

static bool read_axis(Arena *arena, json_t *json, StoredAxis *axis, int64_t *extent) {
    json_t *parts = NULL;
    json_int_t tiles = 0;
    if (json_unpack(json, "{so sI}", "parts", &parts, "tiles", &tiles) ||
        json_array_size(parts) > MAX_SPANS || tiles < 1 || tiles > MOST_TILES) {
        return false;
    }
    *axis = (StoredAxis){.part_count = (int)json_array_size(parts), .tiles = tiles};
    axis->parts = ARENA_ARRAY(arena, StoredPart, axis->part_count);
    int64_t room = MAX_ELEMENTS;
    int64_t block_room = MAX_RANKS;
    *extent = 1;
    for (int place = 0; place < axis->part_count; place++) {
        json_int_t length = 0;
        json_int_t blocks = 0;
        if (json_unpack(json_array_get(parts, place), "[II!]", &length, &blocks) || length < 0 ||
            length > room || blocks < 1 || blocks > block_room) {
            return false;
        }
        axis->parts[place] = (StoredPart){.extent = length, .blocks = blocks};
        room /= length ? length : 1;
        block_room /= blocks;
        *extent *= length;
    }
    return true;
}

static bool read_tensor(Arena *arena, json_t *json, StoredTensor *tensor) {
    const char *name = NULL;
    const char *type = NULL;
    json_t *axes = NULL;
    bool read = !json_unpack(json, "{ss ss so}", "name", &name, "dtype", &type, "axes", &axes) &&
                dtype_from_name(type, &tensor->dtype) && json_array_size(axes) <= MAX_RANK;
    tensor->name = arena_format(arena, "%s", read ? name : "");
    tensor->shape.rank = read ? (int)json_array_size(axes) : 0;
    for (int axis = 0; read && axis < tensor->shape.rank; axis++) {
        read = read_axis(arena, json_array_get(axes, axis), &tensor->axes[axis], &tensor->shape.dims[axis]);
    }
    return read && shape_is_valid(&tensor->shape);
}

static bool read_text(Arena *arena, const char *text, size_t length, Manifest *manifest) {
    json_t *json = json_loadb(text, length, 0, NULL);
    json_t *tensors = NULL;
    json_int_t step = 0;
    json_int_t batch = 0;
    json_int_t samples = 0;
    bool read = !json_unpack(json, "{sI sI sI so}", "step", &step, "batch", &batch, "samples", &samples,
                             "tensors", &tensors);
    manifest->position = (Position){.step = step, .batch = batch, .samples = samples};
    for (size_t index = 0; read && index < json_array_size(tensors); index++) {
        StoredTensor tensor = {0};
        read = read_tensor(arena, json_array_get(tensors, index), &tensor);
        LIST_PUSH(arena, &manifest->tensors, tensor);
    }
    json_decref(json);
    return read && place_tensors(manifest, (int64_t)(sizeof(Preamble) + length));
}

bool manifest_read(Arena *arena, const File *file, Manifest *manifest, Error *error) {
    Preamble preamble;
    struct stat status = {0};
    fstat(file->descriptor, &status);
    if (!file_read_at(file, 0, &preamble, sizeof preamble, error)) {
        return false;
    }
    if (memcmp(preamble.magic, CURRENT.magic, sizeof preamble.magic) != 0 ||
        preamble.length > LONGEST_MANIFEST || (int64_t)preamble.length > status.st_size) {
        return REFUSE(error, "%s: it does not start as a checkpoint does", file->path);
    }
    char *text = arena_allocate(arena, preamble.length);
    if (!file_read_at(file, sizeof preamble, text, (int64_t)preamble.length, error)) {
        return false;
    }
    manifest->checksum = XXH3_64bits_withSeed(text, preamble.length, preamble.version);
    if (manifest->checksum != preamble.checksum) {
        return REFUSE(error, "%s: the header does not match its checksum", file->path);
    }
    if (preamble.version > VERSION) {
        manifest->too_new = true;
        return REFUSE(error, "%s: this Weft reads checkpoints up to version %d; a newer one wrote this",
                      file->path, VERSION);
    }
    if (!read_text(arena, text, preamble.length, manifest)) {
        return REFUSE(error, "%s: the header's list of tensors is not valid", file->path);
    }
    return manifest->size == status.st_size ||
           REFUSE(error, "%s: it has %" PRId64 " bytes instead of %" PRId64, file->path,
                  (int64_t)status.st_size, manifest->size);
}
