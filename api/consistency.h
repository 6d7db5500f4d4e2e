/* Checking at the start of a run that its ranks are about to do the same thing. Each check is collective,
 * first agrees on any earlier failure, and names the first rank that differs from rank 0. */
#ifndef WEFT_API_CONSISTENCY_H
#define WEFT_API_CONSISTENCY_H

#include "api/step.h"

/* The build of Weft, the job and, between nodes, the contents of its model and weights files. */
bool ranks_share_job(Session *session);

/* The sharded graphs, and the number of samples in each dataset. */
bool ranks_share_plans(Session *session, const Step *steps, int count);

#endif
