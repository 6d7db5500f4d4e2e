#include "report/table.h"

#include <stdbool.h>
#include <string.h>

enum { WIDEST_COLUMN = 48, MOST_COLUMNS = 12 };

static Cell scaled(double amount, double step, const char *const *units) {
    for (; amount >= step && units[1]; units++) {
        amount /= step;
    }
    Cell cell;
    snprintf(cell.text, sizeof cell.text, "%.*f %s",
             amount >= 100 || amount == (double)(long)amount ? 0 : 1 + (amount < 10), amount, *units);
    return cell;
}

static Cell plain(const json_t *value) {
    Cell cell = {""};
    if (json_is_string(value) || json_is_boolean(value)) {
        snprintf(cell.text, sizeof cell.text, "%s",
                 json_is_string(value) ? json_string_value(value)
                 : json_is_true(value) ? "yes"
                                       : "");
    } else if (value) {
        json_dumpb(value, cell.text, sizeof cell.text - 1, JSON_ENCODE_ANY);
    }
    for (char *character = cell.text; *character; character++) { /* A name must not steer the terminal. */
        if ((unsigned char)*character < ' ' || *character == '\x7f') {
            *character = '?';
        }
    }
    return cell;
}

Cell field(const json_t *object, const char *key, Format format) {
    const json_t *value = json_object_get(object, key);
    switch (format) {
    case AS_BYTES:
        return scaled(json_number_value(value), 1024,
                      (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
    case AS_SECONDS:
        return scaled(json_number_value(value) * 1e6, 1000, (const char *const[]){"us", "ms", "s", NULL});
    case AS_FLOPS:
        return scaled(json_number_value(value), 1000,
                      (const char *const[]){"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", NULL});
    case AS_NUMBER: {
        Cell cell = {""};
        if (json_number_value(value) > 0) {
            snprintf(cell.text, sizeof cell.text, "%.*f", json_is_integer(value) ? 0 : 1,
                     json_number_value(value));
        }
        return cell;
    }
    default:
        return plain(value);
    }
}

static void print_row(const json_t *row, const Column *columns, const int *widths, FILE *out) {
    int owed = 2; /* Spaces are written only before text, so that no line ends in any. */
    for (int index = 0; columns[index].title; index++) {
        const Cell cell = field(row, columns[index].key, columns[index].format);
        const char *text = row ? cell.text : columns[index].title;
        const int spare = widths[index] > (int)strlen(text) ? widths[index] - (int)strlen(text) : 0;
        if (widths[index] > 0 && *text) {
            fprintf(out, "%*s%s", owed + (columns[index].format == AS_TEXT ? 0 : spare), "", text);
            owed = 2 + (columns[index].format == AS_TEXT ? spare : 0);
        } else if (widths[index] > 0) {
            owed += widths[index] + 2;
        }
    }
    fputc('\n', out);
}

void print_table(const char *title, const json_t *rows, const Column *columns, FILE *out) {
    fprintf(out, "\n%s%s\n", title, json_array_size(rows) ? "" : ": none");
    int widths[MOST_COLUMNS] = {0};
    for (int index = 0; columns[index].title; index++) {
        for (size_t row = 0; row < json_array_size(rows); row++) {
            const int width =
                (int)strlen(field(json_array_get(rows, row), columns[index].key, columns[index].format).text);
            widths[index] = width > widths[index] ? width : widths[index];
        }
        const int least = widths[index] ? (int)strlen(columns[index].title) : 0;
        widths[index] = widths[index] < least           ? least
                        : widths[index] > WIDEST_COLUMN ? WIDEST_COLUMN
                                                        : widths[index];
    }
    for (size_t row = 0; json_array_size(rows) && row <= json_array_size(rows); row++) {
        print_row(row ? json_array_get(rows, row - 1) : NULL, columns, widths, out);
    }
}
