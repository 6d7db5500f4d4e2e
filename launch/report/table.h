/* Tables and figures from JSON, for a terminal. */
#ifndef WEFT_LAUNCH_REPORT_TABLE_H
#define WEFT_LAUNCH_REPORT_TABLE_H

#include <jansson.h>
#include <stdio.h>

enum { CELL_SIZE = 256 };

typedef enum { AS_TEXT, AS_BYTES, AS_SECONDS, AS_FLOPS, AS_NUMBER } Format;

typedef struct {
    const char *title;
    const char *key;
    Format format;
} Column;

typedef struct {
    char text[CELL_SIZE];
} Cell;

Cell field(const json_t *object, const char *key, Format format);

/* Columns end with an empty one. A column that no row fills is left out. */
void print_table(const char *title, const json_t *rows, const Column *columns, FILE *out);

#endif
