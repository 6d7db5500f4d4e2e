/* Saved plans as files. docs/strategies.md describes the format, which every later version must go on
 * reading. */
#ifndef WEFT_API_PLAN_FILE_H
#define WEFT_API_PLAN_FILE_H

#include "strategy/plan.h"

bool plan_file_write(const Plan *plan, const char *path, Error *error);

/* Sets the saved plan, and adds a `shard` annotation for each node that has been given one. */
bool plan_file_read(Arena *arena, const char *path, Parallelism *parallelism, Error *error);

#endif
