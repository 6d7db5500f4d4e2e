#include "ops/composites/inner.h"

bool inner_rule(Graph *graph, Rule *rule, const Value *x, Axes axes, Mapping *statistic) {
    if (!dtype_is_float(x->dtype)) {
        graph_refuse(graph, "the input must be floating, not %s", dtype_name(x->dtype));
    }
    *statistic = rule->operands[0] = rule_add_factors(rule, &x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axes & axis_bit(axis)) {
            rule->factors[axis].kind = FACTOR_INNER;
            statistic->factors[axis] = NO_FACTOR;
        }
    }
    return op_check_axes(graph, x, axes);
}

Axes inner_axes(const Node *node) {
    const Mapping *mapping = &node->rule->operands[0];
    Axes axes = 0;
    for (int axis = 0; axis < mapping->rank; axis++) {
        int factor = mapping->factors[axis];
        axes |= factor != NO_FACTOR && node->rule->factors[factor].kind == FACTOR_INNER ? axis_bit(axis) : 0;
    }
    return axes;
}
