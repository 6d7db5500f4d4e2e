/* protobuf-c recurses without a limit and copies every byte. So a first pass over the wire format bounds the
 * nesting, and writes a slim copy in which a tensor's raw data is only its place in the mapped file. */
#include "formats/onnx/file/proto.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { FIELD_RAW_DATA = 9, FIELD_MAPPED_OFFSET = 1001, FIELD_MAPPED_LENGTH = 1002 };
enum { PADDED_WIDTH = 5 }; /* A varint of this width holds any length or offset in a file. */

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
} Cursor;

typedef struct {
    uint64_t number;
    bool has_contents;
    Cursor whole;
    Cursor contents;
} Field;

typedef struct {
    const uint8_t *file;
    uint8_t *copy; /* NULL while the size is measured. */
    size_t size;
    int64_t messages;
    const char *fault;
} Slimmer;

static bool read_varint(Cursor *cursor, uint64_t *number) {
    *number = 0;
    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

static bool read_field(Cursor *cursor, Field *field) {
    const uint8_t *start = cursor->at;
    uint64_t tag = 0;
    if (!read_varint(cursor, &tag)) {
        return false;
    }
    uint64_t type = tag & 7;
    uint64_t length = type == WIRE_FIXED64 ? 8 : 4;
    if (type != WIRE_FIXED64 && type != WIRE_FIXED32) {
        if ((type != WIRE_VARINT && type != WIRE_BYTES) || !read_varint(cursor, &length)) {
            return false;
        }
        length = type == WIRE_BYTES ? length : 0;
    }
    if (tag > UINT32_MAX || length > (uint64_t)(cursor->end - cursor->at)) {
        return false;
    }
    *field = (Field){.number = tag >> 3,
                     .has_contents = type == WIRE_BYTES,
                     .whole = {start, cursor->at + length},
                     .contents = {cursor->at, cursor->at + length}};
    cursor->at += length;
    return true;
}

static void write_padded_at(const Slimmer *slimmer, size_t place, uint64_t number) {
    for (int index = 0; slimmer->copy && index < PADDED_WIDTH; index++) {
        slimmer->copy[place + index] = ((number >> 7 * index) & 0x7F) | (index + 1 < PADDED_WIDTH ? 0x80 : 0);
    }
}

static void write_padded(Slimmer *slimmer, uint64_t number) {
    write_padded_at(slimmer, slimmer->size, number);
    slimmer->size += PADDED_WIDTH;
}

static void write_unchanged(Slimmer *slimmer, Cursor bytes) {
    if (slimmer->copy) {
        memcpy(slimmer->copy + slimmer->size, bytes.at, bytes.end - bytes.at);
    }
    slimmer->size += bytes.end - bytes.at;
}

static void write_place(Slimmer *slimmer, Cursor data) {
    write_padded(slimmer, FIELD_MAPPED_OFFSET << 3 | WIRE_VARINT);
    write_padded(slimmer, data.at - slimmer->file);
    write_padded(slimmer, FIELD_MAPPED_LENGTH << 3 | WIRE_VARINT);
    write_padded(slimmer, data.end - data.at);
}

static bool slim_message(Slimmer *slimmer, Cursor cursor, const ProtobufCMessageDescriptor *descriptor,
                         int depth);

static bool slim_nested(Slimmer *slimmer, const Field *field, const ProtobufCMessageDescriptor *descriptor,
                        int depth) {
    write_padded(slimmer, field->number << 3 | WIRE_BYTES);
    size_t length_place = slimmer->size;
    slimmer->size += PADDED_WIDTH;
    bool slimmed = slim_message(slimmer, field->contents, descriptor, depth + 1);
    write_padded_at(slimmer, length_place, slimmer->size - length_place - PADDED_WIDTH);
    return slimmed;
}

static bool slim_message(Slimmer *slimmer, Cursor cursor, const ProtobufCMessageDescriptor *descriptor,
                         int depth) {
    if (depth > PROTO_MAX_DEPTH || ++slimmer->messages > PROTO_MAX_MESSAGES) {
        slimmer->fault =
            depth > PROTO_MAX_DEPTH ? "its graphs are nested too deeply" : "it has too many parts";
        return false;
    }
    uint64_t seen = 0; /* A single message that comes twice would be merged, in quadratic time. */
    while (cursor.at < cursor.end) {
        Field field;
        if (!read_field(&cursor, &field)) {
            return false;
        }
        const ProtobufCFieldDescriptor *known =
            field.has_contents ? protobuf_c_message_descriptor_get_field(descriptor, (unsigned)field.number)
                               : NULL;
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE) {
            uint64_t bit = (uint64_t)(known->label != PROTOBUF_C_LABEL_REPEATED)
                           << (known - descriptor->fields);
            if ((seen & bit) || !slim_nested(slimmer, &field, known->descriptor, depth)) {
                return false;
            }
            seen |= bit;
        } else if (known && descriptor == &onnx__tensor__descriptor && field.number == FIELD_RAW_DATA) {
            write_place(slimmer, field.contents);
        } else {
            write_unchanged(slimmer, field.whole);
        }
    }
    return true;
}

static void *allocate(void *arena, size_t bytes) {
    return arena_allocate(arena, bytes);
}

static void keep(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

void *proto_unpack(Arena *arena, const MappedFile *file, const ProtobufCMessageDescriptor *descriptor,
                   Error *error) {
    const uint8_t *data = (const uint8_t *)file->data;
    const Cursor all = {data, data + file->size};
    Slimmer measured = {.file = data, .fault = "it is cut short, damaged or of another format"};
    Arena scratch = {0};
    void *message = NULL;
    if (file->size > PROTO_MAX_BYTES) {
        measured.fault = "it is larger than 2 GiB, past which weights must be external data";
    } else if (slim_message(&measured, all, descriptor, 0)) {
        Slimmer slimmer = {.file = data,
                           .copy = arena_allocate_bulk(&scratch, (int64_t)measured.size, error)};
        ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = arena};
        if (slimmer.copy && slim_message(&slimmer, all, descriptor, 0)) {
            message = protobuf_c_message_unpack(descriptor, &allocator, slimmer.size, slimmer.copy);
        }
    }
    arena_release(&scratch);
    file_drop(file->data, file->size);
    if (!message) {
        error_set(error, STATUS_BAD_INPUT, "%s: cannot be read as ONNX: %s", file->path, measured.fault);
    }
    return message;
}
