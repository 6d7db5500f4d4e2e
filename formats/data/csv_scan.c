/* Rows from libcsv, with their line numbers and within the limits. */
#include "formats/data/csv.h"

#include <csv.h>
#include <inttypes.h>
#include <string.h>

enum { CHUNK_BYTES = 64 << 10 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

typedef struct {
    const char *path;
    CsvVisit *visit;
    void *context;
    Error *error;
    Arena *arena;
    struct csv_parser parser;
    TextPool text; /* Of the row's cells. */
    LIST(char *) cells;
    int filled;
    int64_t line;
    int64_t row_line; /* Where the row began. */
    size_t row_bytes;
    char previous;
    bool stopped;
} Scan;

char *pool_copy(TextPool *pool, const char *text, size_t length) {
    if (pool->used + length >= pool->capacity) { /* Earlier copies stay where they are. */
        pool->capacity = 2 * (pool->used + length + 1);
        pool->bytes = arena_allocate(pool->arena, pool->capacity);
    }
    char *copy = memcpy(pool->bytes + pool->used, text, length);
    copy[length] = '\0';
    pool->used += length + 1;
    return copy;
}

static void refuse(Scan *scan, const char *cause) {
    if (!scan->stopped) {
        error_set(scan->error, STATUS_BAD_INPUT, "%s:%" PRId64 ": %s", scan->path, scan->row_line, cause);
    }
    scan->stopped = true;
}

static void end_cell(void *bytes, size_t size, void *context) {
    Scan *scan = context;
    if (scan->stopped) {
        return;
    }
    if (scan->cells.count == CSV_MAX_CELLS) {
        refuse(scan, "the row passes the limit of 2^20 cells");
        return;
    }
    const char *start = size ? bytes : "";
    for (; size && *start == ' '; size--) { /* libcsv trims only what is not quoted. */
        start++;
    }
    while (size && start[size - 1] == ' ') {
        size--;
    }
    char *cell = pool_copy(&scan->text, start, size);
    LIST_PUSH(scan->arena, &scan->cells, cell);
    scan->filled = size ? scan->cells.count : scan->filled;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    Scan *scan = context;
    if (scan->filled && !scan->stopped) {
        CsvRow row = {.cells = scan->cells.items,
                      .count = scan->cells.count,
                      .filled = scan->filled,
                      .line = scan->row_line};
        scan->stopped = !scan->visit(&row, scan->context, scan->error);
    }
    scan->text.used = 0;
    scan->cells.count = 0;
    scan->filled = 0;
    scan->row_bytes = 0;
}

/* Gives libcsv a line at a time, so that messages have the line. The chunk is terminated. */
static void parse_chunk(Scan *scan, const char *chunk, const char *end) {
    while (chunk < end && !scan->stopped) {
        size_t length = strcspn(chunk, "\r\n");
        scan->row_line = scan->row_bytes ? scan->row_line : scan->line;
        if (chunk + length < end && !chunk[length]) {
            refuse(scan, "is not UTF-8 text: save it as CSV in UTF-8, not as UTF-16 or a workbook");
            return;
        }
        bool ends_line = chunk + length < end;
        scan->line += ends_line && (length || chunk[0] == '\r' || scan->previous != '\r');
        length += ends_line;
        scan->previous = chunk[length - 1];
        scan->row_bytes += length;
        if (scan->row_bytes > CSV_MAX_ROW_BYTES) {
            refuse(scan, "the row passes the limit of 16 MiB: is a quote not closed?");
        } else if (csv_parse(&scan->parser, chunk, length, end_cell, end_row, scan) != length) {
            refuse(scan, "a quote is out of place: a cell with quotes stands in quotes, and doubles its own");
        }
        chunk += length;
    }
}

static void parse_stream(Scan *scan, Stream *stream) {
    char *chunk = arena_allocate(scan->arena, CHUNK_BYTES + 1);
    for (bool first = true; !scan->stopped; first = false) {
        int count = stream_read(stream, chunk, CHUNK_BYTES, scan->error);
        if (count < 0) {
            return;
        }
        if (count == 0) {
            break;
        }
        chunk[count] = '\0';
        size_t mark = strlen(BYTE_ORDER_MARK);
        parse_chunk(scan, chunk + (first && !strncmp(chunk, BYTE_ORDER_MARK, mark) ? mark : 0),
                    chunk + count);
    }
    if (!scan->stopped && csv_fini(&scan->parser, end_cell, end_row, scan) != 0) {
        refuse(scan, "a quote is never closed");
    }
}

bool csv_scan(const char *path, char separator, CsvVisit *visit, void *context, Error *error) {
    Arena scratch = {0};
    Scan scan = {.path = path,
                 .visit = visit,
                 .context = context,
                 .error = error,
                 .arena = &scratch,
                 .text = {.arena = &scratch},
                 .line = 1};
    csv_init(&scan.parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&scan.parser, separator);
    csv_set_blk_size(&scan.parser, CHUNK_BYTES);
    Stream *stream = stream_open(&scratch, path, error);
    if (stream) {
        parse_stream(&scan, stream);
    }
    csv_free(&scan.parser);
    arena_release(&scratch);
    return !error_is_set(error);
}
