/* Layouts as text, for reports and saved plans.
 *
 * In "[64/2@4, 8*12/4, 3]" the first dimension is cut in 2 by the digit of stride 4, the second is a product
 * whose inner part is cut in 4 by the digit of stride 1, and the third is whole. Digits stack, as in
 * "64/2@4/2". After the brackets, " on 4-7" gives a range of ranks, and " sum/2" the digits over which the
 * value is partial. */
#ifndef WEFT_PARALLEL_LAYOUT_TEXT_H
#define WEFT_PARALLEL_LAYOUT_TEXT_H

#include "parallel/layouts/layout.h"

const char *digits_text(Arena *arena, const Digits *digits);

/* The range is left out if it is all of `ranks`. A dimension with a halo ends in "~". */
const char *layout_text(Arena *arena, const Layout *layout, int ranks);

/* Reads a layout that is neither partial nor has a halo. NULL and an error if it is not one for `ranks`. */
const Layout *layout_parse(LayoutPool *pool, const char *text, int ranks, Error *error);

#endif
