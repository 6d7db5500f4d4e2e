/* From the text of a CSV file's cells to numbers. */
#include "formats/data/csv.h"

#include "core/number.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

/* Spreadsheets write longer ids as 1.23457E+11, and lose their last digits. */
static const double LARGEST_ROUNDED_INTEGER = 1e9;

typedef struct {
    const Csv *csv;
    DType dtype;      /* f32, f64, i64 or u64 */
    TextPool *copies; /* Of one cell, where it has to be changed. */
    char *values;
    Spool *spool;
    int64_t rows_seen;
    int64_t count;
} Loader;

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && strcasecmp(text, *words) != 0) {
        words++;
    }
    return *words != NULL;
}

static char *copy_of(const Loader *loader, const char *text) {
    loader->copies->used = 0;
    return pool_copy(loader->copies, text, strlen(text));
}

/* Each of the next functions stores a value and returns NULL, or returns what is wrong with the text. */

static const char *read_blank(const Loader *loader, void *value) {
    const Entry *blank = loader->csv->blank;
    int64_t integer = 0;
    double real = 0;
    if (entry_is_integer(blank, &integer)) {
        element_set_integer(value, loader->dtype, integer);
    } else if (entry_is_real(blank, &real) && (dtype_is_float(loader->dtype) || real == trunc(real))) {
        element_set_real(value, loader->dtype, real);
    } else {
        return blank ? "is blank, and `blank` is not the whole number that the input takes"
                     : "is blank: give `blank`, the number that stands for it";
    }
    return NULL;
}

static const char *read_integer(const Loader *loader, const char *text, double real, void *value) {
    char *end = NULL;
    errno = 0;
    bool wide = loader->dtype == DTYPE_U64 && text[0] != '-';
    int64_t integer = wide ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    if (errno || (loader->dtype == DTYPE_U64 && real < 0)) {
        return "does not fit the input's 64 bits: `hash` takes any id";
    }
    if (*end && (*end != '.' || end[1 + strspn(end + 1, "0")])) {
        if (real != trunc(real)) {
            return "is not a whole number, which the input takes";
        }
        if (fabs(real) > LARGEST_ROUNDED_INTEGER) {
            return "may have lost digits: write whole numbers in full";
        }
        integer = (int64_t)real;
    }
    element_set_integer(value, loader->dtype, integer);
    return NULL;
}

static const char *read_word(const Loader *loader, const char *text, void *value) {
    if (is_one_of(text, NAMES("true", "false"))) {
        element_set_integer(value, loader->dtype, !strcasecmp(text, "true"));
        return NULL;
    }
    if (is_one_of(text, NAMES("", "NA", "N/A", "#N/A", "NaN", "null"))) {
        return read_blank(loader, value);
    }
    if (loader->csv->decimal == '.' && strchr(text, ',') && !text[strspn(text, "0123456789+-.,eE")]) {
        return "is not a number: leave out marks between thousands, and give decimal: \",\" for a decimal "
               "comma";
    }
    return "is not a plain number like -12.5; a column of names needs `classes` or `hash`";
}

static const char *read_number(const Loader *loader, const char *text, void *value) {
    const char *number = text;
    if (loader->csv->decimal == ',') {
        if (strchr(text, '.')) {
            return "has a point, but `decimal` is the comma: leave out marks between thousands";
        }
        char *copy = copy_of(loader, text);
        char *comma = strchr(copy, ',');
        if (comma) {
            *comma = '.';
        }
        number = copy;
    }
    char *end = NULL;
    double real = number_parse(number, &end);
    if (end == number || *end || number[strspn(number, "0123456789+-.eE")]) {
        return read_word(loader, text, value);
    }
    if (!dtype_is_float(loader->dtype)) {
        return read_integer(loader, number, real, value);
    }
    element_set_real(value, loader->dtype, real);
    return isfinite(element_real(value, loader->dtype)) ? NULL : "is too large for the input's type";
}

static const char *read_cell(const Loader *loader, const char *text, void *value) {
    const Csv *csv = loader->csv;
    if (csv->buckets && (*text || !csv->blank)) {
        element_set_integer(value, loader->dtype, (int64_t)(XXH3_64bits(text, strlen(text)) % csv->buckets));
        return NULL;
    }
    if (!csv->classes.count) {
        return read_number(loader, text, value);
    }
    const Entry *class = table_find_name(&csv->classes, text);
    class = class ? class : table_find_name(&csv->classes, lower_case(copy_of(loader, text)));
    if (!class) {
        return *text ? "is none of the `classes`" : read_blank(loader, value);
    }
    element_set_integer(value, loader->dtype, class->index);
    return NULL;
}

static bool load_row(const CsvRow *row, void *context, Error *error) {
    enum { QUOTED_LETTERS = 80 };
    Loader *loader = context;
    const Csv *csv = loader->csv;
    const CsvLayout *layout = &csv->layout;
    if (loader->rows_seen++ < layout->skipped_rows) {
        return true;
    }
    if (row->count < layout->width || row->filled > layout->width) {
        return REFUSE(error, "%s:%" PRId64 ": the row has %d cells, but the %s on line %" PRId64 " has %d",
                      csv->path, row->line, row->count, csv->has_header ? "header" : "first row",
                      layout->line, layout->width);
    }
    int64_t size = dtype_size(loader->dtype);
    for (int index = 0; index < layout->columns.count; index++) {
        const CsvColumn *column = &layout->columns.items[index];
        const char *text = row->cells[column->cell];
        const char *fault = read_cell(loader, text, loader->values + index * size);
        if (fault) {
            return REFUSE(error, "%s:%" PRId64 ": column '%s': '%.*s' %s", csv->path, row->line, column->name,
                          QUOTED_LETTERS, text, fault);
        }
    }
    loader->count++;
    return spool_append(loader->spool, loader->values, layout->columns.count * size, error);
}

static DType stored_type(const Csv *csv, DType wanted) {
    if (csv->buckets || csv->classes.count) {
        return DTYPE_I64;
    }
    if (wanted == DTYPE_F64 || wanted == DTYPE_U64) {
        return wanted;
    }
    return dtype_is_float(wanted) ? DTYPE_F32 : DTYPE_I64;
}

bool csv_load(Arena *arena, const Csv *csv, DType dtype, Array *array, Error *error) {
    Arena scratch = {0};
    Loader loader = {
        .csv = csv,
        .dtype = stored_type(csv, dtype),
        .copies = &(TextPool){.arena = &scratch},
        .values = arena_allocate(&scratch, csv->layout.columns.count * sizeof(int64_t)),
        .spool = spool_create(arena),
    };
    bool loaded = csv_scan(csv->path, csv->layout.separator, load_row, &loader, error);
    if (loaded) {
        Shape shape = csv_header_tensor(csv).shape;
        shape.dims[0] = loader.count;
        array->tensor = tensor_dense(NULL, loader.dtype, shape);
        loaded = spool_finish(loader.spool, array, error);
    }
    arena_release(&scratch);
    return loaded;
}
