/* Attention is found by walking back from the product of weights and values: through dropout to a softmax,
 * then through scales and masks to the product of queries and keys. Views and casts may come anywhere
 * between. */
#include "ops/composites/inner.h"
#include "ops/composites/softmax.h"
#include "ops/primitives/contract.h"
#include "ops/primitives/source.h"
#include "ops/primitives/view.h"
#include "ops/simplify/match.h"

#include <math.h>

enum { MAX_TERMS = 4, MAX_STEPS = 16 };

/* A score that is replaced by this or less has no weight beside one that is kept. */
static const double MASKING_SCORE = -1e9;

/* A value of the scores' kind, and which of its axes are [batch..., queries, keys]. */
typedef struct {
    const Value *value;
    int axes[MAX_RANK];
} Frame;

/* A sum with a bias, a choice between the scores and a masking number, or dropout's product. */
typedef struct {
    const Node *node;
    int side;      /* Which operand the scores are. */
    double factor; /* Of the bias or the kept weights, or the number with the scales that follow it. */
    Frame frame;
} Term;

typedef struct {
    Frame frame; /* How far the walk has come. */
    int steps;
    Term dropout; /* Without a node if there is none. */
    const Node *softmax;
    double scale;
    int term_count;
    Term terms[MAX_TERMS];
    /* The walk's end */
    const Node *product;
    int query_side;
    int depth; /* The factor. */
} Trail;

static Shape frame_shape(const Frame *frame) {
    Shape shape = {.rank = frame->value->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = frame->value->shape.dims[frame->axes[axis]];
    }
    return shape;
}

/* The factors of a mapping of the frame's value, in the frame's order. */
static Mapping frame_mapping(const Frame *frame, const Mapping *mapping) {
    Mapping ordered = {.rank = mapping->rank};
    for (int axis = 0; axis < mapping->rank; axis++) {
        ordered.factors[axis] = mapping->factors[frame->axes[axis]];
    }
    return ordered;
}

/* The one factor of `mapping` that `other` lacks, or NO_FACTOR. */
static int lone_factor(const Mapping *mapping, const Mapping *other) {
    int lone = NO_FACTOR;
    int count = 0;
    for (int axis = 0; axis < mapping->rank; axis++) {
        if (mapping->factors[axis] != NO_FACTOR && mapping_axis(other, mapping->factors[axis]) < 0) {
            lone = mapping->factors[axis];
            count++;
        }
    }
    return count == 1 ? lone : NO_FACTOR;
}

static bool pass_view(const Node *node, Frame *frame) {
    const int rank = frame->value->shape.rank;
    const Value *operand = node->operands[0];
    bool passes = node->op == &op_reshape ? keeps_matrices(node) : operand->shape.rank == rank;
    for (int axis = 0; passes && axis < rank; axis++) {
        if (node->op == &op_reshape) {
            passes = frame->axes[axis] == axis;
        } else {
            frame->axes[axis] =
                mapping_axis(&node->rule->operands[0], node->rule->results[0].factors[frame->axes[axis]]);
            passes = frame->axes[axis] >= 0;
        }
    }
    for (int axis = rank; axis < operand->shape.rank; axis++) {
        frame->axes[axis] = axis;
    }
    return passes;
}

/* Notes that the node adds to or masks the scores, which are its operand `side`. */
static bool pass_term(const Node *node, int side, Trail *trail) {
    const Map map = node_map(node);
    Term term = {.node = node,
                 .side = side,
                 .factor = map == MAP_SUBTRACT ? -trail->scale : trail->scale,
                 .frame = trail->frame};
    bool fits = map == MAP_ADD || (map == MAP_SUBTRACT && side == 0);
    if (map == MAP_WHERE && side > 0 && value_is_uniform(node->operands[3 - side], &term.factor)) {
        term.factor *= trail->scale;
        fits = term.factor <= MASKING_SCORE;
    }
    if (!fits || trail->term_count == MAX_TERMS ||
        !shape_equal(&node->operands[side]->shape, &node->results[0]->shape)) {
        return false;
    }
    trail->terms[trail->term_count++] = term;
    return true;
}

/* Notes that the node multiplies the weights, which are its operand `side`, each by one number or by 0. */
static bool pass_dropout(const Node *node, int side, Trail *trail) {
    const Shape *shape = &node->results[0]->shape;
    const Node *choice = past_identities(node->operands[1 - side])->node;
    trail->dropout = (Term){.node = node, .side = side, .frame = trail->frame};
    return node_map(choice) == MAP_WHERE && !node_is_annotated(choice) &&
           shape_equal(&choice->operands[0]->shape, shape) &&
           shape_equal(&node->operands[side]->shape, shape) &&
           value_is_uniform(choice->operands[1], &trail->dropout.factor) &&
           value_is_number(choice->operands[2], 0);
}

/* Whether the walk may go on to the node's operand `side`. */
static bool pass_node(const Node *node, int side, Trail *trail) {
    if (node->op == &op_reshape || node->op == &op_arrange) {
        return pass_view(node, &trail->frame);
    }
    if (node_map(node) == MAP_CAST) {
        return dtype_is_float(node->operands[0]->dtype);
    }
    if (!trail->softmax && !trail->dropout.node && node_map(node) == MAP_MULTIPLY) {
        return pass_dropout(node, side, trail);
    }
    if (!trail->softmax) {
        trail->softmax = node;
        return node->op == &op_softmax &&
               inner_axes(node) == axis_bit(trail->frame.axes[node->results[0]->shape.rank - 1]);
    }
    double factor = 1;
    if (scaled_operand(node, &factor) == node->operands[side]) {
        trail->scale *= factor;
        return true;
    }
    return pass_term(node, side, trail);
}

static bool end_at_product(const Node *node, Trail *trail) {
    const Rule *rule = node->rule;
    const Mapping scores = frame_mapping(&trail->frame, &rule->results[0]);
    const int queries = scores.factors[scores.rank - 2];
    const int keys = scores.factors[scores.rank - 1];
    trail->product = node;
    trail->query_side = mapping_axis(&rule->operands[0], queries) < 0;
    trail->depth = lone_factor(&rule->operands[0], &scores);
    return trail->softmax && trail->depth != NO_FACTOR &&
           mapping_axis(&rule->operands[1 - trail->query_side], queries) < 0 &&
           mapping_axis(&rule->operands[trail->query_side], keys) < 0;
}

static bool follow(Match *match, Trail *trail) {
    const Value *value = past_identities(trail->frame.value);
    const Node *node = trail->steps++ < MAX_STEPS ? match_op(match, value, value->node->op) : NULL;
    if (node && node->op == &op_contract) {
        return end_at_product(node, trail);
    }
    const int taken = match->count;
    for (int side = 0; node && side < node->rule->operand_count; side++) {
        Trail further = *trail;
        match->count = taken;
        if (pass_node(node, side, &further)) {
            further.frame.value = node->operands[side];
            if (follow(match, &further)) {
                *trail = further;
                return true;
            }
        }
    }
    return false;
}

/* The keys are the weights' summed axis, and the queries their last axis that the values lack. */
static bool start_frame(const Node *root, int side, Frame *frame) {
    const Mapping *weights = &root->rule->operands[side];
    const Mapping *values = &root->rule->operands[1 - side];
    const int keys = lone_factor(weights, &root->rule->results[0]);
    int query_axis = weights->rank - 1;
    while (query_axis >= 0 && mapping_axis(values, weights->factors[query_axis]) >= 0) {
        query_axis--;
    }
    if (keys == NO_FACTOR || query_axis < 0 || mapping_axis(weights, NO_FACTOR) >= 0 ||
        lone_factor(values, weights) == NO_FACTOR) {
        return false;
    }
    *frame = (Frame){.value = root->operands[side]};
    int count = 0;
    for (int axis = 0; axis < weights->rank; axis++) {
        if (axis != query_axis && weights->factors[axis] != keys) {
            frame->axes[count++] = axis;
        }
    }
    frame->axes[count] = query_axis;
    frame->axes[count + 1] = mapping_axis(weights, keys);
    return true;
}

/* Where a whole row is replaced by a finite number, its weights are even and pass no gradient. That can be
 * kept only if nothing else is added. */
static bool is_finite_mask(const Term *term) {
    return node_map(term->node) == MAP_WHERE && isfinite(term->factor);
}

static bool can_build(const Trail *trail) {
    bool possible = true;
    for (int index = 0; index < trail->term_count; index++) {
        possible = possible && (trail->term_count == 1 || !is_finite_mask(&trail->terms[index]));
    }
    return possible && isfinite(trail->scale);
}

/* The operand's stand-in, without the scales that only it uses, even where views lie between. */
static Value *build_unscaled(Match *match, const Value *value, double *scale, int steps) {
    const Value *inner = past_identities(value);
    const Node *node = inner->node;
    if (steps == MAX_STEPS || node_is_annotated(node) || match->uses[inner->id] != 1) {
        return match_operand(match, value);
    }
    double factor = 1;
    const Value *operand = scaled_operand(node, &factor);
    if (operand) {
        *scale *= factor;
        return build_unscaled(match, operand, scale, steps + 1);
    }
    if (node->op != &op_arrange && node->op != &op_reshape) {
        return match_operand(match, value);
    }
    Value *viewed = build_unscaled(match, node->operands[0], scale, steps + 1);
    return viewed == match_operand(match, node->operands[0])
               ? match_operand(match, value)
               : graph_append_copy(match->rewrite->target, node, &viewed)->results[0];
}

/* What the new node's operands are brought to. */
typedef struct {
    Graph *graph;
    Shape scores;
    DType dtype;
} Target;

static Shape with_batch_of(Shape batch, const Value *x) {
    batch.dims[batch.rank - 2] = x->shape.dims[x->shape.rank - 2];
    batch.dims[batch.rank - 1] = x->shape.dims[x->shape.rank - 1];
    return batch;
}

/* Takes x from the batch dimensions of one shape of the scores to those of another. */
static Value *build_rebatched(Graph *graph, Value *x, Shape from, Shape to) {
    if (shape_equal(&from, &to) || graph_failed(graph)) {
        return x;
    }
    return build_reshape(graph, build_broadcast(graph, x, with_batch_of(from, x)), with_batch_of(to, x));
}

/* Arranges x, which maps as `own` in a node, to map as `wanted` in the frame, with 1 for the factors that it
 * lacks. */
static Value *build_operand(const Target *target, Value *x, const Mapping *own, const Mapping *wanted,
                            const Frame *frame) {
    Shape shape = {.rank = wanted->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int source = mapping_axis(own, wanted->factors[axis]);
        shape.dims[axis] = source < 0 ? 1 : x->shape.dims[source];
    }
    x = build_spread_along(target->graph, x, own, wanted, shape);
    x = dtype_is_float(x->dtype) ? build_cast(target->graph, x, target->dtype) : x;
    return build_rebatched(target->graph, x, frame_shape(frame), target->scores);
}

/* The scores' batch, then their dimension `place` from the end, then another factor. */
static Mapping matrix_mapping(Mapping scores, int place, int columns) {
    scores.factors[scores.rank - 2] = scores.factors[scores.rank - place];
    scores.factors[scores.rank - 1] = (int8_t)columns;
    return scores;
}

static void add_term(const Match *match, const Target *target, const Term *term, Attention *attention) {
    Graph *graph = target->graph;
    const Rule *rule = term->node->rule;
    const bool chooses = node_map(term->node) == MAP_WHERE;
    const int index = chooses ? 0 : 1 - term->side;
    const Mapping wanted = frame_mapping(&term->frame, &rule->results[0]);
    Value *bias = build_operand(target, match_operand(match, term->node->operands[index]),
                                &rule->operands[index], &wanted, &term->frame);
    if (chooses) {
        Value *zero = build_scalar(graph, target->dtype, 0);
        Value *masked = build_scalar(graph, target->dtype, -INFINITY);
        Value *kept = term->side == 1 ? bias : build_unary(graph, MAP_NOT, bias);
        if (is_finite_mask(term)) {
            Value *any = build_reduce(graph, REDUCE_MAX, kept, axis_bit(target->scores.rank - 1), true);
            attention->query = build_where(graph, any, attention->query, zero);
            masked = build_where(graph, any, masked, zero);
        }
        bias = build_where(graph, kept, zero, masked);
    } else {
        bias = build_scale(graph, bias, term->factor);
    }
    attention->bias = attention->bias ? build_add(graph, attention->bias, bias) : bias;
}

static void add_dropout(const Match *match, const Target *target, const Term *term, Attention *attention) {
    const Mapping *own = &term->node->rule->results[0];
    const Mapping wanted = frame_mapping(&term->frame, own);
    const Node *choice = past_identities(term->node->operands[1 - term->side])->node;
    attention->kept =
        build_operand(target, match_operand(match, choice->operands[0]), own, &wanted, &term->frame);
    attention->value = build_scale(target->graph, attention->value, term->factor);
}

static Value *replace(Match *match, const Frame *start, int side, const Trail *trail) {
    const Node *root = match->root;
    const Target target = {match->rewrite->target,
                           frame_shape(trail->term_count ? &trail->terms[0].frame : start),
                           trail->softmax->results[0]->dtype};
    Attention attention = {.scale = trail->scale};
    const Rule *rule = trail->product->rule;
    const Mapping scores = frame_mapping(&trail->frame, &rule->results[0]);
    for (int index = 0; index < 2; index++) {
        const bool is_query = index == trail->query_side;
        const Mapping wanted = matrix_mapping(scores, is_query ? 2 : 1, trail->depth);
        Value *x = build_unscaled(match, trail->product->operands[index], &attention.scale, 0);
        *(is_query ? &attention.query : &attention.key) =
            build_operand(&target, x, &rule->operands[index], &wanted, &trail->frame);
    }
    for (int index = 0; index < trail->term_count; index++) {
        add_term(match, &target, &trail->terms[index], &attention);
    }
    const Mapping *values = &root->rule->operands[1 - side];
    const Mapping weights = frame_mapping(start, &root->rule->operands[side]);
    const Mapping wanted = matrix_mapping(weights, 1, lone_factor(values, &weights));
    attention.value =
        build_operand(&target, match_operand(match, root->operands[1 - side]), values, &wanted, start);
    if (trail->dropout.node) {
        add_dropout(match, &target, &trail->dropout, &attention);
    }

    Value *output = build_rebatched(target.graph, build_attention(target.graph, &attention), target.scores,
                                    frame_shape(start));
    const Mapping mixed = matrix_mapping(weights, 2, lone_factor(values, &weights));
    output = build_cast(target.graph, output, root->results[0]->dtype);
    return build_spread_along(target.graph, output, &mixed, &root->rule->results[0], root->results[0]->shape);
}

Value *match_attention(Match *match) {
    for (int side = 0; match->root->op == &op_contract && side < 2; side++) {
        Frame start;
        match->count = 0;
        if (start_frame(match->root, side, &start)) {
            Trail trail = {.frame = start, .scale = 1};
            if (follow(match, &trail) && can_build(&trail) && match_is_closed(match)) {
                return replace(match, &start, side, &trail);
            }
        }
    }
    return NULL;
}
