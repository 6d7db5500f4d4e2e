#include "ops/primitives/windows/convolution.h"

#include "ops/kernels/convolution/fast.h"
#include "ops/vmap.h"

#include <inttypes.h>

typedef struct {
    int64_t wanted; /* A ConvolutionPart. */
    int64_t groups;
    int64_t filters;  /* Of one group. */
    int64_t channels; /* Likewise. */
    int64_t grouped;  /* Whether the tensors have an axis for the groups. */
    Geometry geometry;
} Form;

static const Op OPS[PART_COUNT];

static void append_factor(Mapping *mapping, int factor) {
    if (factor != NO_FACTOR) {
        mapping->factors[mapping->rank++] = (int8_t)factor;
    }
}

static void map_parts(const Form *form, int64_t samples, Rule *rule, Mapping *parts) {
    int sample = rule_add_factor(rule, samples, FACTOR_FREE);
    int group = form->grouped ? rule_add_factor(rule, form->groups, FACTOR_FREE) : NO_FACTOR;
    int filter = rule_add_factor(rule, form->filters, FACTOR_FREE);
    int channel = rule_add_factor(rule, form->channels, FACTOR_FREE);
    const int leading[PART_COUNT][SPACE_AXIS] = {
        {sample, group, channel}, {group, filter, channel}, {sample, group, filter}};
    for (int part = 0; part < PART_COUNT; part++) {
        for (int axis = 0; axis < SPACE_AXIS; axis++) {
            append_factor(&parts[part], leading[part][axis]);
        }
    }
    Mapping space = {0};
    geometry_add_factors(&form->geometry, form->wanted == PART_INPUT ? SIDE_INPUT : SIDE_OUTPUT, rule,
                         &space);
    for (int axis = 0; axis < space.rank; axis++) {
        int64_t taps = form->geometry.slides[MAX_SPATIAL - space.rank + axis].taps;
        append_factor(&parts[PART_INPUT], space.factors[axis]);
        append_factor(&parts[PART_OUTPUT], space.factors[axis]);
        append_factor(&parts[PART_WEIGHTS], rule_add_factor(rule, taps, FACTOR_WHOLE));
    }
}

/* Windows are only ever on an operand, so no two blocks of a result overlap. */
static Value *apply(Graph *graph, Form form, ConvolutionPart wanted, Value *const *parts) {
    form.wanted = wanted;
    Rule rule = {.operand_count = 2, .result_count = 1, .reduction = REDUCE_SUM, .linear = 3, .flops = 2};
    NodeSpec spec = {.op = &OPS[wanted], .rule = &rule, .attributes = &form, .attributes_size = sizeof form};
    Mapping mappings[PART_COUNT] = {0};
    map_parts(&form, parts[wanted == PART_INPUT ? PART_OUTPUT : PART_INPUT]->shape.dims[0], &rule, mappings);
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        if (part != wanted) {
            rule.operands[operand_of(part, wanted)] = mappings[part];
            spec.operands[operand_of(part, wanted)] = parts[part];
            spec.dtypes[0] = parts[part]->dtype;
        }
    }
    rule.results[0] = mappings[wanted];
    if (wanted == PART_INPUT) {
        geometry_add_windows(&form.geometry, SIDE_OUTPUT, &rule, operand_of(PART_OUTPUT, wanted));
        for (int axis = 0; axis < MAX_SPATIAL; axis++) {
            rule.flops /= (float)form.geometry.slides[axis].stride; /* Only so many taps meet an output. */
        }
    } else {
        geometry_add_windows(&form.geometry, SIDE_INPUT, &rule, operand_of(PART_INPUT, wanted));
    }
    return op_apply(graph, &spec)[0];
}

static void gradient(Graph *graph, Pullback *pullback) {
    const Form *form = pullback->node->attributes;
    ConvolutionPart wanted = (ConvolutionPart)form->wanted;
    Value *parts[PART_COUNT];
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        parts[part] =
            part == wanted ? pullback->cotangents[0] : pullback->node->operands[operand_of(part, wanted)];
    }
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        if (part != wanted && pullback->wanted[operand_of(part, wanted)]) {
            pullback->gradients[operand_of(part, wanted)] = apply(graph, *form, part, parts);
        }
    }
}

/* The batch joins the factor that the shared operand lacks, or the groups if both operands have it. */
static void batch(Graph *graph, Batching *batching) {
    const Rule *rule = batching->node->rule;
    Form form = *(const Form *)batching->node->attributes;
    const ConvolutionPart wanted = (ConvolutionPart)form.wanted;
    const int grouped = (int)form.grouped;
    const int axes[PART_COUNT + 1][PART_COUNT] = {[PART_INPUT] = {-1, grouped, 1 + grouped},
                                                  [PART_WEIGHTS] = {0, -1, 0},
                                                  [PART_OUTPUT] = {1 + grouped, 1 + grouped, -1},
                                                  [PART_COUNT] = {1, 0, 1}};
    int shared = PART_COUNT;
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        shared = part != wanted && !batching->batched[operand_of(part, wanted)] ? (int)part : shared;
    }
    const bool adds_axis = shared == PART_COUNT && !grouped;
    Value *parts[PART_COUNT] = {0};
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        Value *x = part == wanted ? NULL : batching->operands[operand_of(part, wanted)];
        parts[part] = !x || (int)part == shared ? x
                      : adds_axis               ? build_moved_axis(graph, x, 0, axes[shared][part])
                                                : build_folded_batch(graph, x, axes[shared][part]);
    }

    form.filters = rule->factors[1 + grouped].extent;
    form.channels = rule->factors[2 + grouped].extent;
    form.groups = grouped ? rule->factors[1].extent : 1;
    form.grouped |= adds_axis;
    form.filters *= shared == PART_INPUT ? batching->size : 1;
    form.channels *= shared == PART_OUTPUT ? batching->size : 1;
    form.groups *= shared == PART_COUNT ? batching->size : 1;
    batching->results[0] =
        build_unfolded_batch(graph, apply(graph, form, wanted, parts), axes[shared][wanted], batching->size,
                             batching->node->results[0]->shape);
}

Convolution convolution_of_call(const Call *call) {
    const Form *form = call->node->attributes;
    Convolution problem = {.wanted = (ConvolutionPart)form->wanted};
    Placed blocks[PART_COUNT];
    for (ConvolutionPart part = 0; part < PART_COUNT; part++) {
        int operand = operand_of(part, problem.wanted);
        blocks[part] = part == problem.wanted
                           ? (Placed){&call->results[0], call->result_starts[0]}
                           : (Placed){&call->operands[operand], call->operand_starts[operand]};
        Tensor wide = geometry_widen(&form->geometry, blocks[part].tensor);
        problem.parts[part] =
            form->grouped ? wide
                          : with_unit_axis(&wide, part == PART_WEIGHTS ? WEIGHT_GROUP_AXIS : GROUP_AXIS);
    }
    problem.geometry = geometry_of_blocks(&form->geometry, blocks[PART_INPUT], blocks[PART_OUTPUT]);
    return problem;
}

/* For each pass, the two parts that it multiplies, and their axes along which it sums besides space. */
static const struct {
    ConvolutionPart parts[2];
    int axes[2];
} PRODUCTS[PART_COUNT] = {
    [PART_INPUT] = {{PART_WEIGHTS, PART_OUTPUT}, {FILTER_AXIS, CHANNEL_AXIS}},
    [PART_WEIGHTS] = {{PART_INPUT, PART_OUTPUT}, {SAMPLE_AXIS, SAMPLE_AXIS}},
    [PART_OUTPUT] = {{PART_INPUT, PART_WEIGHTS}, {CHANNEL_AXIS, WEIGHT_CHANNEL_AXIS}},
};

typedef struct {
    int64_t of[PART_COUNT][MAX_RANK];
} Positions;

/* Completes the positions from the wanted part's and from `other`, which is a tap or, for the weights, an
 * output. False if they do not meet. */
static bool locate(const Convolution *problem, const int64_t *other, Positions *at) {
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &problem->geometry.slides[axis];
        int64_t *input = &at->of[PART_INPUT][SPACE_AXIS + axis];
        int64_t *tap = &at->of[PART_WEIGHTS][SPACE_AXIS + axis];
        int64_t *output = &at->of[PART_OUTPUT][SPACE_AXIS + axis];
        *(problem->wanted == PART_WEIGHTS ? output : tap) = other[axis];
        if (problem->wanted == PART_INPUT) {
            *output = slide_output(slide, *input, *tap);
        } else {
            *input = slide_input(slide, *output, *tap);
        }
        if (*output < 0 || !slide_has_input(slide, *input)) {
            return false;
        }
    }
    return true;
}

static double dot(const Convolution *problem, const Positions *at) {
    const ConvolutionPart *parts = PRODUCTS[problem->wanted].parts;
    const int *axes = PRODUCTS[problem->wanted].axes;
    const Tensor *left = &problem->parts[parts[0]];
    const Tensor *right = &problem->parts[parts[1]];
    const char *x = tensor_at(left, at->of[parts[0]]);
    const char *y = tensor_at(right, at->of[parts[1]]);
    int size = dtype_size(left->dtype);
    double sum = 0;
    for (int64_t index = 0; index < left->shape.dims[axes[0]]; index++) {
        sum += element_real(x + index * left->strides[axes[0]] * size, left->dtype) *
               element_real(y + index * right->strides[axes[1]] * size, left->dtype);
    }
    return sum;
}

static double wanted_element(const Convolution *problem, const int64_t *position) {
    ConvolutionPart wanted = problem->wanted;
    int64_t sample = wanted == PART_WEIGHTS ? 0 : position[SAMPLE_AXIS];
    int64_t group = position[wanted == PART_WEIGHTS ? WEIGHT_GROUP_AXIS : GROUP_AXIS];
    int64_t filter = wanted == PART_INPUT ? 0 : position[wanted == PART_WEIGHTS ? FILTER_AXIS : CHANNEL_AXIS];
    int64_t channel = wanted == PART_OUTPUT ? 0 : position[CHANNEL_AXIS];
    Positions at = {{{sample, group, channel}, {group, filter, channel}, {sample, group, filter}}};
    for (int axis = SPACE_AXIS; axis < SPACE_AXIS + MAX_SPATIAL; axis++) {
        at.of[wanted][axis] = position[axis];
    }
    Shape others =
        wanted == PART_WEIGHTS ? geometry_outputs(&problem->geometry) : geometry_taps(&problem->geometry);
    int64_t other[MAX_RANK] = {0};
    double sum = 0;
    for (bool more = shape_count(&others) > 0; more; more = shape_next(&others, other)) {
        sum += locate(problem, other, &at) ? dot(problem, &at) : 0;
    }
    return sum;
}

static void reference(const Call *call) {
    Convolution problem = convolution_of_call(call);
    const Tensor *result = &problem.parts[problem.wanted];
    int64_t position[MAX_RANK] = {0};
    for (bool more = shape_count(&result->shape) > 0; more; more = shape_next(&result->shape, position)) {
        element_set_real(tensor_at(result, position), result->dtype, wanted_element(&problem, position));
    }
}

static const Op OPS[PART_COUNT] = {
    [PART_INPUT] = {.name = "transposed_convolution",
                    .gradient = gradient,
                    .batch = batch,
                    .reference = reference,
                    .fast = &fast_convolution},
    [PART_WEIGHTS] = {.name = "convolution_weights",
                      .gradient = gradient,
                      .batch = batch,
                      .reference = reference,
                      .fast = &fast_convolution},
    [PART_OUTPUT] = {.name = "convolution",
                     .gradient = gradient,
                     .batch = batch,
                     .reference = reference,
                     .fast = &fast_convolution},
};

/* Makes two axes, [groups, size], of one. */
static Value *split_groups(Graph *graph, Value *x, int axis, int64_t groups, int64_t size) {
    Shape shape = with_unit_axis(&(Tensor){.shape = x->shape}, axis).shape;
    shape.dims[axis] = groups;
    shape.dims[axis + 1] = size;
    return build_reshape(graph, x, shape);
}

static Value *merge_groups(Graph *graph, Value *x) {
    if (graph_failed(graph)) {
        return graph->poison;
    }
    Shape shape = tensor_select(&(Tensor){.shape = x->shape}, GROUP_AXIS, 0).shape;
    shape.dims[GROUP_AXIS] *= x->shape.dims[GROUP_AXIS];
    return build_reshape(graph, x, shape);
}

static bool check_operands(Graph *graph, const Value *x, const Value *weights, int64_t groups, Side side) {
    if (x->dtype != weights->dtype || !dtype_is_float(x->dtype)) {
        graph_refuse(graph,
                     "a convolution needs one floating type, but the input is %s and the weights are %s",
                     dtype_name(x->dtype), dtype_name(weights->dtype));
    } else if (weights->shape.rank != x->shape.rank || x->shape.rank < 3) {
        graph_refuse(graph, "a convolution's input %s and weights %s need one rank, of at least 3",
                     shape_text(&x->shape).text, shape_text(&weights->shape).text);
    } else if (groups < 1 || weights->shape.dims[0] % groups != 0 || x->shape.dims[1] % groups != 0) {
        graph_refuse(graph,
                     "%" PRId64 " groups do not divide the channels of the input %s and the weights %s",
                     groups, shape_text(&x->shape).text, shape_text(&weights->shape).text);
    } else if (x->shape.dims[1] / groups !=
               (side == SIDE_INPUT ? weights->shape.dims[1] : weights->shape.dims[0] / groups)) {
        graph_refuse(graph,
                     "the channels of the input %s do not match the weights %s in %" PRId64 " group(s)",
                     shape_text(&x->shape).text, shape_text(&weights->shape).text, groups);
    }
    return !graph_failed(graph);
}

static Value *convolve(Graph *graph, Value *x, Side side, Value *weights, int64_t groups,
                       const Sliding *sliding) {
    Form form = {.groups = groups, .grouped = groups > 1};
    if (!check_operands(graph, x, weights, groups, side) ||
        !geometry_make(graph, x, side, &weights->shape.dims[2], sliding, &form.geometry)) {
        return graph->poison;
    }
    form.filters = weights->shape.dims[0] / groups;
    form.channels = weights->shape.dims[1];
    if (form.grouped) {
        x = split_groups(graph, x, GROUP_AXIS, groups, x->shape.dims[1] / groups);
        weights = split_groups(graph, weights, WEIGHT_GROUP_AXIS, groups, form.filters);
    }
    Value *y = apply(graph, form, side == SIDE_INPUT ? PART_OUTPUT : PART_INPUT, (Value *[]){x, weights, x});
    return form.grouped ? merge_groups(graph, y) : y;
}

Value *build_convolution(Graph *graph, Value *x, Value *weights, int64_t groups, const Sliding *sliding) {
    return convolve(graph, x, SIDE_INPUT, weights, groups, sliding);
}

Value *build_transposed_convolution(Graph *graph, Value *x, Value *weights, int64_t groups,
                                    const Sliding *sliding) {
    return convolve(graph, x, SIDE_OUTPUT, weights, groups, sliding);
}
