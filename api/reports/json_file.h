/* Writing JSON for people to read and edit. */
#ifndef WEFT_API_JSON_FILE_H
#define WEFT_API_JSON_FILE_H

#include "core/error.h"

#include <jansson.h>

/* Like file_replace. It takes over the value, and NULL stands for one that there was no memory for. */
bool json_file_replace(const char *path, json_t *value, Error *error);

#endif
