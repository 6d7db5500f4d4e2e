/* Columns of a CSV file as an array with one sample a row. */
#ifndef WEFT_FORMATS_DATA_CSV_H
#define WEFT_FORMATS_DATA_CSV_H

#include "core/table.h"
#include "formats/data/array.h"
#include "formats/document.h"

#define CSV_KEYS "columns", "hash", "classes", "blank", "separator", "decimal", "header"

enum { CSV_MAX_ROW_BYTES = 16 << 20, CSV_MAX_CELLS = 1 << 20, CSV_HEADER_WITHIN_ROWS = 100 };

typedef struct {
    int cell;
    const char *name;
} CsvColumn;

/* Where the wanted columns are. */
typedef struct {
    char separator;
    int64_t skipped_rows; /* The header and the titles above it, without empty ones. */
    int64_t line;         /* The header's, or without one the first row's. */
    int width;            /* The cells of a row, up to the last that has a name. */
    LIST(CsvColumn) columns;
} CsvLayout;

typedef struct {
    const char *path;
    const char **wanted; /* Names and globs, ending with NULL. */
    bool scalar;         /* One name, outside a list. */
    bool has_header;
    char decimal;
    int64_t buckets; /* 0 unless text is hashed. */
    Table classes;   /* From a name, and from its lower case, to its Entry. */
    const Entry *blank;
    int64_t most_rows;
    CsvLayout layout;
} Csv;

/* Reads the options, which may be NULL, and the file as far as its header. `name` is the default column. */
const Csv *csv_open(Arena *arena, const char *path, const char *name, const Entry *options, Error *error);

/* What the header tells: the shape but for its count of rows, which is 0, and the type that suits the
 * options. */
Tensor csv_header_tensor(const Csv *csv);
int64_t csv_most_bytes(const Csv *csv);

/* Reads every row, as integers or as floats to suit `dtype`. */
bool csv_load(Arena *arena, const Csv *csv, DType dtype, Array *array, Error *error);

/* A row that is not empty. Its cells are trimmed and terminated, and last until the visit returns. */
typedef struct {
    char **cells;
    int count;
    int filled; /* Up to the last cell that is not empty. */
    int64_t line;
} CsvRow;

/* False stops the scan, which fails only if the visit has set the error. */
typedef bool CsvVisit(const CsvRow *row, void *context, Error *error);
bool csv_scan(const char *path, char separator, CsvVisit *visit, void *context, Error *error);

/* Copies of text that last until `used` is set back to 0. Starts as (TextPool){.arena = arena}. */
typedef struct {
    Arena *arena;
    char *bytes;
    size_t used;
    size_t capacity;
} TextPool;

char *pool_copy(TextPool *pool, const char *text, size_t length);

/* Changes ASCII letters in place, and returns the text. */
char *lower_case(char *text);

#endif
