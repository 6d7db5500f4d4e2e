/* Changes a batch size that a model has built in. The batch is followed through the rules of the primitives:
 * where it is always a free factor, samples are independent, so each gives what it gave in the old graph. */
#include "formats/onnx/importer.h"
#include "ops/build.h"
#include "ops/evaluate.h"
#include "ops/primitives/random.h"
#include "ops/primitives/view.h"
#include "ops/rewrite.h"

#include <string.h>

enum {
    MAX_WIDENING_DEPTH = 256, /* Far more primitives than any mask is made of, and little stack. */
    LARGEST_COMPARED =
        1 << 26, /* Elements of a static tensor that is computed to see if its samples are equal. */
};

/* Where the batch lies in a tensor: the axis is [outer, batch, the rest]. `outer` is 0 if it has no batch. */
typedef struct {
    int64_t axis;
    int64_t outer;
} Place;

typedef struct {
    int64_t baked;
    int64_t batch;
    bool has_gradients; /* Those of a mean or a norm hold the old batch size as a constant. */
    Rewrite *rewrite;
    Place *places; /* By the old value's id. */
    bool *random;  /* Likewise: whether it depends on random numbers. */
    Table widened; /* By old value and place. The poison stands for one that cannot be widened. */
} Rebatch;

static Shape grown(const Rebatch *rebatch, Shape shape, Place place) {
    int64_t *extent = &shape.dims[place.axis];
    if (__builtin_mul_overflow(*extent / rebatch->baked, rebatch->batch, extent)) {
        *extent = -1;
    }
    return shape;
}

/* How well an axis suits a batch of 1, which fits several: best alone, then in front, but not of features. */
static int preference(const Shape *shape, Place place) {
    if (shape->dims[place.axis] == 1) {
        return 4;
    }
    bool of_features = place.axis > 0 && place.axis == shape->rank - 1;
    return of_features ? 1 : place.outer == 1 ? 3 : 2;
}

static Place reshaped_place(const Rebatch *rebatch, const Shape *from, Place place, const Shape *to) {
    if (shape_equal(from, to)) {
        return place;
    }
    int64_t before = place.outer;
    for (int axis = 0; axis < place.axis; axis++) {
        before *= from->dims[axis];
    }
    Place best = {0};
    for (int axis = 0; axis < to->rank && before && to->dims[axis]; axis++) {
        Place here = {axis, before};
        bool fits = to->dims[axis] % (before * rebatch->baked) == 0;
        best = fits && (!best.outer || preference(to, here) > preference(to, best)) ? here : best;
        before = before % to->dims[axis] ? 0 : before / to->dims[axis];
    }
    return best;
}

static Value *regroup(Graph *graph, const Node *node, Value *x, Shape shape) {
    if (node->op == &op_stop_gradient) {
        return build_stop_gradient(graph, x);
    }
    return shape_equal(&x->shape, &shape) ? build_identity(graph, x) : build_reshape(graph, x, shape);
}

static Value *const *apply_grown(const Rebatch *rebatch, const Node *node, int factor,
                                 Value *const *operands) {
    Rule rule = *node->rule;
    Shape extent = grown(rebatch, SHAPE(rule.factors[factor].extent), (Place){0});
    rule.factors[factor].extent = extent.dims[0];
    NodeSpec spec = {.op = node->op,
                     .rule = &rule,
                     .attributes = node->attributes,
                     .attributes_size = node->attributes_size};
    memcpy(spec.operands, operands, rule.operand_count * sizeof *operands);
    for (int index = 0; index < rule.result_count; index++) {
        spec.dtypes[index] = node->results[index]->dtype;
    }
    return op_apply(rebatch->rewrite->target, &spec);
}

static bool is_plain(const Rule *rule, int factor) {
    return factor != NO_FACTOR && rule->factors[factor].kind == FACTOR_FREE && !rule->factors[factor].indexed;
}

static Shape by_sample(const Rebatch *rebatch, const Shape *shape, Place place) {
    int64_t before = place.outer;
    for (int axis = 0; axis < place.axis; axis++) {
        before *= shape->dims[axis];
    }
    return SHAPE(before, rebatch->baked, before ? shape_count(shape) / before / rebatch->baked : 0);
}

static bool has_equal_samples(const Rebatch *rebatch, Value *value, Place place) {
    if (!value_is_static(value) || shape_count(&value->shape) > LARGEST_COMPARED) {
        return false;
    }
    const Tensor *whole = evaluate_constant(rebatch->rewrite->target, value);
    Shape shape = by_sample(rebatch, &value->shape, place);
    size_t bytes = shape.dims[2] * dtype_size(value->dtype);
    bool equal = whole && tensor_is_dense(whole);
    for (int64_t row = 1; equal && row < shape.dims[0] * shape.dims[1]; row++) {
        const char *sample = (const char *)whole->data + row * bytes;
        equal = row % shape.dims[1] == 0 || !memcmp(sample - bytes, sample, bytes);
    }
    return equal;
}

static Value *repeat_first_sample(const Rebatch *rebatch, Value *x, Place place) {
    Graph *graph = rebatch->rewrite->target;
    Shape wanted = grown(rebatch, x->shape, place);
    if (x->shape.dims[place.axis] == rebatch->baked) {
        return build_broadcast(graph, build_slice(graph, x, (int)place.axis, 0, 1, 1), wanted);
    }
    Shape split = by_sample(rebatch, &x->shape, place);
    Value *first = build_slice(graph, build_reshape(graph, x, split), 1, 0, 1, 1);
    split.dims[1] = rebatch->batch;
    return build_reshape(graph, build_broadcast(graph, first, split), wanted);
}

static Value *widen(Rebatch *rebatch, const Value *old, Place place, int depth);

/* The new operands of a node whose factor is the batch. False if one has samples of its own. */
static bool widen_operands(Rebatch *rebatch, const Node *node, Place place, int depth, Value **operands) {
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Value *old = node->operands[index];
        int axis = mapping_axis(&node->rule->operands[index], (int)place.axis);
        bool narrow = axis >= 0 && !rebatch->places[old->id].outer;
        operands[index] = narrow ? widen(rebatch, old, (Place){axis, place.outer}, depth + 1)
                                 : rebatch->rewrite->values[old->id];
        if (!operands[index]) {
            return false;
        }
    }
    return true;
}

/* Builds the value's node again for the new batch, which ends at a broadcast or at random numbers. */
static Value *widen_node(Rebatch *rebatch, const Value *old, Place place, int depth) {
    const Node *node = old->node;
    Value *operands[MAX_OPERANDS];
    if (!node->rule->operand_count || depth > MAX_WIDENING_DEPTH) {
        return NULL;
    }
    if (node->rule->reshapes) {
        Place earlier = reshaped_place(rebatch, &old->shape, place, &node->operands[0]->shape);
        Value *x = earlier.outer ? widen(rebatch, node->operands[0], earlier, depth + 1) : NULL;
        return x ? regroup(rebatch->rewrite->target, node, x, grown(rebatch, old->shape, place)) : NULL;
    }
    int factor = node->rule->results[value_index(old)].factors[place.axis];
    if (!is_plain(node->rule, factor) ||
        !widen_operands(rebatch, node, (Place){factor, place.outer}, depth, operands)) {
        return NULL;
    }
    return apply_grown(rebatch, node, factor, operands)[value_index(old)];
}

/* A value that does not depend on the samples, but was made as large as the old batch, for the new one. */
static Value *widen(Rebatch *rebatch, const Value *old, Place place, int depth) {
    Graph *graph = rebatch->rewrite->target;
    const int64_t key[] = {old->id, place.axis, place.outer};
    Value *wide = table_find(&rebatch->widened, key, sizeof key);
    if (!wide) {
        Value *narrow = rebatch->rewrite->values[old->id];
        bool is_shared = rebatch->baked == 1 && !rebatch->random[old->id];
        const Origin *user = graph->stamp.origin;
        graph->stamp.origin = is_shared || !old->node->origin ? user : old->node->origin;
        wide = is_shared ? NULL : widen_node(rebatch, old, place, depth);
        if (!wide && (is_shared || has_equal_samples(rebatch, narrow, place))) {
            wide = repeat_first_sample(rebatch, narrow, place);
        }
        graph->stamp.origin = user;
        wide = wide ? wide : graph->poison;
        *table_slot(&rebatch->widened, key, sizeof key) = wide;
    }
    return wide == graph->poison ? NULL : wide;
}

static bool comes_from(const Node *node, const char *const *ops) {
    return node->origin && name_index(node->origin->op, ops) >= 0;
}

/* The factor that the batch is in all operands that have one, as a place among the factors. */
static Place batch_factor(const Rebatch *rebatch, const Node *node) {
    Place found = {0};
    for (int index = 0; index < node->rule->operand_count; index++) {
        Place place = rebatch->places[node->operands[index]->id];
        Place here = {node->rule->operands[index].factors[place.axis], place.outer};
        if (place.outer && found.outer && (here.axis != found.axis || here.outer != found.outer)) {
            return (Place){NO_FACTOR, 1};
        }
        found = place.outer ? here : found;
    }
    return found;
}

/* Returns what is wrong with the node, or NULL. */
static const char *grow_node(Rebatch *rebatch, const Node *node, Place factor, Value **results) {
    Graph *graph = rebatch->rewrite->target;
    bool is_norm = factor.axis != NO_FACTOR && comes_from(node, NAMES("BatchNormalization"));
    bool is_mean = comes_from(node, NAMES("ReduceMean"));
    bool may_reduce =
        is_norm || is_mean || comes_from(node, NAMES("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"));
    Value *operands[MAX_OPERANDS];
    if (!is_norm && !is_plain(node->rule, (int)factor.axis)) {
        return "mixes the samples, or picks among them";
    }
    if (!widen_operands(rebatch, node, factor, 0, operands)) {
        return "uses a tensor that has a part of its own for each sample";
    }
    Value *const *fresh = apply_grown(rebatch, node, (int)factor.axis, operands);
    for (int index = 0; index < node->rule->result_count; index++) {
        int axis = mapping_axis(&node->rule->results[index], (int)factor.axis);
        results[index] = fresh[index];
        if (axis >= 0) {
            rebatch->places[node->results[index]->id] = (Place){axis, factor.outer};
        } else if (!may_reduce || rebatch->has_gradients) {
            return "reduces over the samples";
        } else if (is_mean) {
            results[index] =
                build_scale(graph, fresh[index], (double)rebatch->baked / (double)rebatch->batch);
        }
    }
    return NULL;
}

static const char *grow_reshape(Rebatch *rebatch, const Node *node, Value *x, Value **results) {
    const Value *old = node->results[0];
    Place place = reshaped_place(rebatch, &node->operands[0]->shape, rebatch->places[node->operands[0]->id],
                                 &old->shape);
    if (!place.outer) {
        return "spreads the samples over several axes, or none";
    }
    rebatch->places[old->id] = place;
    results[0] = regroup(rebatch->rewrite->target, node, x, grown(rebatch, old->shape, place));
    return NULL;
}

static bool replace(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                    void *context) {
    Rebatch *rebatch = context;
    rebatch->rewrite = rewrite;
    const Value *first = node->results[0];
    if (first->variable && first->variable->batched && first->shape.dims[0] == rebatch->baked) {
        Place place = {.axis = 0, .outer = 1};
        rebatch->places[first->id] = place;
        results[0] = build_variable(rewrite->target, first->variable, first->dtype,
                                    grown(rebatch, first->shape, place));
        return true;
    }
    bool random = node->op == &op_random;
    for (int index = 0; index < node->rule->operand_count; index++) {
        random |= rebatch->random[node->operands[index]->id];
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        rebatch->random[node->results[index]->id] = random;
    }
    Place factor = batch_factor(rebatch, node);
    if (!factor.outer) {
        return false;
    }
    const char *fault = node->rule->reshapes ? grow_reshape(rebatch, node, operands[0], results)
                                             : grow_node(rebatch, node, factor, results);
    if (fault) {
        graph_refuse(rewrite->target, "node '%s' %s", node->origin ? node->origin->name : first->name, fault);
    }
    return !fault;
}

Graph *graph_rebatch(Graph *graph, int64_t baked, int64_t batch) {
    Rebatch rebatch = {.baked = baked,
                       .batch = batch,
                       .places = ARENA_ARRAY(graph->arena, Place, graph->values.count),
                       .random = ARENA_ARRAY(graph->arena, bool, graph->values.count),
                       .widened = {.arena = graph->arena}};
    for (int id = 0; id < graph->nodes.count; id++) {
        rebatch.has_gradients |= graph->nodes.items[id]->leader != NULL;
    }
    Graph *target = graph_rewrite(graph, replace, &rebatch).target;
    for (int index = 0; index < graph->outputs.count; index++) {
        const Output *output = &graph->outputs.items[index];
        if (!rebatch.places[output->value->id].outer && output->value->shape.dims[0] == baked && baked > 1) {
            graph_refuse(target, "the output '%s' has as many rows, whatever the inputs are", output->name);
        }
    }
    return target;
}
