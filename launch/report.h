/* A plan's JSON, for a person to read. */
#ifndef WEFT_LAUNCH_REPORT_H
#define WEFT_LAUNCH_REPORT_H

#include <jansson.h>
#include <stdio.h>

void report_print(const json_t *plan, FILE *out);

#endif
