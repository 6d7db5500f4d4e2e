/* The passes that make a program, in the order in which they run. `temporary` is released after the last. */
#ifndef WEFT_PARALLEL_PROGRAM_PASSES_H
#define WEFT_PARALLEL_PROGRAM_PASSES_H

#include "parallel/program/tasks.h"

typedef LIST(const Node *) NodeList;

/* The live nodes, with each update as early as its gradient and the old value's readers allow. The order is
 * the same for all ranks. */
NodeList order_nodes(const Graph *graph, Arena *temporary);

/* The order in memory in which a value's users would like its axes. */
typedef struct {
    enum { WISH_NONE, WISH_FOR_VIEW, WISH_FOR_UPDATE } strength;
    int8_t ranks[MAX_RANK]; /* By axis. The lowest is outermost. */
} Wish;

/* By value id. */
Wish *gather_wishes(const Graph *graph, const NodeList *nodes, Arena *temporary);

/* The order of a result's axes, outermost first. The call has the operands' strides and the results' shapes.
 */
void choose_memory_order(const Call *call, int result, const Wish *wish, int *order);

/* Gives each value a place, and each node that is not a view a task. */
void lower_nodes(Program *program, const NodeList *nodes, Arena *temporary);

/* Has products add to their results what a formula would. */
void fuse_addends(Program *program, Arena *temporary);

/* Joins formulas into sweeps. */
void fuse_formulas(Program *program, Arena *temporary);

/* Moves the tasks that need run only once to the program's setup. */
void hoist_setup(Program *program);

/* Groups tasks into bands, and shrinks what stays inside a band to one slice. */
void form_bands(Program *program, Arena *temporary);

/* Begins moves early and ends them late. */
void overlap_moves(Program *program);

/* Updates variables in place, or else by a last copy, and lets results take over operands that die. */
void share_buffers(Program *program, Arena *temporary);

/* Gives buffers their offsets. */
void lay_out_buffers(Program *program, Arena *temporary);

#endif
