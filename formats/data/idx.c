/* IDX, the format of MNIST: two zero bytes, a type, a rank, the extents and the elements, all big-endian. */
#include "formats/data/array.h"

#include <endian.h>

static const struct {
    uint8_t code;
    DType dtype;
} TYPES[] = {{0x08, DTYPE_U8},  {0x09, DTYPE_I8},  {0x0b, DTYPE_I16},
             {0x0c, DTYPE_I32}, {0x0d, DTYPE_F32}, {0x0e, DTYPE_F64}};

enum { WORD = 4 };

static bool read_header(Stream *stream, const char *path, Tensor *tensor, Error *error) {
    uint8_t magic[WORD] = {0};
    bool whole = stream_read(stream, magic, WORD, error) == WORD;
    int type = 0;
    while (type < COUNT_OF(TYPES) && TYPES[type].code != magic[2]) {
        type++;
    }
    if (!whole || magic[0] || magic[1] || type == COUNT_OF(TYPES)) {
        return REFUSE(error, "%s: is not an IDX file", path);
    }
    Shape shape = {.rank = magic[3]};
    for (int axis = 0; axis < shape.rank && axis < MAX_RANK; axis++) {
        uint32_t extent = 0;
        if (stream_read(stream, &extent, WORD, error) != WORD) {
            return REFUSE(error, "%s: is cut short within its header", path);
        }
        shape.dims[axis] = be32toh(extent);
    }
    if (shape.rank > MAX_RANK || !shape_is_valid(&shape)) {
        return REFUSE(error, "%s: has more than %d axes or 2^44 elements", path, MAX_RANK);
    }
    *tensor = tensor_dense(NULL, TYPES[type].dtype, shape);
    tensor->swapped = dtype_size(tensor->dtype) > 1;
    return true;
}

bool idx_open(Arena *arena, const char *path, const char *name, Array *array, Error *error) {
    (void)name;
    *array = (Array){0};
    Arena scratch = {0};
    Stream *stream = stream_open(&scratch, path, error);
    bool read = stream && read_header(stream, path, &array->tensor, error);
    bool gzipped = read && stream_is_gzipped(stream);
    arena_release(&scratch);

    int64_t start = WORD * (1 + array->tensor.shape.rank);
    if (gzipped) {
        array->packed_start = start;
        return true;
    }
    MappedFile file;
    return read && file_map(arena, path, &file, error) && array_place(arena, &file, start, array, error);
}
