#include "ops/primitives/windows/sliding.h"

#include <inttypes.h>

static const Slide UNIT_SLIDE = {.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};

int64_t slide_output(const Slide *slide, int64_t input, int64_t tap) {
    int64_t scaled = input - slide_input(slide, 0, tap);
    bool exists = scaled >= 0 && scaled % slide->stride == 0 && scaled / slide->stride < slide->outputs;
    return exists ? scaled / slide->stride : -1;
}

/* Those of `count` indices i for which first + i * step lies in [0, extent). */
static Interval steps_inside(int64_t first, int64_t step, int64_t count, int64_t extent) {
    int64_t start = first >= 0 ? 0 : smaller(ceil_divide(-first, step), count);
    if (first + (count - 1) * step < extent) {
        return (Interval){start, count};
    }
    return (Interval){start, clamp(ceil_divide(extent - first, step), start, count)};
}

Interval slide_outputs_inside(const Slide *slide, int64_t tap) {
    return steps_inside(slide_input(slide, 0, tap), slide->stride, slide->outputs, slide->inputs);
}

Interval slide_taps_inside(const Slide *slide, int64_t output) {
    return steps_inside(slide_input(slide, output, 0), slide->dilation, slide->taps, slide->inputs);
}

/* Within these bounds no index overflows. */
static bool check_slide(Graph *graph, const Slide *slide, int axis) {
    const struct {
        const char *name;
        int64_t value;
        int64_t low;
        int64_t high;
    } bounds[] = {
        {"the window's size", slide->taps, 1, MAX_ELEMENTS},
        {"the result's extent", smaller(slide->inputs, slide->outputs), 0, MAX_ELEMENTS},
        {"the result's extent", larger(slide->inputs, slide->outputs), 0, MAX_ELEMENTS},
        {"the stride", slide->stride, 1, MAX_ELEMENTS / clamp(slide->outputs, 1, MAX_ELEMENTS)},
        {"the dilation", slide->dilation, 1, MAX_ELEMENTS / clamp(slide->taps, 1, MAX_ELEMENTS)},
        {"the padding", slide->pad, -MAX_ELEMENTS, MAX_ELEMENTS},
    };
    for (int index = 0; index < COUNT_OF(bounds); index++) {
        if (bounds[index].value < bounds[index].low || bounds[index].value > bounds[index].high) {
            graph_refuse(graph, "on spatial axis %d, %s is %" PRId64 ", outside %" PRId64 " to %" PRId64,
                         axis, bounds[index].name, bounds[index].value, bounds[index].low,
                         bounds[index].high);
            return false;
        }
    }
    return true;
}

bool geometry_make(Graph *graph, const Value *x, Side side, const int64_t *taps, const Sliding *sliding,
                   Geometry *geometry) {
    int spatial = x->shape.rank - 2;
    if (spatial < 1 || spatial > MAX_SPATIAL) {
        graph_refuse(graph,
                     "windows slide over samples, channels and 1 to %d spatial axes, but the input is %s",
                     MAX_SPATIAL, shape_text(&x->shape).text);
    }
    *geometry = (Geometry){.spatial = spatial, .slides = {UNIT_SLIDE, UNIT_SLIDE, UNIT_SLIDE}};
    for (int axis = 0; axis < spatial && !graph_failed(graph); axis++) {
        int64_t own = x->shape.dims[2 + axis];
        Slide slide = {.inputs = side == SIDE_INPUT ? own : sliding->extents[axis],
                       .outputs = side == SIDE_INPUT ? sliding->extents[axis] : own,
                       .taps = taps[axis],
                       .stride = sliding->strides[axis],
                       .dilation = sliding->dilations[axis],
                       .pad = sliding->pads[axis]};
        if (check_slide(graph, &slide, axis)) {
            geometry->slides[MAX_SPATIAL - spatial + axis] = slide;
        }
    }
    return !graph_failed(graph);
}

void geometry_add_factors(const Geometry *geometry, Side side, Rule *rule, Mapping *mapping) {
    for (int64_t axis = MAX_SPATIAL - geometry->spatial; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &geometry->slides[axis];
        int factor = rule_add_factor(rule, side == SIDE_INPUT ? slide->inputs : slide->outputs, FACTOR_FREE);
        mapping->factors[mapping->rank++] = (int8_t)factor;
    }
}

void geometry_add_windows(const Geometry *geometry, Side side, Rule *rule, int operand) {
    for (int back = 1; back <= geometry->spatial; back++) {
        const Slide *slide = &geometry->slides[MAX_SPATIAL - back];
        Window window = {.scale = 1,
                         .step = slide->stride,
                         .low = -slide->pad,
                         .high = slide_input(slide, 0, slide->taps - 1)};
        rule_add_window(rule, operand, rule->operands[operand].rank - back,
                        side == SIDE_INPUT ? window : window_invert(window));
    }
}

Geometry geometry_of_blocks(const Geometry *whole, Placed input, Placed output) {
    Geometry local = *whole;
    for (int back = 1; back <= whole->spatial; back++) {
        Slide *slide = &local.slides[MAX_SPATIAL - back];
        int axis = input.tensor->shape.rank - back;
        slide->inputs = input.tensor->shape.dims[axis];
        slide->outputs = output.tensor->shape.dims[axis];
        slide->pad += input.starts[axis] - output.starts[axis] * slide->stride;
    }
    return local;
}

Tensor with_unit_axis(const Tensor *tensor, int axis) {
    Tensor view = *tensor;
    for (int later = view.shape.rank++; later > axis; later--) {
        view.shape.dims[later] = view.shape.dims[later - 1];
        view.strides[later] = view.strides[later - 1];
    }
    view.shape.dims[axis] = 1;
    view.strides[axis] = 0;
    return view;
}

Tensor with_axes_exchanged(const Tensor *tensor, int first, int second) {
    Tensor view = *tensor;
    view.shape.dims[first] = tensor->shape.dims[second];
    view.shape.dims[second] = tensor->shape.dims[first];
    view.strides[first] = tensor->strides[second];
    view.strides[second] = tensor->strides[first];
    return view;
}

Tensor geometry_widen(const Geometry *geometry, const Tensor *tensor) {
    Tensor view = *tensor;
    for (int64_t count = geometry->spatial; count < MAX_SPATIAL; count++) {
        view = with_unit_axis(&view, tensor->shape.rank - (int)geometry->spatial);
    }
    return view;
}

Shape geometry_taps(const Geometry *geometry) {
    const Slide *slides = geometry->slides;
    return SHAPE(slides[DEPTH].taps, slides[HEIGHT].taps, slides[WIDTH].taps);
}

Shape geometry_outputs(const Geometry *geometry) {
    const Slide *slides = geometry->slides;
    return SHAPE(slides[DEPTH].outputs, slides[HEIGHT].outputs, slides[WIDTH].outputs);
}
