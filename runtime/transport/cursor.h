/* Goes through a transfer's elements in an agreed order, as the longest rows that the strides allow. */
#ifndef WEFT_RUNTIME_TRANSPORT_CURSOR_H
#define WEFT_RUNTIME_TRANSPORT_CURSOR_H

#include "parallel/moves/route.h"

enum { SOURCE, TARGET, SIDES };

typedef struct {
    const Overlap *overlap;
    int64_t strides[SIDES]; /* In bytes. */
    int run;
    int64_t repeat;
    int64_t offset; /* Into the run: in indices, but in the innermost level in elements. */
} CursorLevel;

typedef struct {
    Row origins[SIDES];
    int64_t unit; /* The elements for each index of the innermost level. */
    int level_count;
    CursorLevel *levels; /* Innermost first. */
} Cursor;

/* A side that this rank does not touch is NULL. `order` lists the axes, outermost first. */
Cursor cursor_create(Arena *arena, const Transfer *transfer, const Tensor *const blocks[SIDES],
                     const int *order);

/* Rows of one length, evenly spaced on each side. */
typedef struct {
    Row first[SIDES];
    int64_t steps[SIDES]; /* In bytes. */
    int64_t length;
    int64_t count;
} Rows;

/* The next rows, with at most `most` elements together. After the last it is back at the start. */
Rows cursor_next(Cursor *cursor, int64_t most);

#endif
