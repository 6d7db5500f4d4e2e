#include "core/error.h"

#include <stdio.h>
#include <string.h>

static const char OMISSION[] = "\n(and more)";

/* Appends what fits, and says so when the rest does not. */
static void PRINTF_LIKE(2, 0) append_list(Error *error, const char *format, va_list arguments) {
    const size_t limit = ERROR_CAPACITY - sizeof OMISSION;
    size_t used = strlen(error->message);
    if (used >= limit) {
        return;
    }
    int wanted = vsnprintf(error->message + used, limit - used, format, arguments);
    if (wanted > 0 && used + wanted >= limit) {
        memcpy(error->message + limit - 1, OMISSION, sizeof OMISSION);
    }
}

static void PRINTF_LIKE(2, 3) append(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_list(error, format, arguments);
    va_end(arguments);
}

void error_set_list(Error *error, Status status, const char *format, va_list arguments) {
    if (error_is_set(error)) {
        return;
    }
    error->status = status;
    error->message[0] = '\0';
    append_list(error, format, arguments);
}

void error_set(Error *error, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, status, format, arguments);
    va_end(arguments);
}

void error_add_line(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (error_is_set(error)) {
        append(error, "\n");
        append_list(error, format, arguments);
    } else {
        error_set_list(error, STATUS_BAD_INPUT, format, arguments);
    }
    va_end(arguments);
}

void error_locate(Error *error, const char *format, ...) {
    char place[ERROR_CAPACITY / 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);

    Error original = *error;
    error->message[0] = '\0';
    char *rest = NULL;
    for (char *line = strtok_r(original.message, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        append(error, "%s%s: %s", error->message[0] ? "\n" : "", place, line);
    }
}

void error_clear(Error *error) {
    error->status = STATUS_OK;
    error->has_culprit = false;
    error->message[0] = '\0';
}
