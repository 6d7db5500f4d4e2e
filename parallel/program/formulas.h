/* Formulas that are to run as one sweep. They are listed latest first, and all their places have one shape.
 */
#ifndef WEFT_PARALLEL_PROGRAM_FORMULAS_H
#define WEFT_PARALLEL_PROGRAM_FORMULAS_H

#include "parallel/program/tasks.h"

static inline Place *formula_result(const Task *formula) {
    return &formula->places[formula->read_count];
}

/* Counts the reads of a buffer. `same` gets their place, or NULL if they differ. */
int formulas_find_reads(const TaskList *formulas, const Buffer *buffer, const Place **same);

/* `from`, which has the formulas' shape, and `to` each fill one buffer. This brings the formulas onto the
 * shape of `to`. False, and nothing changes, if the strides of their places forbid it. */
bool formulas_reframe(const TaskList *formulas, const Tensor *from, const Tensor *to);

/* Brings two lists onto the shape of either, so that a place of each, over one buffer, has the same elements
 * in the same positions. False, and nothing changes, if views between them forbid it. */
bool formulas_share_shape(const TaskList *first, const Place *in_first, const TaskList *second,
                          const Place *in_second);

/* The task that runs them. `reads` counts those of each buffer in the whole program, by id. */
Task *formulas_make_sweep(Program *program, const TaskList *formulas, const int *reads);

#endif
