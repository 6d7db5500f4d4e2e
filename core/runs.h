/* Copying and adding runs of elements, inline: runs are often so short that a call would take longer. */
#ifndef WEFT_CORE_RUNS_H
#define WEFT_CORE_RUNS_H

#include "core/integer.h"

#include <string.h>

enum { COPY_UNIT = 32, SHORT_RUN_BYTES = 1024 };

/* The two do not overlap. */
static inline void run_copy(void *to, const void *from, int64_t bytes) {
    if (bytes < COPY_UNIT || bytes > SHORT_RUN_BYTES) {
        memcpy(to, from, bytes);
        return;
    }
    for (int64_t done = 0; done < bytes; done += COPY_UNIT) {
        const int64_t start = smaller(done, bytes - COPY_UNIT);
        memcpy((char *)to + start, (const char *)from + start, COPY_UNIT);
    }
}

/* to += from, which do not overlap. */
static inline void run_add(float *restrict to, int64_t to_stride, const float *restrict from,
                           int64_t from_stride, int64_t count) {
    enum { AT_ONCE = 16 };
    int64_t done = 0;
    for (; to_stride == 1 && from_stride == 1 && done + AT_ONCE <= count; done += AT_ONCE) {
#pragma omp simd simdlen(AT_ONCE)
        for (int at = 0; at < AT_ONCE; at++) {
            to[done + at] += from[done + at];
        }
    }
    for (; done < count; done++) {
        to[done * to_stride] += from[done * from_stride];
    }
}

#endif
