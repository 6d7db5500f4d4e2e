/* The parts of a plan's report that say what runs when. */
#ifndef WEFT_API_SCHEDULE_REPORT_H
#define WEFT_API_SCHEDULE_REPORT_H

#include "strategy/plan.h"

#include <jansson.h>

/* Checks the order of the moves, and a pipeline's schedule. Returns the rank's tasks, none for -1, or NULL.
 */
json_t *verified_programs_json(const Plan *plan, int rank, Error *error);

/* The stages and their timelines, or NULL for a plan without micro-batches. */
json_t *pipeline_json(const Plan *plan);

#endif
