/* Sampling at places that the model computes. A grid's last axis has their coordinates, from -1 to 1, with
 * the last spatial axis first. */
#include "formats/onnx/operators/lowering.h"

enum { FIRST_SPATIAL = 2, MOST_TAPS = 4 };

typedef enum { MODE_LINEAR, MODE_CUBIC, MODE_NEAREST, MODE_COUNT } Mode;
typedef enum { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION } Padding;

typedef struct {
    Mode mode;
    Padding padding;
    bool align_corners;
} Method;

/* What is read along one axis. Each value is [samples, 1, the grid's places...]. */
typedef struct {
    int count;
    Value *offsets[MOST_TAPS]; /* Within the flattened space. */
    Value *weights[MOST_TAPS];
} Taps;

static Value *line(Lowering *node, Value *x, double slope, double offset) {
    return build_with_scalar(node->graph, MAP_ADD, build_scale(node->graph, x, slope), offset);
}

/* The coefficients start with the highest power's. */
static Value *polynomial(Lowering *node, Value *x, const double *coefficients, int count) {
    Value *sum = scalar_like(node, x, coefficients[0]);
    for (int index = 1; index < count; index++) {
        sum =
            build_with_scalar(node->graph, MAP_ADD, build_multiply(node->graph, sum, x), coefficients[index]);
    }
    return sum;
}

static Value *padded_index(Lowering *node, const Method *method, Value *index, int64_t extent) {
    Graph *graph = node->graph;
    if (method->padding == PADDING_REFLECTION && extent > 1) {
        double period = (double)(2 * (extent - method->align_corners));
        Value *phase = build_with_scalar(graph, MAP_MODULO, index, period);
        return build_binary(graph, MAP_MINIMUM, phase,
                            line(node, phase, -1, period - !method->align_corners));
    }
    return build_with_scalar(graph, MAP_MINIMUM, build_with_scalar(graph, MAP_MAXIMUM, index, 0),
                             (double)extent - 1);
}

static Taps find_taps(Lowering *node, const Method *method, Value *coordinate, int axis) {
    static const struct {
        int count;
        double weights[MOST_TAPS]
                      [MOST_TAPS]; /* Polynomials in how far a place lies past the element before it. */
    } FILTERS[MODE_COUNT] = {
        [MODE_LINEAR] = {2, {{-1, 1}, {1, 0}}},
        [MODE_CUBIC] =
            {4, {{-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}}},
        [MODE_NEAREST] = {1, {{1}}},
    };
    Graph *graph = node->graph;
    const Shape *shape = &node->inputs[0]->shape;
    int64_t extent = shape->dims[axis];
    Value *place =
        line(node, coordinate, (double)(extent - method->align_corners) / 2, (double)(extent - 1) / 2);
    Value *whole = build_unary(graph, method->mode == MODE_NEAREST ? MAP_ROUND : MAP_FLOOR, place);
    Value *past = build_subtract(graph, place, whole);
    Value *base = build_cast(graph, whole, DTYPE_I64);
    Taps taps = {.count = FILTERS[method->mode].count};
    for (int tap = 0; tap < taps.count; tap++) {
        Value *index = build_with_scalar(graph, MAP_ADD, base, tap - (method->mode == MODE_CUBIC));
        Value *inside = padded_index(node, method, index, extent);
        Value *weight = polynomial(node, past, FILTERS[method->mode].weights[tap], taps.count);
        taps.offsets[tap] = build_scale(graph, inside, (double)shape_product(shape, axis + 1, shape->rank));
        taps.weights[tap] = method->padding == PADDING_ZEROS
                                ? keep_where(node, build_binary(graph, MAP_EQUAL, index, inside), weight, 0)
                                : weight;
    }
    return taps;
}

/* The weighted sum over the taps of `count` axes, counted from `start` in the flattened space. */
static Value *blend(Graph *graph, Value *flat, Value *start, const Taps *axes, int count) {
    if (count == 0) {
        return build_take_along(graph, flat, start, FIRST_SPATIAL);
    }
    Value *sum = NULL;
    for (int tap = 0; tap < axes->count; tap++) {
        Value *offset = start ? build_add(graph, start, axes->offsets[tap]) : axes->offsets[tap];
        Value *term =
            build_multiply(graph, blend(graph, flat, offset, axes + 1, count - 1), axes->weights[tap]);
        sum = sum ? build_add(graph, sum, term) : term;
    }
    return sum;
}

static Value *lower_grid_sample(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Value *grid = node->inputs[1];
    int rank = x->shape.rank;
    int count = rank - FIRST_SPATIAL;
    Method method = {
        .mode = attribute_choice(node, "mode", NAMES("linear", "cubic", "nearest", "bilinear", "bicubic")) %
                MODE_COUNT,
        .padding = attribute_choice(node, "padding_mode", NAMES("zeros", "border", "reflection")),
        .align_corners = attribute_integer(node, "align_corners", 0)};
    if (!expect_rank(node, x, "X", 3, FIRST_SPATIAL + MAX_SPATIAL) ||
        !expect_rank(node, grid, "grid", rank, rank)) {
        return NULL;
    }
    Shape wanted = grid->shape;
    wanted.dims[0] = x->shape.dims[0];
    wanted.dims[rank - 1] = count;
    int64_t space = shape_product(&x->shape, FIRST_SPATIAL, rank);
    if (!expect_shape(node, grid, "grid", wanted) || !dtype_is_float(x->dtype) || !space) {
        return refuse(node, "only floating tensors with elements can be sampled");
    }
    Taps axes[MAX_SPATIAL] = {0};
    for (int axis = 0; axis < count; axis++) {
        Value *coordinate = unsqueeze(node, pick(node, grid, rank - 1, count - 1 - axis), axis_bit(1));
        axes[axis] = find_taps(node, &method, build_cast(graph, coordinate, x->dtype), FIRST_SPATIAL + axis);
    }
    Value *flat = build_reshape(graph, x, SHAPE(x->shape.dims[0], x->shape.dims[1], space));
    return blend(graph, unsqueeze(node, flat, axes_between(FIRST_SPATIAL + 1, rank)), NULL, axes, count);
}

static Value *lower_affine_grid(Lowering *node) {
    Graph *graph = node->graph;
    Value *theta = node->inputs[0];
    Shape size = input_as_shape(node, 1);
    int count = size.rank - FIRST_SPATIAL;
    bool align_corners = attribute_integer(node, "align_corners", 0);
    if (count < 2 || count > MAX_SPATIAL || !dtype_is_float(theta->dtype)) {
        return refuse(node, "it takes a floating 'theta', and a 'size' of 4 or 5 numbers");
    }
    expect_shape(node, theta, "theta", SHAPE(size.dims[0], count, count + 1));
    Axes space = axes_between(1, 1 + count);
    Value *grid = unsqueeze(node, pick(node, theta, 2, count), space);
    for (int axis = 0; axis < count && !failed(node); axis++) {
        int64_t extent = size.dims[FIRST_SPATIAL + axis];
        double step = 2 / (double)larger(extent - align_corners, 1);
        Value *places = build_iota(graph, theta->dtype, extent, 1 + axis, size.rank);
        Value *column = unsqueeze(node, pick(node, theta, 2, count - 1 - axis), space);
        Value *coordinates = line(node, places, step, step * (double)(1 - extent) / 2);
        grid = build_add(graph, grid, build_multiply(graph, coordinates, column));
    }
    return grid;
}

const Operator GRID_OPERATORS[] = {
    {"AffineGrid", lower_affine_grid, 1, "theta size!", "align_corners"},
    {"GridSample", lower_grid_sample, 1, "X grid", "align_corners mode padding_mode", "1-D to 3-D."},
    {0},
};
