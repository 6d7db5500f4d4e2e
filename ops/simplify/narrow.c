/* Going backwards, each value collects the box of its elements that is read. A node then runs over only the
 * part of each free factor that its results' boxes have. */
#include "ops/simplify/narrow.h"

#include "ops/primitives/slice.h"
#include "ops/primitives/view.h"
#include "ops/simplify/match.h"

/* A part is worth the slices, and the zeros around their gradients, if it is at most this share. */
static const double LARGEST_SHARE = 0.5;

/* Zeros stand for a value that nothing reads. */
typedef struct {
    Interval axes[MAX_RANK];
} Box;

typedef struct {
    Interval factors[MAX_FACTORS];
} Space;

static int64_t length(Interval interval) {
    return interval.end - interval.start;
}

static bool may_narrow(const Node *node) {
    bool may = !node_is_annotated(node) && !node->op->positional && node->rule->operand_count > 0;
    for (int factor = 0; may && factor < node->rule->factor_count; factor++) {
        may = !node->rule->factors[factor].indexed || node->op == &op_slice;
    }
    return may;
}

/* The axis that is the whole factor, or -1. In a reshape, several axes may share one. */
static int own_axis(const Rule *rule, const Mapping *mapping, const Value *value, int factor) {
    const int axis = mapping_axis(mapping, factor);
    return axis >= 0 && value->shape.dims[axis] == rule->factors[factor].extent ? axis : -1;
}

static Interval needed_part(const Node *node, const Box *read, int factor) {
    const Rule *rule = node->rule;
    const Interval whole = {0, rule->factors[factor].extent};
    bool separable = rule->factors[factor].kind == FACTOR_FREE &&
                     (!rule->reshapes || own_axis(rule, &rule->operands[0], node->operands[0], factor) >= 0);
    Interval part = {0};
    for (int index = 0; separable && index < rule->result_count; index++) {
        const int axis = own_axis(rule, &rule->results[index], node->results[index], factor);
        separable = axis >= 0;
        part = interval_hull(part, separable ? read[node->results[index]->id].axes[axis] : whole);
    }
    return length(part) > 0 && (double)length(part) <= LARGEST_SHARE * (double)whole.end ? part : whole;
}

/* Returns whether any factor is narrowed. */
static bool needed_space(const Node *node, const Box *read, Space *space) {
    const bool may = may_narrow(node);
    bool narrowed = false;
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        const Interval whole = {0, node->rule->factors[factor].extent};
        space->factors[factor] = may ? needed_part(node, read, factor) : whole;
        narrowed |= length(space->factors[factor]) < whole.end;
    }
    return narrowed;
}

static Box whole_box(const Value *value) {
    Box box = {0};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        box.axes[axis].end = value->shape.dims[axis];
    }
    return box;
}

/* What a node that runs over this space has of one of its tensors. */
static Box box_in(const Rule *rule, const Space *space, const Mapping *mapping, const Value *value) {
    Box box = whole_box(value);
    for (int axis = 0; axis < mapping->rank; axis++) {
        const int factor = mapping->factors[axis];
        if (factor != NO_FACTOR && length(space->factors[factor]) < rule->factors[factor].extent) {
            box.axes[axis] = space->factors[factor];
        }
    }
    return box;
}

static Box operand_box(const Node *node, const Space *space, int index) {
    const Rule *rule = node->rule;
    const Value *operand = node->operands[index];
    Box box = box_in(rule, space, &rule->operands[index], operand);
    if (node->op == &op_slice && may_narrow(node)) {
        const int axis = slice_axis(node);
        box.axes[axis] =
            window_reach(rule_window(rule, 0, axis), space->factors[rule->operands[0].factors[axis]],
                         operand->shape.dims[axis]);
    }
    return box;
}

static void note_read(Box *read, const Value *value, Box box) {
    for (int axis = 0; axis < value->shape.rank; axis++) {
        read[value->id].axes[axis] = interval_hull(read[value->id].axes[axis], box.axes[axis]);
    }
}

static double flops_saved(const Rule *rule, const Space *space) {
    double whole = rule->flops;
    double part = rule->flops;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        whole *= (double)rule->factors[factor].extent;
        part *= (double)length(space->factors[factor]);
    }
    return whole - part;
}

/* Returns the arithmetic that is not needed. */
static double find_reads(const Graph *graph, Box *read, Arena *arena) {
    for (int index = 0; index < graph->outputs.count; index++) {
        note_read(read, graph->outputs.items[index].value, whole_box(graph->outputs.items[index].value));
    }
    for (int index = 0; index < graph->updates.count; index++) {
        note_read(read, graph->updates.items[index].value, whole_box(graph->updates.items[index].value));
    }
    const bool *live = graph_live_nodes(graph, arena);
    double saved = 0;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        Space space = {0};
        saved += needed_space(node, read, &space) ? flops_saved(node->rule, &space) : 0;
        for (int index = 0; live[id] && index < node->rule->operand_count; index++) {
            note_read(read, node->operands[index], operand_box(node, &space, index));
        }
    }
    return saved;
}

typedef struct {
    const Box *read; /* This and the next are by the source's value id. */
    Box *made;       /* What the value's stand-in has of it. */
} Narrowing;

static Value *build_cropped(Graph *graph, Value *x, const Box *has, const Box *wanted) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const Interval part = wanted->axes[axis];
        if (length(part) < length(has->axes[axis])) {
            x = build_slice(graph, x, axis, part.start - has->axes[axis].start, length(part), 1);
        }
    }
    return x;
}

/* The node again, on operands that are cropped to its space. `shape` is the first result's. */
static Value *const *build_in_space(Graph *graph, const Node *node, const Space *space, NodeSpec spec,
                                    Shape shape) {
    Rule rule = *node->rule;
    for (int factor = 0; factor < rule.factor_count; factor++) {
        rule.factors[factor].extent = length(space->factors[factor]);
    }
    if (node->op == &op_slice) {
        const int axis = slice_axis(node);
        const int64_t step = rule_window(&rule, 0, axis).step;
        const int64_t start = step > 0 ? 0 : spec.operands[0]->shape.dims[axis] - 1;
        Value *taken = build_slice(graph, spec.operands[0], axis, start, shape.dims[axis], step);
        return build_identity(graph, taken)->node->results;
    }
    if (rule.reshapes) {
        rule = reshape_rule(&spec.operands[0]->shape, &shape);
    }
    spec.rule = &rule;
    spec.shape = rule.result_count == 1 ? &shape : NULL;
    return op_apply(graph, &spec);
}

static bool narrow_node(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                        void *context) {
    Narrowing *narrowing = context;
    const Rule *rule = node->rule;
    Space space = {0};
    bool changed = needed_space(node, narrowing->read, &space);
    NodeSpec spec = {
        .op = node->op, .attributes = node->attributes, .attributes_size = node->attributes_size};
    for (int index = 0; index < rule->result_count; index++) {
        const Value *result = node->results[index];
        narrowing->made[result->id] = box_in(rule, &space, &rule->results[index], result);
        spec.dtypes[index] = result->dtype;
    }
    for (int index = 0; index < rule->operand_count; index++) {
        changed |= !shape_equal(&operands[index]->shape, &node->operands[index]->shape);
    }
    if (!changed) {
        return false;
    }
    for (int index = 0; index < rule->operand_count; index++) {
        const Box wanted = operand_box(node, &space, index);
        spec.operands[index] = build_cropped(rewrite->target, operands[index],
                                             &narrowing->made[node->operands[index]->id], &wanted);
    }
    Shape shape = node->results[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = length(narrowing->made[node->results[0]->id].axes[axis]);
    }
    Value *const *built = build_in_space(rewrite->target, node, &space, spec, shape);
    for (int index = 0; index < rule->result_count; index++) {
        results[index] = built[index];
    }
    return true;
}

Graph *graph_narrow(Graph *graph, double least_flops) {
    Arena scratch = {0};
    Box *read = ARENA_ARRAY(&scratch, Box, graph->values.count);
    if (!graph_failed(graph) && find_reads(graph, read, &scratch) >= least_flops) {
        Narrowing narrowing = {read, ARENA_ARRAY(&scratch, Box, graph->values.count)};
        graph = graph_rewrite(graph, narrow_node, &narrowing).target;
    }
    arena_release(&scratch);
    return graph;
}
