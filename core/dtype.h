/* Element types, and conversion between them. */
#ifndef WEFT_CORE_DTYPE_H
#define WEFT_CORE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_BOOL, /* One byte, 0 or 1. */
    DTYPE_COUNT
} DType;

int dtype_size(DType dtype);
const char *dtype_name(DType dtype);                  /* "f32", "i64", "bool" */
bool dtype_from_name(const char *name, DType *dtype); /* In either letter case. */

static inline bool dtype_is_float(DType dtype) {
    return dtype <= DTYPE_BF16;
}

static inline bool dtype_is_unsigned(DType dtype) {
    return dtype >= DTYPE_U8;
}

/* A row of elements `stride` elements apart, at any alignment. */
typedef struct {
    void *data;
    DType dtype;
    int64_t stride;
} Row;

static inline Row row_after(Row row, int64_t count) {
    row.data = (char *)row.data + count * row.stride * dtype_size(row.dtype);
    return row;
}

/* Integers wrap when narrowed. Floats round to nearest, and truncate to integers, with NaN as 0. */
void row_convert(Row to, Row from, int64_t count);

double element_real(const void *element, DType dtype);
int64_t element_integer(const void *element, DType dtype);
void element_set_real(void *element, DType dtype, double value);
void element_set_integer(void *element, DType dtype, int64_t value);

#endif
