/* Numbers in text, whose decimal mark is the point whatever locale the calling program has set. */
#ifndef WEFT_CORE_NUMBER_H
#define WEFT_CORE_NUMBER_H

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

/* As strtod. */
static inline double number_parse(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

typedef struct {
    char text[32];
} NumberText;

/* As "%.*g" has it. */
static inline NumberText number_text(double number, int digits) {
    NumberText written;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t callers = uselocale(plain);
    snprintf(written.text, sizeof written.text, "%.*g", digits, number);
    uselocale(callers);
    freelocale(plain);
    return written;
}

#endif
