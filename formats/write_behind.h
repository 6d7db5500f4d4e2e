/* Sends what was written to a file on to the disk while the next is prepared, and takes it out of the page
 * cache again. The last sync is then short, and a large file pushes nothing else out of memory. */
#ifndef WEFT_FORMATS_WRITE_BEHIND_H
#define WEFT_FORMATS_WRITE_BEHIND_H

#include "core/shape.h"

enum { FLUSHES_UNDER_WAY = 4 };

/* It starts as zeros. */
typedef struct WriteBehind {
    Interval written; /* Spans what was written since the last flush. */
    int64_t written_bytes;
    Interval flushed[FLUSHES_UNDER_WAY];
    int64_t flush_count;
} WriteBehind;

/* False, with errno set, if the disk has refused earlier bytes. */
bool write_behind(WriteBehind *state, int descriptor, Interval written);

#endif
