/* The one error convention: a function that can fail returns false (or NULL) and fills the caller's Error. */
#ifndef WEFT_CORE_ERROR_H
#define WEFT_CORE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* The values are the command's exit statuses. */
typedef enum { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_BAD_INPUT = 2 } Status;

enum { ERROR_CAPACITY = 16384 }; /* Room to list about a hundred faults at once. */

/* Starts zeroed. The first failure stays: later ones are its consequences. */
typedef struct {
    Status status;
    char message[ERROR_CAPACITY];
    bool has_culprit; /* A kernel met this bad index, and whoever fed it may know from which sample. */
    int64_t culprit;
} Error;

void error_set(Error *error, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_set_list(Error *error, Status status, const char *format, va_list arguments) PRINTF_LIKE(3, 0);

/* The user's job, model, strategy or data is at fault. Evaluates to false. */
#define REFUSE(error, ...) (error_set((error), STATUS_BAD_INPUT, __VA_ARGS__), false)

/* The machine let us down. Evaluates to false. */
#define FAIL(error, ...) (error_set((error), STATUS_FAILED, __VA_ARGS__), false)

/* Adds a line to a bad-input error, for checks that report every fault at once. */
void error_add_line(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts "place: " before each line of the message. */
void error_locate(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

void error_clear(Error *error);

static inline bool error_is_set(const Error *error) {
    return error->status != STATUS_OK;
}

#endif
