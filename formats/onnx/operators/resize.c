/* Resize, one axis at a time: a weighted sum of resamplings, each of which needs only a halo when it is cut.
 */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

#include <math.h>

typedef enum { MODE_NEAREST, MODE_LINEAR, MODE_CUBIC } Mode;
typedef enum { PREFER_FLOOR, PREFER_CEILING, ROUND_FLOOR, ROUND_CEILING } Rounding;
typedef enum { POLICY_STRETCH, POLICY_NOT_LARGER, POLICY_NOT_SMALLER } Policy;

typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP_AND_RESIZE,
    HALF_PIXEL_FOR_NEAREST,
} Transformation;

typedef struct {
    Mode mode;
    Rounding rounding;
    Transformation transformation;
    double cubic;
    bool antialias;
    bool exclude_outside;
    bool as_pytorch; /* Its arithmetic, where that differs from ONNX's. */
} Method;

typedef struct {
    int axis;
    int64_t from;
    int64_t to;
    double scale;
    double crop_start;
    double crop_end;
} Stretch;

/* Where an element of the result lies in the input. */
static double source_place(const Method *method, const Stretch *stretch, int64_t index) {
    double place = (double)index;
    double last = (double)stretch->from - 1;
    double length = (double)stretch->from * stretch->scale;
    double centred = (place + 0.5) / stretch->scale - 0.5;
    switch (method->transformation) {
    case HALF_PIXEL_SYMMETRIC:
        return (double)stretch->from / 2 * (1 - (double)stretch->to / length) + centred;
    case PYTORCH_HALF_PIXEL:
        return stretch->to > 1 || method->as_pytorch ? centred : 0;
    case ALIGN_CORNERS: /* PyTorch aligns those of the result, and ONNX those of the unrounded length. */
        return stretch->to > 1 ? place * last / ((method->as_pytorch ? (double)stretch->to : length) - 1) : 0;
    case ASYMMETRIC:
        return method->as_pytorch ? (float)place * (float)(1 / stretch->scale) : place / stretch->scale;
    case CROP_AND_RESIZE:
        place = stretch->to > 1 ? place / (double)(stretch->to - 1) : 0.5;
        return (stretch->crop_start + place * (stretch->crop_end - stretch->crop_start)) * last;
    case HALF_PIXEL_FOR_NEAREST:
        return centred + 0.5;
    default:
        return centred;
    }
}

static int64_t to_index(double place) {
    return (int64_t)fmin(fmax(place, (double)-MAX_ELEMENTS), (double)MAX_ELEMENTS);
}

static int64_t nearest_index(Rounding rounding, double place) {
    const double slack = 1e-9; /* A quotient that should be whole may have been rounded to either side. */
    double shifted = place + (rounding == PREFER_FLOOR ? -0.5 : rounding == PREFER_CEILING ? 0.5 : 0);
    bool down = rounding == PREFER_CEILING || rounding == ROUND_FLOOR;
    return to_index(down ? floor(shifted + slack) : ceil(shifted - slack));
}

static double filter_weight(const Method *method, double distance) {
    double a = method->cubic;
    if (method->mode == MODE_LINEAR) {
        return fmax(1 - distance, 0);
    }
    if (distance <= 1) {
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    }
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* The input index and weight of every tap, as [taps, result's extent]. */
typedef struct {
    int64_t count;
    int64_t *indices;
    double *weights;
} Taps;

static void fill_taps(const Method *method, const Stretch *stretch, int64_t index, const Taps *taps) {
    double place = source_place(method, stretch, index);
    double squeezed = method->antialias ? fmin(stretch->scale, 1) : 1;
    int64_t first = to_index(floor(place)) - taps->count / 2 + 1;
    double total = 0;
    for (int64_t tap = 0; tap < taps->count; tap++) {
        int64_t source = first + tap;
        int64_t inside = clamp(source, 0, stretch->from - 1);
        bool excluded = method->exclude_outside && source != inside;
        double weight = excluded ? 0 : filter_weight(method, fabs((double)source - place) * squeezed);
        taps->indices[tap * stretch->to + index] = inside;
        taps->weights[tap * stretch->to + index] = weight;
        total += weight;
    }
    for (int64_t tap = 0; tap < taps->count && total != 0; tap++) {
        taps->weights[tap * stretch->to + index] /= total;
    }
}

static Value *interpolate(Lowering *node, Value *x, const Method *method, const Stretch *stretch) {
    Graph *graph = node->graph;
    double reach = (method->mode == MODE_CUBIC ? 2 : 1) / (method->antialias ? fmin(stretch->scale, 1) : 1);
    Taps taps = {.count = 2 * to_index(ceil(reach))};
    taps.weights = table_allocate(node, extent_product(taps.count, stretch->to));
    taps.indices = table_allocate(node, extent_product(taps.count, stretch->to));
    if (!taps.weights || !taps.indices || !spend_nodes(node, taps.count)) {
        return x;
    }
    for (int64_t index = 0; index < stretch->to; index++) {
        fill_taps(method, stretch, index, &taps);
    }
    Value *sum = NULL;
    for (int64_t tap = 0; tap < taps.count; tap++) {
        Value *taken = build_resample(graph, x, stretch->axis, taps.indices + tap * stretch->to, stretch->to);
        Value *weights =
            table_along_axis(node, taps.weights + tap * stretch->to, stretch->to, stretch->axis, x);
        Value *term = build_multiply(graph, taken, weights);
        sum = sum ? build_add(graph, sum, term) : term;
    }
    return sum;
}

static Value *take_nearest(Lowering *node, Value *x, const Method *method, const Stretch *stretch) {
    int64_t *indices = table_allocate(node, stretch->to);
    for (int64_t index = 0; indices && index < stretch->to; index++) {
        int64_t nearest = nearest_index(method->rounding, source_place(method, stretch, index));
        indices[index] = clamp(nearest, 0, stretch->from - 1);
    }
    return indices ? build_resample(node->graph, x, stretch->axis, indices, stretch->to) : x;
}

static Value *extrapolate(Lowering *node, Value *x, const Method *method, const Stretch *stretch) {
    double *inside = table_allocate(node, stretch->to);
    for (int64_t index = 0; inside && index < stretch->to; index++) {
        double place = source_place(method, stretch, index);
        inside[index] = place >= 0 && place <= (double)stretch->from - 1;
    }
    Value *mask =
        build_cast(node->graph, table_along_axis(node, inside, stretch->to, stretch->axis, x), DTYPE_BOOL);
    return keep_where(node, mask, x, attribute_real(node, "extrapolation_value", 0));
}

static Value *stretch_axis(Lowering *node, Value *x, const Method *method, const Stretch *stretch) {
    if (stretch->from == stretch->to && stretch->scale == 1 && stretch->crop_start == 0 &&
        stretch->crop_end == 1) {
        return x;
    }
    if (!(stretch->scale > 0) || !stretch->from || stretch->to < 1 || stretch->to > MAX_TABLE_LENGTH) {
        return refuse(node, "cannot resize %" PRId64 " elements to %" PRId64, stretch->from, stretch->to);
    }
    x = method->mode == MODE_NEAREST ? take_nearest(node, x, method, stretch)
                                     : interpolate(node, x, method, stretch);
    return method->transformation == CROP_AND_RESIZE ? extrapolate(node, x, method, stretch) : x;
}

/* A constant input with `count` numbers, or NULL if it is absent or empty. */
static const Tensor *read_list(Lowering *node, int index, int count) {
    const Tensor *list = input_constant(node, index);
    int64_t length = list ? shape_count(&list->shape) : 0;
    if (length && length != count) {
        refuse(node, "'%s' must have %d numbers", operator_formal(node->op, index).name, count);
    }
    return length && length == count ? list : NULL;
}

static void keep_aspect_ratio(Lowering *node, Stretch *stretches, int count) {
    Policy policy =
        attribute_choice(node, "keep_aspect_ratio_policy", NAMES("stretch", "not_larger", "not_smaller"));
    double scale = stretches[0].scale;
    for (int index = 0; index < count; index++) {
        scale = (policy == POLICY_NOT_LARGER ? fmin : fmax)(scale, stretches[index].scale);
    }
    for (int index = 0; policy != POLICY_STRETCH && index < count; index++) {
        stretches[index].scale = scale;
        stretches[index].to = to_index(round(scale * (double)stretches[index].from));
    }
}

/* Scales are f32, and so is the product that runtimes round down. PyTorch has the double that the user wrote,
 * which is known again if it had few decimals. */
static void scale_stretch(const Method *method, float scale, Stretch *stretch) {
    const double decimals = 1e4;
    double written = round(scale * decimals) / decimals;
    bool is_written = method->as_pytorch && (float)written == scale;
    stretch->scale = is_written ? written : scale;
    stretch->to =
        to_index(floor(is_written ? (double)stretch->from * written : (float)stretch->from * scale));
}

static Value *resize(Lowering *node, const Method *method, int scales_input) {
    Value *x = node->inputs[0];
    Integers axes = attribute_integers(node, "axes");
    checked_axes(node, axes, x->shape.rank);
    int count = axes.count ? axes.count : x->shape.rank;
    const Tensor *crop = method->transformation == CROP_AND_RESIZE ? read_list(node, 1, 2 * count) : NULL;
    const Tensor *scales = read_list(node, scales_input, count);
    const Tensor *sizes = read_list(node, 3, count);
    if (failed(node) || !scales == !sizes) {
        return refuse(node, "it needs either 'scales' or 'sizes'");
    }
    Stretch stretches[MAX_RANK] = {0};
    for (int index = 0; index < count; index++) {
        Stretch *stretch = &stretches[index];
        stretch->axis = axes.count ? checked_axis(node, axes.items[index], x->shape.rank) : index;
        stretch->from = x->shape.dims[stretch->axis];
        stretch->crop_start = crop ? tensor_real(crop, index) : 0;
        stretch->crop_end = crop ? tensor_real(crop, count + index) : 1;
        if (sizes) {
            stretch->to = tensor_integer(sizes, index);
            stretch->scale = (double)stretch->to / (double)stretch->from;
        } else {
            scale_stretch(method, (float)tensor_real(scales, index), stretch);
        }
    }
    if (sizes) {
        keep_aspect_ratio(node, stretches, count);
    }
    if (method->mode != MODE_NEAREST && !dtype_is_float(x->dtype)) {
        return refuse(node, "only floating tensors can be interpolated");
    }
    for (int index = count - 1; index >= 0 && !failed(node); index--) {
        x = stretch_axis(node, x, method, &stretches[index]);
    }
    return x;
}

static Mode read_mode(Lowering *node) {
    return attribute_choice(node, "mode", NAMES("nearest", "linear", "cubic"));
}

static Value *lower_resize(Lowering *node) {
    Method method = {
        .mode = read_mode(node),
        .rounding = attribute_choice(node, "nearest_mode",
                                     NAMES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        .transformation = attribute_choice(node, "coordinate_transformation_mode",
                                           NAMES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                 "align_corners", "asymmetric", "tf_crop_and_resize",
                                                 "tf_half_pixel_for_nn")),
        .cubic = attribute_real(node, "cubic_coeff_a", -0.75),
        .antialias = attribute_integer(node, "antialias", 0),
        .exclude_outside = attribute_integer(node, "exclude_outside", 0),
        .as_pytorch = pytorch_exported(node->importer->model),
    };
    if (method.as_pytorch && method.antialias) { /* PyTorch has these, and its exporter does not say so. */
        method.exclude_outside = true;
        method.cubic = -0.5;
    }
    return resize(node, &method, 2);
}

static Value *lower_upsample(Lowering *node) {
    Method method = {.mode = read_mode(node), .rounding = ROUND_FLOOR, .transformation = ASYMMETRIC};
    return resize(node, &method, 1);
}

const Operator RESIZE_OPERATORS[] = {
    {"Resize", lower_resize, 11, "X roi!? scales!? sizes!?",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     "All modes, on any axes."},
    {"Upsample", lower_upsample, 7, "X scales!", "mode"},
    {0},
};
