/* How tensors take up pages, for those who allocate them and those who predict it. */
#ifndef WEFT_CORE_PAGES_H
#define WEFT_CORE_PAGES_H

#include "core/integer.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* How much of an allocation lies in huge pages. Its end has one if it would fill half. */
static inline int64_t pages_huge_bytes(int64_t bytes) {
    return (bytes + HUGE_PAGE_BYTES / 2) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
}

static inline int64_t pages_resident_bytes(int64_t bytes) {
    return larger(bytes, pages_huge_bytes(bytes));
}

#endif
