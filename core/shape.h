/* Shapes, sets of axes, and counting through a shape. */
#ifndef WEFT_CORE_SHAPE_H
#define WEFT_CORE_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 8 };

/* Small enough that a size in bytes, times a rank count, fits 64 bits with room to spare. */
#define MAX_ELEMENTS (INT64_C(1) << 44)

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

#define SHAPE(...) \
    ((Shape){.rank = (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), .dims = {__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0})

/* Bit i stands for axis i. */
typedef unsigned Axes;

static inline Axes axis_bit(int axis) {
    return 1U << axis;
}

/* The axes from `first` up to, and without, `end`. */
static inline Axes axes_between(int first, int end) {
    return first < end ? axis_bit(end) - axis_bit(first) : 0;
}

/* No negative dimension, and at most MAX_ELEMENTS with each 0 counted as 1. Check every shape from outside.
 */
bool shape_is_valid(const Shape *shape);

int64_t shape_count(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);

/* The other dimensions, in their order. */
Shape shape_without(const Shape *shape, int dropped);
/* With every other axis as 1. */
Shape shape_keep(const Shape *shape, Axes axes);

/* NumPy's broadcasting. False if the shapes do not fit. */
bool shape_broadcast(const Shape *a, const Shape *b, Shape *both);

/* Steps a row-major counter, which starts at zeros. False after the last position. */
bool shape_next(const Shape *shape, int64_t *position);

typedef struct {
    char text[MAX_RANK * 22 + 3];
} ShapeText;

/* "[2, 3]". Use it as shape_text(&shape).text within one expression. */
ShapeText shape_text(const Shape *shape);

typedef struct {
    int64_t start;
    int64_t end;
} Interval;

/* The shortest interval that has both. An empty one adds nothing. */
static inline Interval interval_hull(Interval a, Interval b) {
    if (a.start >= a.end || b.start >= b.end) {
        return a.start >= a.end ? b : a;
    }
    return (Interval){a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
}

#endif
