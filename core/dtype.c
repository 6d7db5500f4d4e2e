#include "core/dtype.h"

#include "core/integer.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { STAGE_LENGTH = 256 }; /* Elements converted at a time, through a buffer of f64 or i64 on the stack. */

static const struct {
    const char *name;
    int size;
} DTYPES[DTYPE_COUNT] = {
    [DTYPE_F32] = {"f32", 4},   [DTYPE_F64] = {"f64", 8}, [DTYPE_F16] = {"f16", 2},
    [DTYPE_BF16] = {"bf16", 2}, [DTYPE_I8] = {"i8", 1},   [DTYPE_I16] = {"i16", 2},
    [DTYPE_I32] = {"i32", 4},   [DTYPE_I64] = {"i64", 8}, [DTYPE_U8] = {"u8", 1},
    [DTYPE_U16] = {"u16", 2},   [DTYPE_U32] = {"u32", 4}, [DTYPE_U64] = {"u64", 8},
    [DTYPE_BOOL] = {"bool", 1},
};

int dtype_size(DType dtype) {
    return DTYPES[dtype].size;
}

const char *dtype_name(DType dtype) {
    return DTYPES[dtype].name;
}

bool dtype_from_name(const char *name, DType *dtype) {
    for (int candidate = 0; candidate < DTYPE_COUNT; candidate++) {
        if (!strcasecmp(name, DTYPES[candidate].name)) {
            *dtype = (DType)candidate;
            return true;
        }
    }
    return false;
}

/* f16 and bf16 are one format with the 15 bits after the sign divided differently. */
enum { F16_FRACTION = 10, BF16_FRACTION = 7 };

static inline double widen(uint16_t bits, int fraction_bits) {
    const int top = 0x7fff >> fraction_bits;
    int exponent = (bits & 0x7fff) >> fraction_bits;
    int fraction = bits & ((1 << fraction_bits) - 1);
    uint64_t scale_bits = (uint64_t)(1023 + (exponent ? exponent : 1) - top / 2 - fraction_bits) << 52;
    double scale = 0;
    memcpy(&scale, &scale_bits, sizeof scale);
    double size = (fraction + (exponent ? 1 << fraction_bits : 0)) * scale;
    if (exponent == top) {
        size = fraction ? NAN : INFINITY;
    }
    return bits >> 15 ? -size : size;
}

static uint16_t narrow(double value, int fraction_bits) {
    const int top = 0x7fff >> fraction_bits;
    const int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value)) {
        return (uint16_t)(sign | top << fraction_bits | (isnan(value) ? 1 << (fraction_bits - 1) : 0));
    }
    int exponent = value == 0 ? 1 : (int)larger(ilogb(value) + top / 2, 1);
    int64_t units = llrint(ldexp(fabs(value), fraction_bits + top / 2 - exponent));
    return (uint16_t)(sign |
                      smaller(((int64_t)(exponent - 1) << fraction_bits) + units, top << fraction_bits));
}

static inline int64_t truncated(double value) {
    if (value >= 0x1p63) {
        return value < 0x1p64 ? (int64_t)(uint64_t)value : INT64_MAX;
    }
    if (value >= -0x1p63) {
        return (int64_t)value;
    }
    return isnan(value) ? 0 : INT64_MIN;
}

/* Each evaluates `expression` for every `item` of the row. A unit stride has its own loop, which vectorises.
 */
#define EACH_ELEMENT(statements)                                                    \
    if (row.stride == 1) {                                                          \
        for (int64_t index = 0, at = 0; index < count; index++, at++) {             \
            statements                                                              \
        }                                                                           \
    } else {                                                                        \
        for (int64_t index = 0, at = 0; index < count; index++, at += row.stride) { \
            statements                                                              \
        }                                                                           \
    }                                                                               \
    break
#define LOAD(Type, expression)                                                                              \
    EACH_ELEMENT(Type item; memcpy(&item, (const char *)row.data + at * (int64_t)sizeof item, sizeof item); \
                 stage[index] = (expression);)
#define STORE(Type, expression)                  \
    EACH_ELEMENT(Type item = (Type)(expression); \
                 memcpy((char *)row.data + at * (int64_t)sizeof item, &item, sizeof item);)

static void load_integers(int64_t *restrict stage, Row row, int64_t count) {
    switch (row.dtype) {
    case DTYPE_I8:
        LOAD(int8_t, item);
    case DTYPE_I16:
        LOAD(int16_t, item);
    case DTYPE_I32:
        LOAD(int32_t, item);
    case DTYPE_U8:
        LOAD(uint8_t, item);
    case DTYPE_U16:
        LOAD(uint16_t, item);
    case DTYPE_U32:
        LOAD(uint32_t, item);
    case DTYPE_BOOL:
        LOAD(uint8_t, item != 0);
    default:
        LOAD(int64_t, item);
    }
}

static void store_integers(const int64_t *restrict stage, Row row, int64_t count) {
    switch (row.dtype == DTYPE_BOOL ? 0 : dtype_size(row.dtype)) {
    case 0:
        STORE(uint8_t, stage[index] != 0);
    case 1:
        STORE(uint8_t, stage[index]);
    case 2:
        STORE(uint16_t, stage[index]);
    case 4:
        STORE(uint32_t, stage[index]);
    default:
        STORE(int64_t, stage[index]);
    }
}

static void load_reals(double *restrict stage, Row row, int64_t count) {
    int64_t integers[STAGE_LENGTH];
    switch (row.dtype) {
    case DTYPE_F32:
        LOAD(float, item);
    case DTYPE_F64:
        LOAD(double, item);
    case DTYPE_F16:
        LOAD(uint16_t, widen(item, F16_FRACTION));
    case DTYPE_BF16:
        LOAD(uint16_t, widen(item, BF16_FRACTION));
    case DTYPE_U8:
        LOAD(uint8_t, item);
    case DTYPE_U64:
        LOAD(uint64_t, (double)item);
    default:
        load_integers(integers, row, count);
        for (int64_t index = 0; index < count; index++) {
            stage[index] = (double)integers[index];
        }
    }
}

static void store_reals(const double *restrict stage, Row row, int64_t count) {
    int64_t integers[STAGE_LENGTH];
    switch (row.dtype) {
    case DTYPE_F32:
        STORE(float, stage[index]);
    case DTYPE_F64:
        STORE(double, stage[index]);
    case DTYPE_F16:
        STORE(uint16_t, narrow(stage[index], F16_FRACTION));
    case DTYPE_BF16:
        STORE(uint16_t, narrow(stage[index], BF16_FRACTION));
    case DTYPE_BOOL:
        STORE(uint8_t, stage[index] != 0);
    default:
        for (int64_t index = 0; index < count; index++) {
            integers[index] = truncated(stage[index]);
        }
        store_integers(integers, row, count);
    }
}

static inline void copy_strided(Row to, Row from, int64_t count, int64_t size) {
    for (int64_t index = 0; index < count; index++) {
        memcpy((char *)to.data + index * to.stride * size,
               (const char *)from.data + index * from.stride * size, size);
    }
}

static void row_copy(Row to, Row from, int64_t count) {
    int size = dtype_size(to.dtype);
    if (to.stride == 1 && from.stride == 1) {
        memmove(to.data, from.data, count * size);
    } else if (size == 4) { /* With a constant size each memcpy is one instruction. */
        copy_strided(to, from, count, 4);
    } else if (size == 8) {
        copy_strided(to, from, count, 8);
    } else {
        copy_strided(to, from, count, size);
    }
}

void row_convert(Row to, Row from, int64_t count) {
    if (to.dtype == from.dtype && count > 0) {
        row_copy(to, from, count);
        return;
    }
    for (int64_t done = 0; done < count; done += STAGE_LENGTH) {
        int64_t length = smaller(count - done, STAGE_LENGTH);
        if (dtype_is_float(to.dtype) || dtype_is_float(from.dtype)) {
            double stage[STAGE_LENGTH];
            load_reals(stage, row_after(from, done), length);
            store_reals(stage, row_after(to, done), length);
        } else {
            int64_t stage[STAGE_LENGTH];
            load_integers(stage, row_after(from, done), length);
            store_integers(stage, row_after(to, done), length);
        }
    }
}

double element_real(const void *element, DType dtype) {
    double value = 0;
    load_reals(&value, (Row){(void *)element, dtype, 1}, 1);
    return value;
}

int64_t element_integer(const void *element, DType dtype) {
    if (dtype_is_float(dtype)) {
        return truncated(element_real(element, dtype));
    }
    int64_t value = 0;
    load_integers(&value, (Row){(void *)element, dtype, 1}, 1);
    return value;
}

void element_set_real(void *element, DType dtype, double value) {
    store_reals(&value, (Row){element, dtype, 1}, 1);
}

void element_set_integer(void *element, DType dtype, int64_t value) {
    row_convert((Row){element, dtype, 1}, (Row){&value, DTYPE_I64, 1}, 1);
}
