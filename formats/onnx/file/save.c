/* Writes a model's file again with other weights. A weight is converted only while it is being written. */
#include "core/integer.h"
#include "formats/onnx/contents.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    DATA_ALIGNMENT = 4096, /* Of external data, so that it can be mapped. */
    BUFFER_BYTES = 1 << 20,
    SMALLEST_EXTERNAL = 1024, /* Smaller tensors stay in the model, where shape inference finds them. */
};

/* Gathers small writes. */
typedef struct {
    const File *file;
    Error *error;
    int64_t written;
    int64_t waiting;
    char *buffer;
    void *converted; /* As large as the buffer, and aligned as a place in it may not be. */
} Writer;

/* An initializer's elements, and the type that the file wants. */
typedef struct {
    Onnx__Tensor *message;
    Tensor elements;
    DType dtype;
} Payload;

typedef struct {
    ProtobufCBuffer base; /* protobuf-c's view of this. */
    const Model *model;
    Arena *arena;
    Error *error;
    LIST(Payload) payloads;
    Writer writer;
} Saver;

static void writer_flush(Writer *writer) {
    if (!error_is_set(writer->error)) {
        file_write_at(writer->file, writer->written, writer->buffer, writer->waiting, writer->error);
    }
    writer->written += writer->waiting;
    writer->waiting = 0;
}

/* Room for at most BUFFER_BYTES, which the caller fills. */
static char *writer_room(Writer *writer, int64_t bytes) {
    if (writer->waiting + bytes > BUFFER_BYTES) {
        writer_flush(writer);
    }
    writer->waiting += bytes;
    return writer->buffer + writer->waiting - bytes;
}

static void write_elements(Writer *writer, const Tensor *elements, DType dtype) {
    Tensor piece = tensor_dense(NULL, dtype, elements->shape);
    int64_t bytes = tensor_bytes(&piece);
    if (bytes <= BUFFER_BYTES) {
        piece.data = writer->converted;
        tensor_copy(&piece, elements);
        memcpy(writer_room(writer, bytes), piece.data, bytes);
        file_drop_tensor(elements);
        return;
    }
    int64_t rows = elements->shape.dims[0];
    for (int64_t half = 0; half < smaller(rows, 2); half++) {
        int64_t start = block_start(rows, 2, half);
        Tensor part = rows == 1 ? tensor_select(elements, 0, 0)
                                : tensor_slice(elements, 0, start, block_start(rows, 2, half + 1) - start);
        write_elements(writer, &part, dtype);
    }
}

/* protobuf-c passes raw data on untouched, so a payload's own address stands in for its bytes. */
static void append(ProtobufCBuffer *buffer, size_t length, const uint8_t *data) {
    Saver *saver = (Saver *)buffer;
    uintptr_t place = ((uintptr_t)data - (uintptr_t)saver->payloads.items) / sizeof(Payload);
    if (place < (uintptr_t)saver->payloads.count) {
        write_elements(&saver->writer, &saver->payloads.items[place].elements,
                       saver->payloads.items[place].dtype);
        return;
    }
    for (int64_t done = 0; done < (int64_t)length; done += BUFFER_BYTES) {
        int64_t bytes = smaller((int64_t)length - done, BUFFER_BYTES);
        memcpy(writer_room(&saver->writer, bytes), data + done, bytes);
    }
}

static Onnx__Tensor *add_payload(Saver *saver, const char *name, const Tensor *elements, DType dtype) {
    Onnx__Tensor *message = ARENA_NEW(saver->arena, Onnx__Tensor);
    onnx__tensor__init(message);
    message->name = name[0] ? (char *)name : message->name;
    message->has_data_type = true;
    message->data_type = proto_dtype_code(dtype);
    message->n_dims = elements->shape.rank;
    message->dims = arena_copy(saver->arena, elements->shape.dims, sizeof elements->shape.dims);
    LIST_PUSH(saver->arena, &saver->payloads, (Payload){message, *elements, dtype});
    if (!elements->data) {
        error_set(saver->error, STATUS_BAD_INPUT, "%s: there is no value for '%s'", saver->model->place,
                  name);
    }
    return message;
}

/* The copies below share all with the model's messages but the way to their tensors. */

#define COPY_ITEMS(saver, message, field) \
    ((message)->field =                   \
         arena_copy((saver)->arena, (message)->field, (message)->n_##field * sizeof *(message)->field))

static Onnx__Tensor *copy_tensor(Saver *saver, const Onnx__Tensor *tensor) {
    const Tensor *stored = &model_tensor(saver->model, tensor)->stored;
    return add_payload(saver, tensor->name, stored, stored->dtype);
}

static Onnx__Graph *copy_subgraph(Saver *saver, const Onnx__Graph *graph);

static void copy_attributes(Saver *saver, Onnx__Attribute **attributes, size_t count) {
    for (size_t index = 0; index < count; index++) {
        Onnx__Attribute *attribute = arena_copy(saver->arena, attributes[index], sizeof *attribute);
        attribute->t = attribute->t ? copy_tensor(saver, attribute->t) : NULL;
        attribute->g = attribute->g ? copy_subgraph(saver, attribute->g) : NULL;
        attributes[index] = attribute;
    }
}

static void copy_nodes(Saver *saver, Onnx__Node **nodes, size_t count) {
    for (size_t index = 0; index < count; index++) {
        Onnx__Node *node = arena_copy(saver->arena, nodes[index], sizeof *node);
        copy_attributes(saver, COPY_ITEMS(saver, node, attribute), node->n_attribute);
        nodes[index] = node;
    }
}

static Onnx__Graph *copy_subgraph(Saver *saver, const Onnx__Graph *graph) {
    Onnx__Graph *copy = arena_copy(saver->arena, graph, sizeof *graph);
    copy_nodes(saver, COPY_ITEMS(saver, copy, node), copy->n_node);
    COPY_ITEMS(saver, copy, initializer);
    for (size_t index = 0; index < copy->n_initializer; index++) {
        copy->initializer[index] = copy_tensor(saver, copy->initializer[index]);
    }
    return copy;
}

/* Every weight becomes an initializer, also one that was an input without a value. */
static Onnx__Model *copy_model(Saver *saver, WeightLookup *find_weight, void *context) {
    const Model *model = saver->model;
    Onnx__Model *copy = arena_copy(saver->arena, model->proto, sizeof *copy);
    Onnx__Graph bare = *copy->graph;
    bare.n_initializer = 0;
    copy->graph = copy_subgraph(saver, &bare);
    copy->graph->initializer = ARENA_ARRAY(saver->arena, Onnx__Tensor *, model->weights.count);
    for (int index = 0; index < model->weights.count; index++) {
        const Weight *weight = model->weights.items[index];
        Tensor elements;
        if (!weight_find(weight, find_weight, context, &elements, saver->error)) {
            elements = weight->initial.stored;
        }
        copy->graph->initializer[copy->graph->n_initializer++] =
            add_payload(saver, weight->name, &elements, weight->initial.stored.dtype);
    }
    COPY_ITEMS(saver, copy, functions);
    for (size_t index = 0; index < copy->n_functions; index++) {
        Onnx__Function *function = arena_copy(saver->arena, copy->functions[index], sizeof *function);
        copy_nodes(saver, COPY_ITEMS(saver, function, node), function->n_node);
        copy_attributes(saver, COPY_ITEMS(saver, function, attribute_proto), function->n_attribute_proto);
        copy->functions[index] = function;
    }
    for (int index = 0; index < saver->payloads.count; index++) {
        Payload *payload = &saver->payloads.items[index];
        size_t bytes = shape_count(&payload->elements.shape) * dtype_size(payload->dtype);
        payload->message->has_raw_data = true;
        payload->message->raw_data = (ProtobufCBinaryData){.len = bytes, .data = (uint8_t *)payload};
    }
    return copy;
}

static void add_external_property(Arena *arena, Onnx__Tensor *message, const char *key, const char *value) {
    Onnx__Property *property = ARENA_NEW(arena, Onnx__Property);
    onnx__property__init(property);
    property->key = (char *)key;
    property->value = (char *)value;
    message->external_data[message->n_external_data++] = property;
}

static void write_external_data(Saver *saver, const char *location) {
    Writer *writer = &saver->writer;
    Arena *arena = saver->arena;
    for (int index = 0; index < saver->payloads.count; index++) {
        const Payload *payload = &saver->payloads.items[index];
        Onnx__Tensor *message = payload->message;
        if (message->raw_data.len < SMALLEST_EXTERNAL) {
            continue;
        }
        writer_flush(writer);
        writer->written = round_up(writer->written, DATA_ALIGNMENT);
        message->has_raw_data = false;
        message->has_data_location = true;
        message->data_location = DATA_LOCATION_EXTERNAL;
        message->external_data = ARENA_ARRAY(arena, Onnx__Property *, 3);
        add_external_property(arena, message, "location", location);
        add_external_property(arena, message, "offset", arena_format(arena, "%" PRId64, writer->written));
        add_external_property(arena, message, "length", arena_format(arena, "%zu", message->raw_data.len));
        write_elements(writer, &payload->elements, payload->dtype);
    }
}

static bool start_draft(Saver *saver, const char *path) {
    saver->writer = (Writer){
        .file = file_open(saver->arena, file_draft_path(saver->arena, path), FILE_CREATE, saver->error),
        .error = saver->error,
        .buffer = arena_allocate(saver->arena, BUFFER_BYTES),
        .converted = arena_allocate(saver->arena, BUFFER_BYTES)};
    return saver->writer.file != NULL;
}

static bool finish_draft(Saver *saver) {
    writer_flush(&saver->writer);
    return !error_is_set(saver->error) && file_sync(saver->writer.file, saver->error);
}

static bool write_drafts(Saver *saver, const Onnx__Model *proto, const char *path, const char *data_path) {
    if (data_path) {
        if (!start_draft(saver, data_path)) {
            return false;
        }
        write_external_data(saver, basename(data_path));
    }
    if ((data_path && !finish_draft(saver)) || !start_draft(saver, path)) {
        return false;
    }
    onnx__model__pack_to_buffer(proto, &saver->base);
    return finish_draft(saver);
}

bool model_save_within(const Model *model, const char *path, int64_t largest, WeightLookup *find_weight,
                       void *context, Error *error) {
    if (model_is_inline(model)) {
        return REFUSE(error, "%s: an inline graph has no ONNX file to write again", model->place);
    }
    Arena arena = {0};
    Saver saver = {.base = {.append = append}, .model = model, .arena = &arena, .error = error};
    const Onnx__Model *proto = copy_model(&saver, find_weight, context);
    bool external = onnx__model__get_packed_size(proto) > (size_t)largest;
    const char *data_path = external ? arena_format(&arena, "%s.data", path) : NULL;
    bool saved = !error_is_set(error) && write_drafts(&saver, proto, path, data_path) &&
                 (!external || file_commit(file_draft_path(&arena, data_path), data_path, error)) &&
                 file_commit(file_draft_path(&arena, path), path, error);
    if (!saved) {
        unlink(file_draft_path(&arena, path));
        unlink(file_draft_path(&arena, external ? data_path : path));
    }
    arena_release(&arena);
    return saved;
}

bool model_save(const Model *model, const char *path, WeightLookup *find_weight, void *context,
                Error *error) {
    const int64_t largest = 2000000000; /* Some readers stop a little short of the format's 2 GiB. */
    return model_save_within(model, path, largest, find_weight, context, error);
}
