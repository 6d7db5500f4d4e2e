#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

bool shape_is_valid(const Shape *shape) {
    if (shape->rank < 0 || shape->rank > MAX_RANK) {
        return false;
    }
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->dims[axis];
        if (extent < 0 || extent > MAX_ELEMENTS / count) {
            return false;
        }
        count *= extent ? extent : 1;
    }
    return true;
}

int64_t shape_count(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= shape->dims[axis];
    }
    return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++) {
        equal = a->dims[axis] == b->dims[axis];
    }
    return equal;
}

Shape shape_without(const Shape *shape, int dropped) {
    Shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis != dropped) {
            rest.dims[rest.rank++] = shape->dims[axis];
        }
    }
    return rest;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *both) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape result = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *extent = &result.dims[result.rank - shorter->rank + axis];
        if (*extent == 1) {
            *extent = shorter->dims[axis];
        } else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *extent) {
            return false;
        }
    }
    *both = result;
    return true;
}

bool shape_next(const Shape *shape, int64_t *position) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++position[axis] < shape->dims[axis]) {
            return true;
        }
        position[axis] = 0;
    }
    return false;
}

ShapeText shape_text(const Shape *shape) {
    ShapeText out = {"["};
    int used = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, axis ? ", " : "",
                         shape->dims[axis]);
    }
    out.text[used] = ']';
    return out;
}

Shape shape_keep(const Shape *shape, Axes axes) {
    Shape kept = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        kept.dims[axis] = axes & axis_bit(axis) ? shape->dims[axis] : 1;
    }
    return kept;
}
