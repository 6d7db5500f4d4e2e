/* All that `weft plan` says of a plan, as JSON. docs/strategies.md describes the fields. */
#ifndef WEFT_API_PLAN_REPORT_H
#define WEFT_API_PLAN_REPORT_H

#include "strategy/plan.h"

#include <jansson.h>

/* Verifies the plan first. With a `rank` other than -1 it also lists that rank's program. The caller owns the
 * result, which is NULL on failure. */
json_t *plan_report(const Plan *plan, int rank, Error *error);

json_t *shape_json(const Shape *shape);

/* With "" for an input that has no name, or that a transform removed. */
json_t *input_names_json(const UserNode *node);

#endif
