#include "ops/simplify.h"

#include "ops/simplify/match.h"
#include "ops/simplify/narrow.h"

/* For less arithmetic than this, a plan had better show the shapes that its user wrote. */
static const double LEAST_NARROWED_FLOPS = 1e7;

typedef struct {
    Pattern *const *patterns; /* Ends with NULL. The first that matches is taken. */
    const int *uses;
    bool changed;
} Pass;

static bool replace_node(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                         void *context) {
    (void)operands;
    Pass *pass = context;
    if (node_is_annotated(node) || node->rule->result_count != 1) {
        return false;
    }
    Match match = {.rewrite = rewrite, .uses = pass->uses, .root = node};
    for (Pattern *const *pattern = pass->patterns; *pattern; pattern++) {
        match.count = 0;
        results[0] = (*pattern)(&match);
        if (results[0]) {
            pass->changed = true;
            return true;
        }
    }
    return false;
}

static Graph *run_pass(const Graph *graph, Pass *pass) {
    Arena scratch = {0};
    pass->uses = graph_failed(graph) ? NULL : count_uses(graph, &scratch);
    Graph *result = graph_rewrite(graph, replace_node, pass).target;
    arena_release(&scratch);
    return result;
}

/* Attention comes second, since it is made of what the first pass finds. Each pass drops what the one before
 * left dead. */
Graph *graph_simplify(const Graph *graph) {
    static Pattern *const PARTS[] = {match_gelu,      match_normalize,  match_softmax, match_safe_softmax,
                                     match_transpose, match_arithmetic, NULL};
    static Pattern *const WHOLES[] = {match_attention, NULL};
    Pass last = {.patterns = WHOLES};
    Graph *result = run_pass(run_pass(graph, &(Pass){.patterns = PARTS}), &last);
    return graph_narrow(last.changed ? graph_rewrite(result, NULL, NULL).target : result,
                        LEAST_NARROWED_FLOPS);
}
