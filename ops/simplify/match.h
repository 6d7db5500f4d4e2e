/* Looking for a pattern that ends in a node. Identities are seen through, and annotated nodes are opaque. */
#ifndef WEFT_OPS_SIMPLIFY_MATCH_H
#define WEFT_OPS_SIMPLIFY_MATCH_H

#include "ops/build.h"
#include "ops/rewrite.h"

enum { MAX_TAKEN = 48 };

/* Setting `count` back to an earlier value gives up the nodes that were taken since. */
typedef struct {
    const Rewrite *rewrite;
    const int *uses; /* By value id, as count_uses gives them. */
    const Node *root;
    int count;
    const Node *taken[MAX_TAKEN]; /* The inner nodes, which the replacement makes dead. */
} Match;

/* Builds what replaces the root's one result, or gives NULL. */
typedef Value *Pattern(Match *match);

Pattern match_arithmetic, match_transpose, match_gelu, match_normalize, match_softmax, match_safe_softmax,
    match_attention;

/* How often live nodes, outputs and updates use each value, directly or through identities. */
int *count_uses(const Graph *graph, Arena *arena);

bool node_is_annotated(const Node *node);

/* What the value is an identity of, or itself. */
const Value *past_identities(const Value *value);
bool same_value(const Value *a, const Value *b);

/* The value's node, if it is of this op and may be merged. It is taken. */
const Node *match_op(Match *match, const Value *value, const Op *op);
const Node *match_map(Match *match, const Value *value, Map map);

/* The operand of a reduction that keeps its axes. */
const Value *match_reduction(Match *match, const Value *value, Reduction reduction, Axes *axes);

/* If the node multiplies or divides by a known number, and widens nothing: the other operand. */
const Value *scaled_operand(const Node *node, double *factor);

/* Whether a reshape leaves the last two dimensions alone. */
bool keeps_matrices(const Node *reshape);

/* Whether nothing outside the pattern uses its inner values. */
bool match_is_closed(const Match *match);

/* What stands for a value of the source in the graph that is being built. */
static inline Value *match_operand(const Match *match, const Value *value) {
    return match->rewrite->values[value->id];
}

/* Whether a constant of this type is `wanted`, up to the rounding of a few operations. */
bool number_is_near(double number, double wanted, DType dtype);
bool value_is_number(const Value *value, double wanted);

#endif
