#include "api/reports/json_file.h"

#include "formats/file.h"

#include <stdlib.h>
#include <string.h>

bool json_file_replace(const char *path, json_t *value, Error *error) {
    Arena scratch = {0};
    char *text = json_dumps(value, JSON_INDENT(2));
    const char *lines = text ? arena_format(&scratch, "%s\n", text) : NULL;
    const bool written = lines ? file_replace(path, lines, (int64_t)strlen(lines), error)
                               : FAIL(error, "%s: out of memory for its contents", path);
    free(text);
    json_decref(value);
    arena_release(&scratch);
    return written;
}
