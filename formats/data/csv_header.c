/* A CSV source's options, and finding its separator, its header and its columns. */
#include "formats/data/csv.h"

#include "core/integer.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

enum { ABSENT = -1, AMBIGUOUS = -2 };

typedef struct {
    Arena *arena;
    const Csv *csv;
    CsvLayout trial; /* Its separator and rows so far. */
    CsvLayout best;
    /* The row that came nearest, for the message if none has every column. */
    int nearest_score;
    const char **nearest_names;
    const char *missing;
    bool ambiguous;
} Search;

char *lower_case(char *text) {
    for (char *letter = text; *letter; letter++) {
        *letter = *letter >= 'A' && *letter <= 'Z' ? (char)(*letter - 'A' + 'a') : *letter;
    }
    return text;
}

static int find_name(const char *const *names, const char *wanted,
                     int (*compare)(const char *, const char *)) {
    int found = ABSENT;
    for (int cell = 0; names[cell]; cell++) {
        if (!compare(names[cell], wanted)) {
            found = found == ABSENT ? cell : AMBIGUOUS;
        }
    }
    return found;
}

/* Adds the columns that one name or glob stands for, and returns the last one's cell. */
static int add_columns(Arena *arena, const char *const *names, const char *wanted, CsvLayout *layout) {
    int found = find_name(names, wanted, strcmp);
    found = found == ABSENT ? find_name(names, wanted, strcasecmp) : found;
    if (found >= 0) {
        LIST_PUSH(arena, &layout->columns, (CsvColumn){.cell = found, .name = names[found]});
    }
    if (found != ABSENT) {
        return found;
    }
    for (int cell = 0; names[cell] && layout->columns.count < CSV_MAX_CELLS; cell++) {
        if (names[cell][0] && !fnmatch(wanted, names[cell], FNM_CASEFOLD | FNM_NOESCAPE)) {
            LIST_PUSH(arena, &layout->columns, (CsvColumn){.cell = cell, .name = names[cell]});
            found = cell;
        }
    }
    return found;
}

static const char **names_of(Arena *arena, const CsvRow *row, bool has_header) {
    int count = has_header ? row->filled : row->count;
    const char **names = ARENA_ARRAY(arena, const char *, count + 1);
    for (int cell = 0; cell < count; cell++) {
        names[cell] =
            has_header ? arena_format(arena, "%s", row->cells[cell]) : arena_format(arena, "%d", cell);
    }
    return names;
}

static bool try_row(const CsvRow *row, void *context, Error *error) {
    (void)error;
    Search *search = context;
    const Csv *csv = search->csv;
    search->trial.skipped_rows += csv->has_header;
    CsvLayout layout = search->trial;
    layout.line = row->line;
    layout.width = csv->has_header ? row->filled : row->count;
    const char **names = names_of(search->arena, row, csv->has_header);
    for (int index = 0; csv->wanted[index]; index++) {
        int found = add_columns(search->arena, names, csv->wanted[index], &layout);
        if (found >= 0) {
            continue;
        }
        int score = (int)smaller(index + (found == AMBIGUOUS), INT8_MAX) * 2 * CSV_MAX_CELLS + layout.width;
        if (score > search->nearest_score) {
            search->nearest_score = score;
            search->nearest_names = names;
            search->missing = csv->wanted[index];
            search->ambiguous = found == AMBIGUOUS;
        }
        return csv->has_header && found == ABSENT && layout.skipped_rows < CSV_HEADER_WITHIN_ROWS;
    }
    search->best = layout.width > search->best.width ? layout : search->best;
    return false;
}

static bool refuse_header(const Search *search, const Error *first_fault, Error *error) {
    const char *path = search->csv->path;
    if (search->ambiguous) {
        return REFUSE(error, "%s: has more than one column '%s'", path, search->missing);
    }
    if (error_is_set(first_fault)) {
        error_set(error, first_fault->status, "%s", first_fault->message);
        return false;
    }
    if (!search->missing) {
        return REFUSE(error, "%s: is empty", path);
    }
    return REFUSE(error, "%s: has no column '%s'%s", path, search->missing,
                  names_hint(search->arena, search->missing, search->nearest_names));
}

/* Of the separators that reveal the columns, the one that finds the most cells in the header. */
static bool find_layout(Arena *arena, Csv *csv, const char *separators, Error *error) {
    Arena scratch = {0};
    Search search = {.arena = &scratch, .csv = csv};
    Error *fault = ARENA_NEW(&scratch, Error);
    Error *nearest_fault = ARENA_NEW(&scratch, Error);
    for (const char *separator = separators; *separator; separator++) {
        int score = search.nearest_score;
        search.trial.separator = *separator;
        search.trial.skipped_rows = 0;
        error_clear(fault);
        csv_scan(csv->path, *separator, try_row, &search, fault);
        if (separator == separators || search.nearest_score > score) {
            *nearest_fault = *fault;
        }
    }
    bool found = search.best.width > 0 || refuse_header(&search, nearest_fault, error);
    csv->layout = search.best;
    csv->layout.columns.items = ARENA_ARRAY(arena, CsvColumn, search.best.columns.count);
    for (int index = 0; index < search.best.columns.count; index++) {
        const CsvColumn *column = &search.best.columns.items[index];
        csv->layout.columns.items[index] = (CsvColumn){column->cell, arena_format(arena, "%s", column->name)};
    }
    arena_release(&scratch);
    return found;
}

static bool read_wanted(Arena *arena, const Entry *columns, const char *name, Csv *csv, Error *error) {
    bool listed = columns && columns->kind == ENTRY_LIST;
    int count = listed ? columns->count : 1;
    if (count == 0) {
        return entry_refuse(columns, error, "names no column");
    }
    csv->scalar = !listed;
    csv->wanted = ARENA_ARRAY(arena, const char *, count + 1);
    for (int index = 0; index < count; index++) {
        csv->wanted[index] = name;
        if (!entry_text(listed ? columns->items[index] : columns, &csv->wanted[index], error)) {
            return false;
        }
    }
    return true;
}

static bool read_classes(Arena *arena, const Entry *classes, Csv *csv, Error *error) {
    csv->classes.arena = arena;
    if (!classes) {
        return true;
    }
    if (csv->buckets || classes->kind != ENTRY_LIST || classes->count == 0) {
        return entry_refuse(classes, error, "must be a list of names, and does not go with `hash`");
    }
    for (int index = 0; index < classes->count; index++) {
        const char *name = "";
        if (!entry_text(classes->items[index], &name, error)) {
            return false;
        }
        if (table_find_name(&csv->classes, name)) {
            return entry_refuse(classes, error, "has '%s' twice", name);
        }
        table_put_name(&csv->classes, name, classes->items[index]);
    }
    for (int index = 0; index < classes->count; index++) {
        const char *folded = lower_case(arena_format(arena, "%s", classes->items[index]->text));
        if (!table_find_name(&csv->classes, folded)) {
            table_put_name(&csv->classes, folded, classes->items[index]);
        }
    }
    return true;
}

static bool read_marks(const Entry *options, Csv *csv, const char **separators, Error *error) {
    int comma = 0;
    if (!entry_choice(entry_find(options, "decimal"), NAMES(".", ","), &comma, error)) {
        return false;
    }
    csv->decimal = comma ? ',' : '.';
    *separators = comma ? ";\t|," : ",;\t|";
    const Entry *separator = entry_find(options, "separator");
    if (!entry_text(separator, separators, error)) {
        return false;
    }
    if (separator && (strlen(*separators) != 1 || strpbrk(*separators, "\"\r\n"))) {
        return entry_refuse(separator, error, "must be one character, such as \";\" or \"\\t\"");
    }
    return true;
}

static bool bound_rows(Csv *csv, Error *error) {
    Arena scratch = {0};
    MappedFile file;
    bool mapped = file_map(&scratch, csv->path, &file, error);
    csv->most_rows =
        path_has_suffix(csv->path, ".gz") ? ARRAY_RESIDENT_LIMIT : file.size / (csv->layout.width + 1);
    arena_release(&scratch);
    return mapped;
}

const Csv *csv_open(Arena *arena, const char *path, const char *name, const Entry *options, Error *error) {
    Csv *csv = ARENA_NEW(arena, Csv);
    *csv = (Csv){.path = path, .has_header = true, .blank = entry_find(options, "blank")};
    const char *separators = NULL;
    bool opened = read_wanted(arena, entry_find(options, "columns"), name, csv, error) &&
                  entry_boolean(entry_find(options, "header"), &csv->has_header, error) &&
                  entry_integer(entry_find(options, "hash"), 1, INT64_MAX, &csv->buckets, error) &&
                  entry_real(csv->blank, &(double){0}, error) &&
                  read_classes(arena, entry_find(options, "classes"), csv, error) &&
                  read_marks(options, csv, &separators, error) &&
                  find_layout(arena, csv, separators, error) && bound_rows(csv, error);
    return opened ? csv : NULL;
}

Tensor csv_header_tensor(const Csv *csv) {
    int columns = csv->layout.columns.count;
    return tensor_dense(NULL, csv->buckets || csv->classes.count ? DTYPE_I64 : DTYPE_F32,
                        csv->scalar && columns == 1 ? SHAPE(0) : SHAPE(0, columns));
}

int64_t csv_most_bytes(const Csv *csv) {
    return smaller(csv->most_rows, ARRAY_RESIDENT_LIMIT) * csv->layout.columns.count *
           (int64_t)sizeof(int64_t);
}
