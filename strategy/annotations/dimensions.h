/* Which dimensions of a user's node's inputs are the same one, found from the rules of its primitives. */
#ifndef WEFT_STRATEGY_DIMENSIONS_H
#define WEFT_STRATEGY_DIMENSIONS_H

#include "strategy/strategy.h"

typedef struct {
    int same;       /* Equal for dimensions that are one, and so must be cut alike. */
    int related;    /* Equal also across windows and reshapes. Such share a digit if they are cut alike. */
    bool broadcast; /* It is 1, against a longer one. */
} Dimension;

/* MAX_RANK entries for each input. */
Dimension *group_dimensions(const Group *group, Arena *arena);

#endif
