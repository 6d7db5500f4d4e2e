/* Fourier transforms, as products with a table of waves, and their windows. A signal's last axis has its real
 * part, and perhaps its imaginary part. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

#include <math.h>

typedef struct {
    int axis;
    int64_t length;
    bool inverse;
    bool onesided; /* The spectrum has only its first half, and the signal is real. */
} Transform;

/* [terms, their parts, results, their parts]. A part that is imaginary is a quarter of a turn ahead. */
static Value *waves(Lowering *node, const Transform *transform, Shape shape, DType dtype) {
    Graph *graph = node->graph;
    double length = (double)transform->length;
    Value *axes[4];
    for (int axis = 0; axis < COUNT_OF(axes); axis++) {
        axes[axis] = build_iota(graph, DTYPE_F64, shape.dims[axis], axis, COUNT_OF(axes));
    }
    Value *turns =
        build_scale(graph, build_multiply(graph, axes[0], axes[2]), (transform->inverse ? 1 : -1) / length);
    turns = build_add(graph, turns, build_scale(graph, build_subtract(graph, axes[1], axes[3]), 0.25));
    turns = build_subtract(graph, turns, build_unary(graph, MAP_ROUND, turns));
    Value *table = build_unary(graph, MAP_COS, build_cast(graph, build_scale(graph, turns, 2 * M_PI), dtype));
    if (transform->inverse && transform->onesided) { /* Most terms also stand for their mirror images. */
        Value *alone =
            build_with_scalar(graph, MAP_EQUAL, build_with_scalar(graph, MAP_MODULO, axes[0], length / 2), 0);
        table = build_where(graph, alone, table, build_scale(graph, table, 2));
    }
    return transform->inverse ? build_scale(graph, table, 1 / length) : table;
}

static Value *transformed(Lowering *node, Value *x, const Transform *transform) {
    int last = x->shape.rank - 1;
    int64_t parts = x->shape.dims[last];
    if (parts < 1 || parts > 2 || transform->axis == last || !dtype_is_float(x->dtype)) {
        return refuse(node,
                      "it takes a floating tensor, whose last axis has 1 or 2 parts and is not transformed");
    }
    if (transform->length < 1 || transform->length > MAX_TABLE_LENGTH) {
        return refuse(node, "its length must be from 1 to %d", MAX_TABLE_LENGTH);
    }
    int64_t spectrum = transform->onesided ? transform->length / 2 + 1 : transform->length;
    int64_t terms =
        smaller(x->shape.dims[transform->axis], transform->inverse ? spectrum : transform->length);
    Shape shape = SHAPE(terms, parts, transform->inverse ? transform->length : spectrum,
                        transform->inverse && transform->onesided ? 1 : 2);
    char given[MAX_RANK + 1] = "abcdefgh";
    char made[MAX_RANK + 1] = "abcdefgh";
    given[transform->axis] = 't';
    given[last] = 'p';
    made[transform->axis] = 'r';
    made[last] = 'q';
    return build_contract(node->graph, build_slice(node->graph, x, transform->axis, 0, terms, 1),
                          waves(node, transform, shape, x->dtype),
                          arena_format(node->scratch, "%.*s,tprq->%.*s", last + 1, given, last + 1, made));
}

static Value *lower_discrete(Lowering *node) {
    enum { AXIS_BECAME_AN_INPUT = 20 };
    Value *x = node->inputs[0];
    if (!expect_rank(node, x, "input", 2, MAX_RANK)) {
        return NULL;
    }
    int64_t axis = input_integer(node, 2, node->scope->opset < AXIS_BECAME_AN_INPUT ? 1 : -2);
    Transform transform = {.axis = checked_axis(node, axis, x->shape.rank),
                           .inverse = attribute_integer(node, "inverse", 0),
                           .onesided = attribute_integer(node, "onesided", 0)};
    /* PyTorch gives an inverse a length only for irfft, and fails to mark that as one-sided. */
    transform.onesided |= transform.inverse && node->inputs[1] && pytorch_exported(node->importer->model);
    int64_t extent = x->shape.dims[transform.axis];
    transform.length =
        input_integer(node, 1, transform.inverse && transform.onesided ? 2 * (extent - 1) : extent);
    return transformed(node, x, &transform);
}

static Value *lower_short_time(Lowering *node) {
    Graph *graph = node->graph;
    Value *signal = node->inputs[0];
    Value *window = node->inputs[2];
    signal = signal->shape.rank == 2 ? unsqueeze(node, signal, axis_bit(2)) : signal; /* As PyTorch has it. */
    int64_t step = input_integer(node, 1, 1);
    int64_t length = input_integer(node, 3, window ? shape_count(&window->shape) : 0);
    if (!expect_rank(node, signal, "signal", 3, 3) || step < 1 || length < 1 ||
        length > signal->shape.dims[1]) {
        return refuse(
            node, "it needs a positive 'frame_step', and a 'window' or 'frame_length' that fits the signal");
    }
    Value *starts = build_iota(graph, DTYPE_I64, (signal->shape.dims[1] - length) / step + 1, 0, 2);
    Value *places = build_add(graph, build_scale(graph, starts, (double)step),
                              build_iota(graph, DTYPE_I64, length, 1, 2));
    Value *frames = build_take(graph, signal, places, 1);
    if (window && expect_shape(node, window, "window", SHAPE(length))) {
        frames = build_multiply(graph, frames, along_axis(node, window, 2, 4));
    }
    return failed(node) ? NULL
                        : transformed(node, frames,
                                      &(Transform){.axis = 2,
                                                   .length = length,
                                                   .onesided = attribute_integer(node, "onesided", 1)});
}

/* level - first * cos(angle) + second * cos(2 * angle), over one turn. */
static Value *cosine_window(Lowering *node, double level, double first, double second) {
    Graph *graph = node->graph;
    int64_t size = input_integer(node, 0, 1);
    double period = (double)size - !attribute_integer(node, "periodic", 1);
    Value *angles = build_scale(graph, build_iota(graph, DTYPE_F64, size, 0, 1), 2 * M_PI / period);
    Value *slow = build_scale(graph, build_unary(graph, MAP_COS, angles), first);
    Value *fast = build_scale(graph, build_unary(graph, MAP_COS, build_scale(graph, angles, 2)), second);
    return build_cast(graph, build_with_scalar(graph, MAP_ADD, build_subtract(graph, fast, slow), level),
                      attribute_dtype(node, "output_datatype", DTYPE_F32));
}

static Value *lower_blackman(Lowering *node) {
    return cosine_window(node, 0.42, 0.5, 0.08);
}

static Value *lower_hamming(Lowering *node) {
    double level = pytorch_exported(node->importer->model) ? 0.54 : 25.0 / 46;
    return cosine_window(node, level, 1 - level, 0);
}

static Value *lower_hann(Lowering *node) {
    return cosine_window(node, 0.5, 0.5, 0);
}

const Operator FOURIER_OPERATORS[] = {
    {"BlackmanWindow", lower_blackman, 1, "size!", "output_datatype periodic"},
    {"DFT", lower_discrete, 1, "input dft_length!? axis!?", "inverse onesided",
     "A matrix product, so its cost grows with the square of the length."},
    {"HammingWindow", lower_hamming, 1, "size!", "output_datatype periodic"},
    {"HannWindow", lower_hann, 1, "size!", "output_datatype periodic"},
    {"STFT", lower_short_time, 1, "signal frame_step! window? frame_length!?", "onesided",
     "A matrix product, as DFT is."},
    {0},
};
