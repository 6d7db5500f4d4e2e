/* Running a graph as a program on one rank, and checking it against the reference kernels. */
#ifndef WEFT_TESTS_SUPPORT_PROGRAMS_H
#define WEFT_TESTS_SUPPORT_PROGRAMS_H

#include "runtime/executor/executor.h"
#include "tests/support/graphs.h"

/* A parameter whose Variable stores these elements, as given_input's does. */
Value *given_parameter(Graph *graph, Tensor elements);

/* With every value whole on the one rank, and composites spelled out unless they have a kernel. */
Sharded *one_rank_sharded(Graph *whole);
Program *one_rank_program(Graph *graph, int threads);

typedef struct {
    Executor *executor;
    Store *store;
} OneRank;

/* Its variables and inputs have their stored elements. */
OneRank one_rank_executor(Graph *graph, int threads);

/* After one run, the largest tensor_distance of an output or an updated variable from the reference kernels'.
 */
double program_error(Graph *graph, int threads);

#endif
