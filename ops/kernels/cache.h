/* What kernels assume of every processor's caches. */
#ifndef WEFT_OPS_KERNELS_CACHE_H
#define WEFT_OPS_KERNELS_CACHE_H

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

#endif
