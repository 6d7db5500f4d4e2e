/* Waiting for other ranks, and giving up on those that are gone.
 *
 * A rank that has waited too long, or sees that a neighbour's process has ended, raises an alarm with all the
 * others. Ranks that are waiting too answer with their own, so those that stay silent are the cause. From
 * then on the transport is lost: nothing waits any more, and transport_agree fails with their names. */
#ifndef WEFT_RUNTIME_TRANSPORT_WATCH_H
#define WEFT_RUNTIME_TRANSPORT_WATCH_H

#include "runtime/transport.h"

/* Starts zeroed, and is zeroed again whenever something arrives. */
typedef struct {
    int64_t pauses;
    double mark; /* When the clock was last read. */
    double waited;
    double looked; /* What `waited` was at the last look round. */
} Wait;

/* Collective. Learns every rank's host and process. */
void watch_start(Transport *transport);

/* Passes a little time between two polls. False once the transport is lost. */
bool wait_pause(Transport *transport, Wait *wait);

void nap(void);

#endif
