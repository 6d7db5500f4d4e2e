/* One transfer as it runs: packed into a channel, unpacked or combined from one, or copied within the rank.
 */
#ifndef WEFT_RUNTIME_TRANSPORT_STREAM_H
#define WEFT_RUNTIME_TRANSPORT_STREAM_H

#include "runtime/transport/channel.h"
#include "runtime/transport/cursor.h"

/* With a channel the stream sends if it has no target, and else receives. One that has all three combines the
 * rank's own term with a received one in a single pass. */
typedef struct Stream {
    Cursor cursor;
    Channel *channel;
    const struct Stream
        *after; /* The term before this one. Terms combine in one order, so replicas agree exactly. */
    Reduction reduction;
    /* The target is too large to stay there, and nothing is combined into it. For a sender, the channel
     * decides this slot by slot. */
    bool skips_cache;
    int64_t count;
    int64_t done;
    uint64_t ticket;
} Stream;

void stream_start(Stream *stream);

/* Moves one chunk if it can without waiting, and says whether it did. */
bool stream_advance(Stream *stream);

#endif
