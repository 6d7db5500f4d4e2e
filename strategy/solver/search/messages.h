/* Bounds the cost of a core from below, and guesses its choices, by sequential tree-reweighted message
 * passing (TRW-S). Messages are kept from call to call, so all sites must be loaded each time. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_MESSAGES_H
#define WEFT_STRATEGY_SOLVER_SEARCH_MESSAGES_H

#include "strategy/solver/search/eliminate.h"

/* In one pass. It starts warm, so it goes on converging as prices settle. */
enum { MOST_ROUNDS = 12 };

typedef struct Messages Messages;

Messages *messages_create(Arena *arena, Eliminator *eliminator);

/* Sweeps the reduced eliminator's core back and forth a few times,  and returns a bound on it. */
int64_t messages_pass(Messages *messages, int *choices);

/* The site's number of neighbours in the core. */
int messages_degree(const Messages *messages, int site);

#endif
