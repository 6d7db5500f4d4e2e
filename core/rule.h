/* A node's rule: its loop dimensions ("factors"), and how each operand and result maps onto them, as in
 * `m k, k n -> m n`. Shapes, valid strategies, layouts, partial results and costs all derive from it. */
#ifndef WEFT_CORE_RULE_H
#define WEFT_CORE_RULE_H

#include "core/arena.h"
#include "core/shape.h"

enum { MAX_OPERANDS = 9, MAX_RESULTS = 4, MAX_FACTORS = 16, NO_FACTOR = -1 };

typedef enum { REDUCE_SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_PRODUCT } Reduction;

typedef enum {
    FACTOR_FREE,  /* Blocks are independent. A result that lacks the factor is reduced over it. */
    FACTOR_WHOLE, /* The kernel needs all of it, so a cut operand is gathered first. */
    FACTOR_INNER, /* A composite's kernel needs all of it, and a cut makes the composite decompose. */
} FactorKind;

typedef struct {
    int64_t extent;
    FactorKind kind;
    bool indexed; /* The kernel reads its block's start, so the block must be one interval. */
} Factor;

/* Ties index i of an operand's dimension to index j of a factor:  low <= scale * i - step * j <= high.
 * A convolution's input has scale 1, step stride, low -pad and high low + dilation * (kernel - 1). */
typedef struct {
    int64_t scale; /* Positive. 0 means that there is no window. */
    int64_t step;  /* Not 0. */
    int64_t low;
    int64_t high;
} Window;

/* The same relation, seen from the other side. */
Window window_invert(Window window);

/* The operand's indices, out of `extent`, that a block of the factor reaches. */
Interval window_reach(Window window, Interval block, int64_t extent);

typedef struct {
    int8_t rank;
    int8_t factors[MAX_RANK]; /* NO_FACTOR for a dimension that is never cut, such as a broadcast one. */
    int8_t windows[MAX_RANK]; /* 0, or 1 + an index into the rule's windows. Only operands have them. */
} Mapping;

typedef struct {
    int factor_count;
    int operand_count;
    int result_count;
    int window_count;
    Factor factors[MAX_FACTORS];
    Mapping operands[MAX_OPERANDS];
    Mapping results[MAX_RESULTS];
    Window windows[MAX_OPERANDS];
    Reduction reduction; /* Over the factors that a result lacks. */
    unsigned linear;     /* Bit i: the node is linear in operand i, so a partial sum may pass through. */
    bool additive;       /* It is linear in those operands only together, as a sum is, and not in each. */
    bool reshapes;       /* Neighbouring dimensions may share a factor, which is their row-major product. */
    float flops;         /* For each point of the factors' space. */
} Rule;

/* Returns the new factor's number. */
int rule_add_factor(Rule *rule, int64_t extent, FactorKind kind);

/* Adds a free factor for each dimension, and returns the mapping onto them. */
Mapping rule_add_factors(Rule *rule, const Shape *shape);

/* How `shape` maps when it is broadcast, as in NumPy, against a tensor that maps as `full`. */
Mapping rule_broadcast_mapping(const Rule *rule, const Mapping *full, const Shape *shape);

/* Gives an operand's dimension a window onto its factor, which becomes indexed. */
void rule_add_window(Rule *rule, int operand, int axis, Window window);

/* The window on an operand's dimension. Its scale is 0 if there is none. */
Window rule_window(const Rule *rule, int operand, int axis);

/* The shape of a tensor without windows that maps so. */
Shape rule_shape(const Rule *rule, const Mapping *mapping);

/* The first dimension that maps onto the factor, or -1. */
int mapping_axis(const Mapping *mapping, int factor);

#endif
