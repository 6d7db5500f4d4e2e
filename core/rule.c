#include "core/rule.h"

#include "core/integer.h"

Window window_invert(Window window) {
    if (window.step < 0) {
        return (Window){.scale = -window.step, .step = -window.scale, .low = window.low, .high = window.high};
    }
    return (Window){.scale = window.step, .step = window.scale, .low = -window.high, .high = -window.low};
}

Interval window_reach(Window window, Interval block, int64_t extent) {
    if (block.start >= block.end) {
        return (Interval){0, 0};
    }
    int64_t first = window.step * block.start;
    int64_t last = window.step * (block.end - 1);
    int64_t start = clamp(ceil_divide(smaller(first, last) + window.low, window.scale), 0, extent);
    int64_t end = clamp(floor_divide(larger(first, last) + window.high, window.scale) + 1, start, extent);
    return (Interval){start, end};
}

int rule_add_factor(Rule *rule, int64_t extent, FactorKind kind) {
    rule->factors[rule->factor_count].extent = extent;
    rule->factors[rule->factor_count].kind = kind;
    return rule->factor_count++;
}

Mapping rule_add_factors(Rule *rule, const Shape *shape) {
    Mapping mapping = {.rank = (int8_t)shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        mapping.factors[axis] = (int8_t)rule_add_factor(rule, shape->dims[axis], FACTOR_FREE);
    }
    return mapping;
}

Mapping rule_broadcast_mapping(const Rule *rule, const Mapping *full, const Shape *shape) {
    Mapping mapping = {.rank = (int8_t)shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        int factor = full->factors[full->rank - shape->rank + axis];
        bool spans = factor != NO_FACTOR && rule->factors[factor].extent == shape->dims[axis];
        mapping.factors[axis] = (int8_t)(spans ? factor : NO_FACTOR);
    }
    return mapping;
}

void rule_add_window(Rule *rule, int operand, int axis, Window window) {
    Mapping *mapping = &rule->operands[operand];
    rule->windows[rule->window_count++] = window;
    mapping->windows[axis] = (int8_t)rule->window_count;
    rule->factors[mapping->factors[axis]].indexed = true;
}

Window rule_window(const Rule *rule, int operand, int axis) {
    int number = rule->operands[operand].windows[axis];
    return number ? rule->windows[number - 1] : (Window){0};
}

Shape rule_shape(const Rule *rule, const Mapping *mapping) {
    Shape shape = {.rank = mapping->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] =
            mapping->factors[axis] == NO_FACTOR ? 1 : rule->factors[mapping->factors[axis]].extent;
    }
    return shape;
}

int mapping_axis(const Mapping *mapping, int factor) {
    for (int axis = 0; axis < mapping->rank; axis++) {
        if (mapping->factors[axis] == factor) {
            return axis;
        }
    }
    return -1;
}
