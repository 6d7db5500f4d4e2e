/* Numbers in text, whose decimal mark is the point whatever locale the calling program has set. */
#ifndef WEFT_CORE_NUMBER_H
#define WEFT_CORE_NUMBER_H

#include <locale.h>
#include <stdlib.h>

/* As strtod. */
static inline double number_parse(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

#endif
