/* NumPy's .npy: a magic string, a version, the header's size, and a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), } before the elements. */
#include "formats/data/array.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";

enum { MAGIC_SIZE = sizeof MAGIC - 1, SIZE_AT = MAGIC_SIZE + 2, WORD_CAPACITY = 32 };

typedef struct {
    const char *at;
    const char *end;
} Cursor;

typedef struct {
    char type[WORD_CAPACITY];
    bool fortran_order;
    bool has_order;
    bool has_shape;
    Shape shape; /* Its rank may pass MAX_RANK. */
} Header;

static bool take(Cursor *cursor, const char *text) {
    while (cursor->at < cursor->end && isspace((unsigned char)*cursor->at)) {
        cursor->at++;
    }
    size_t length = strlen(text);
    bool found = (size_t)(cursor->end - cursor->at) >= length && !memcmp(cursor->at, text, length);
    cursor->at += found ? length : 0;
    return found;
}

static bool take_string(Cursor *cursor, char word[WORD_CAPACITY]) {
    if (!take(cursor, "'") && !take(cursor, "\"")) {
        return false;
    }
    const char *close = memchr(cursor->at, cursor->at[-1], cursor->end - cursor->at);
    if (!close || close - cursor->at >= WORD_CAPACITY) {
        return false;
    }
    memcpy(word, cursor->at, close - cursor->at);
    word[close - cursor->at] = '\0';
    cursor->at = close + 1;
    return true;
}

static bool take_shape(Cursor *cursor, Shape *shape) {
    *shape = SCALAR_SHAPE;
    bool continues = take(cursor, "(");
    while (continues && !take(cursor, ")")) {
        const char *first = cursor->at;
        int64_t extent = 0;
        for (; cursor->at < cursor->end && isdigit((unsigned char)*cursor->at); cursor->at++) {
            extent = extent > MAX_ELEMENTS ? extent : extent * 10 + (*cursor->at - '0');
        }
        continues = cursor->at > first;
        if (shape->rank < MAX_RANK) {
            shape->dims[shape->rank] = extent;
        }
        shape->rank += shape->rank <= MAX_RANK;
        take(cursor, "L"); /* Python 2's long integers. */
        take(cursor, ",");
    }
    return continues;
}

static bool take_item(Cursor *cursor, Header *header) {
    char key[WORD_CAPACITY];
    if (!take_string(cursor, key) || !take(cursor, ":")) {
        return false;
    }
    if (!strcmp(key, "descr")) {
        return take_string(cursor, header->type);
    }
    if (!strcmp(key, "shape")) {
        header->has_shape = true;
        return take_shape(cursor, &header->shape);
    }
    header->has_order = !strcmp(key, "fortran_order");
    header->fortran_order = take(cursor, "True");
    return header->has_order && (header->fortran_order || take(cursor, "False"));
}

static bool take_header(Cursor *cursor, Header *header) {
    bool continues = take(cursor, "{");
    while (continues && !take(cursor, "}")) {
        continues = take_item(cursor, header);
        take(cursor, ",");
    }
    return continues && header->type[0] && header->has_order && header->has_shape;
}

/* From a byte order, a kind and a size, as in "<f4". */
static bool read_type(const char *type, DType *dtype) {
    if (strlen(type) != 3 || !strchr("<>|=", type[0]) || !isdigit((unsigned char)type[2])) {
        return false;
    }
    char name[WORD_CAPACITY];
    snprintf(name, sizeof name, "%c%d", type[1], (type[2] - '0') * 8);
    return islower((unsigned char)type[1]) && dtype_from_name(strcmp(name, "b8") ? name : "bool", dtype);
}

static bool find_header(const MappedFile *file, Cursor *cursor, Error *error) {
    if (file->size < SIZE_AT + 4 || memcmp(file->data, MAGIC, MAGIC_SIZE) != 0) {
        return REFUSE(error, "%s: is not a .npy file", file->path);
    }
    int version = (uint8_t)file->data[MAGIC_SIZE];
    if (version < 1 || version > 3) {
        return REFUSE(error, "%s: has version %d of the .npy format, and 1 to 3 are known", file->path,
                      version);
    }
    DType size_type = version == 1 ? DTYPE_U16 : DTYPE_U32;
    int64_t start = SIZE_AT + dtype_size(size_type);
    int64_t size = element_integer(file->data + SIZE_AT, size_type);
    if (size > file->size - start) {
        return REFUSE(error, "%s: is cut short within its header", file->path);
    }
    *cursor = (Cursor){.at = file->data + start, .end = file->data + start + size};
    return true;
}

static bool describe(const Header *header, const char *path, Tensor *tensor, Error *error) {
    DType dtype = DTYPE_F32;
    if (!read_type(header->type, &dtype)) {
        return REFUSE(error, "%s: has the type '%s': save floats, integers or booleans", path, header->type);
    }
    if (header->shape.rank > MAX_RANK || !shape_is_valid(&header->shape)) {
        return REFUSE(error, "%s: has more than %d axes or 2^44 elements", path, MAX_RANK);
    }
    int order[MAX_RANK] = {0};
    for (int place = 0; place < header->shape.rank; place++) {
        order[place] = header->fortran_order ? header->shape.rank - 1 - place : place;
    }
    *tensor = tensor_ordered(NULL, dtype, header->shape, order);
    tensor->swapped = header->type[0] == '>' && dtype_size(dtype) > 1;
    return true;
}

bool npy_open(Arena *arena, const char *path, const char *name, Array *array, Error *error) {
    (void)name;
    *array = (Array){0};
    MappedFile file;
    Cursor cursor;
    if (!file_map(arena, path, &file, error) || !find_header(&file, &cursor, error)) {
        return false;
    }
    Header header = {0};
    if (!take_header(&cursor, &header)) {
        return REFUSE(error, "%s: its header is damaged, or describes records in place of plain numbers",
                      path);
    }
    return describe(&header, path, &array->tensor, error) &&
           array_place(arena, &file, cursor.end - file.data, array, error);
}
