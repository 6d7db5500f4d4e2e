/* The JSON of a plan, a profile or an inspection, for a person to read. */
#ifndef WEFT_LAUNCH_REPORT_REPORT_H
#define WEFT_LAUNCH_REPORT_REPORT_H

#include <jansson.h>
#include <stdio.h>

void report_print(const json_t *plan, FILE *out);

void report_print_profile(const char *text, FILE *out);

void report_print_inspection(const json_t *inspection, FILE *out);

#endif
