#include "formats/onnx/inline/inline_attribute.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Shape shape;
    LIST(int64_t) integers; /* As many as the reals, if all are whole. */
    LIST(float) reals;
} Numbers;

static bool add_number(Numbers *numbers, const Entry *entry, Error *error) {
    bool truth = false;
    int64_t integer = 0;
    double real = 0;
    if (entry_is_integer(entry, &integer) || entry_is_boolean(entry, &truth)) {
        integer += truth;
        real = (double)integer;
        LIST_PUSH(numbers->arena, &numbers->integers, integer);
    } else if (!entry_real(entry, &real, error)) {
        return false;
    }
    LIST_PUSH(numbers->arena, &numbers->reals, (float)real);
    return true;
}

static bool add_numbers(Numbers *numbers, const Entry *entry, int axis, Error *error) {
    if (axis == numbers->shape.rank) {
        return add_number(numbers, entry, error);
    }
    if (entry->kind != ENTRY_LIST || entry->count != numbers->shape.dims[axis]) {
        return entry_refuse(entry, error, "expected a list as long as the first at this depth");
    }
    for (int index = 0; index < entry->count; index++) {
        if (!add_numbers(numbers, entry->items[index], axis + 1, error)) {
            return false;
        }
    }
    return true;
}

static Onnx__Tensor *tensor_message(const Numbers *numbers, bool whole) {
    Onnx__Tensor *tensor = ARENA_NEW(numbers->arena, Onnx__Tensor);
    onnx__tensor__init(tensor);
    tensor->data_type = proto_dtype_code(whole ? DTYPE_I64 : DTYPE_F32);
    tensor->n_dims = numbers->shape.rank;
    tensor->dims = arena_copy(numbers->arena, numbers->shape.dims, sizeof numbers->shape.dims);
    tensor->n_int64_data = numbers->integers.count;
    tensor->int64_data = numbers->integers.items;
    tensor->n_float_data = numbers->reals.count;
    tensor->float_data = numbers->reals.items;
    return tensor;
}

static void store_numbers(const Numbers *numbers, Onnx__Attribute *attribute) {
    bool whole = numbers->integers.count == numbers->reals.count;
    if (numbers->shape.rank > 1) {
        attribute->type = ATTRIBUTE_TENSOR;
        attribute->t = tensor_message(numbers, whole);
    } else if (numbers->shape.rank == 1 && whole) {
        attribute->type = ATTRIBUTE_INTEGERS;
        attribute->n_ints = numbers->integers.count;
        attribute->ints = numbers->integers.items;
    } else if (numbers->shape.rank == 1) {
        attribute->type = ATTRIBUTE_REALS;
        attribute->n_floats = numbers->reals.count;
        attribute->floats = numbers->reals.items;
    } else if (numbers->reals.count) {
        attribute->type = whole ? ATTRIBUTE_INTEGER : ATTRIBUTE_REAL;
        attribute->i = whole ? numbers->integers.items[0] : 0;
        attribute->f = numbers->reals.items[0];
    }
}

static bool is_text(const Entry *entry) {
    bool truth = false;
    double real = 0;
    return entry->kind == ENTRY_SCALAR && !entry_is_boolean(entry, &truth) && !entry_is_real(entry, &real);
}

static ProtobufCBinaryData text_bytes(const char *text) {
    return (ProtobufCBinaryData){.len = strlen(text), .data = (uint8_t *)text};
}

static bool read_texts(Arena *arena, const Entry *list, Onnx__Attribute *attribute, Error *error) {
    attribute->type = ATTRIBUTE_TEXTS;
    attribute->strings = ARENA_ARRAY(arena, ProtobufCBinaryData, list->count);
    for (int index = 0; index < list->count; index++) {
        const char *text = "";
        if (!entry_text(list->items[index], &text, error)) {
            return false;
        }
        attribute->strings[attribute->n_strings++] = text_bytes(text);
    }
    return true;
}

bool inline_attribute(Arena *arena, const Entry *entry, Onnx__Attribute *attribute, Error *error) {
    if (is_text(entry)) {
        attribute->type = ATTRIBUTE_TEXT;
        attribute->s = text_bytes(entry->text);
        return true;
    }
    if (entry->kind == ENTRY_LIST && entry->count && is_text(entry->items[0])) {
        return read_texts(arena, entry, attribute, error);
    }
    Numbers numbers = {.arena = arena};
    const Entry *first = entry;
    while (first && first->kind == ENTRY_LIST && numbers.shape.rank < MAX_RANK) {
        numbers.shape.dims[numbers.shape.rank++] = first->count;
        first = first->count ? first->items[0] : NULL;
    }
    if (!add_numbers(&numbers, entry, 0, error)) {
        return false;
    }
    store_numbers(&numbers, attribute);
    return true;
}
