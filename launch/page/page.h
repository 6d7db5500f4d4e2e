/* A plan as one web page, which loads nothing else. */
#ifndef WEFT_LAUNCH_PAGE_PAGE_H
#define WEFT_LAUNCH_PAGE_PAGE_H

#include <stdio.h>

/* `report` is the plan's JSON, with a rank's program. */
void page_write(const char *title, const char *report, FILE *out);

#endif
