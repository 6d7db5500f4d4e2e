#include "formats/write_behind.h"

#include <errno.h>
#include <fcntl.h>

enum { FLUSH_BYTES = 8 << 20 };

/* Waiting consumes a write error, so its result counts. Where the call is unknown, the last sync does all. */
static bool retire(int descriptor, Interval range) {
    if (sync_file_range(descriptor, range.start, range.end - range.start, SYNC_FILE_RANGE_WAIT_BEFORE) &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
        return false;
    }
    posix_fadvise(descriptor, range.start, range.end - range.start, POSIX_FADV_DONTNEED);
    return true;
}

bool write_behind(WriteBehind *state, int descriptor, Interval written) {
    state->written = interval_hull(state->written, written);
    state->written_bytes += written.end - written.start;
    if (state->written_bytes < FLUSH_BYTES) {
        return true;
    }
    Interval *slot = &state->flushed[state->flush_count++ % FLUSHES_UNDER_WAY];
    const Interval oldest = *slot;
    *slot = state->written;
    state->written = (Interval){0};
    state->written_bytes = 0;
    sync_file_range(descriptor, slot->start, slot->end - slot->start, SYNC_FILE_RANGE_WRITE);
    return oldest.end == 0 || retire(descriptor, oldest);
}
