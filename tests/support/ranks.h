/* For tests that run under mpirun. */
#ifndef WEFT_TESTS_SUPPORT_RANKS_H
#define WEFT_TESTS_SUPPORT_RANKS_H

#include "runtime/transport.h"

/* All the launcher's ranks. It lasts until the program ends. */
Transport *test_transport(void);

/* How many random cases to run: WEFT_TEST_CASES, or else `usual`. */
int test_case_count(int usual);

/* The seed of the first: WEFT_TEST_SEED, or else one that depends on the rank count. */
uint64_t test_first_seed(void);

#endif
