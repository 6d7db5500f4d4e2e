/* What stands behind the public handles and statuses. */
#ifndef WEFT_API_HANDLES_H
#define WEFT_API_HANDLES_H

#include "core/table.h"
#include "formats/document.h"
#include "runtime/transport.h"
#include "weft/weft.h"

#include <stdatomic.h>

struct WeftWorld {
    Transport *transport;
    atomic_bool stop_request;
};

#define MEMORY_SOURCE "(memory)" /* Stands in the document for such a tensor. */

struct WeftJob {
    Arena arena;
    const char *path; /* NULL for a job from text. */
    Entry *root;
    const WeftModel *model; /* NULL unless it is a function. */
    Table data;             /* Tensors in memory, by "PART.NAME". */
};

/* A public function starts with the first, which clears and gives this thread's error, and returns the
 * second. */
Error *call_begin(void);
WeftStatus call_status(void);

/* The same start for a call that takes what another call made. If that is not `given`, the error stays as
 * that call left it. */
Error *call_begin_with(bool given);

/* The status for a call that was given NULL or met it on the way. */
WeftStatus failed_status(void);

#endif
