#include "page/page.h"

#include <string.h>

/* The build makes these from the files beside this one. */
extern const char PAGE_MARKUP[];
extern const char PAGE_STYLE[];
extern const char PAGE_SCRIPT[];

/* Without its '<', text from a user can neither open nor close an element. */
static void write_escaped(const char *text, const char *less_than, FILE *out) {
    while (*text) {
        text += fwrite(text, 1, strcspn(text, "<"), out);
        if (ferror(out)) {
            return;
        }
        if (*text) {
            fputs(less_than, out);
            text++;
        }
    }
}

/* Writes the markup up to the marker, and returns what follows that. */
static const char *write_up_to(const char *markup, const char *marker, FILE *out) {
    const char *found = strstr(markup, marker);
    fwrite(markup, 1, (size_t)(found - markup), out);
    return found + strlen(marker);
}

void page_write(const char *title, const char *report, FILE *out) {
    const char *rest = write_up_to(PAGE_MARKUP, "@title@", out);
    write_escaped(title, "&lt;", out);
    rest = write_up_to(rest, "@style@", out);
    fputs(PAGE_STYLE, out);
    rest = write_up_to(rest, "@report@", out);
    write_escaped(report, "\\u003c", out);
    rest = write_up_to(rest, "@script@", out);
    fputs(PAGE_SCRIPT, out);
    fputs(rest, out);
}
