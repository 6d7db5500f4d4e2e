/* Checks a sharded graph from its rules and layouts alone, trusting nothing that the partitioner knew. */
#ifndef WEFT_PARALLEL_VERIFY_H
#define WEFT_PARALLEL_VERIFY_H

#include "parallel/program/program.h"

/* That every kernel is given the blocks it needs, every element of a move's target has exactly one source for
 * each term, and every partial value is reduced once before anything but a linear node sees it. A fault is
 * Weft's own. */
bool sharded_verify(const Sharded *sharded, Error *error);

/* That two ranks' programs each begin and end all their moves, and have those that they share in one order.
 */
bool programs_verify(const Program *a, const Program *b, Error *error);

#endif
