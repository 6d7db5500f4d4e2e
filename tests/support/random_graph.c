#include "tests/support/random_graph.h"

#include "core/integer.h"
#include "ops/gradient.h"
#include "tests/support/programs.h"
#include "tests/support/test.h"

enum { MOST_ELEMENTS = 4000 };

typedef struct {
    Graph *graph;
    Dice *dice;
    DType dtype;
    LIST(Value *) made;
    LIST(Value *) inputs; /* Of the node being made. */
} Maker;

static int pick(const Maker *maker, int64_t count) {
    return (int)dice_between(maker->dice, 0, count - 1);
}

static int64_t random_extent(const Maker *maker) {
    static const int64_t EXTENTS[] = {1, 2, 3, 3, 5, 5, 7, 11, 13, 4, 6, 12};
    return EXTENTS[pick(maker, COUNT_OF(EXTENTS))];
}

static Value *take_input(Maker *maker, Value *value) {
    for (int index = 0; index < maker->inputs.count; index++) {
        value = maker->inputs.items[index] == value ? build_identity(maker->graph, value) : value;
    }
    LIST_PUSH(test_arena, &maker->inputs, value);
    return value;
}

static Value *new_variable(Maker *maker, Tensor elements, bool parameter) {
    const Stamp stamp = maker->graph->stamp;
    maker->graph->stamp = (Stamp){0};
    Value *value = parameter ? given_parameter(maker->graph, elements) : given_input(maker->graph, elements);
    maker->graph->stamp = stamp;
    return value;
}

/* An earlier value of this shape, which ties weights and makes branches, or else a new one. */
static Value *operand(Maker *maker, Shape shape) {
    for (int index = 0; index < maker->made.count; index++) {
        if (shape_equal(&maker->made.items[index]->shape, &shape) && dice_chance(maker->dice, 0.6)) {
            return take_input(maker, maker->made.items[index]);
        }
    }
    Value *value =
        new_variable(maker, random_tensor(maker->dice, maker->dtype, shape), dice_chance(maker->dice, 0.6));
    LIST_PUSH(test_arena, &maker->made, value);
    return take_input(maker, value);
}

static Value *indices(Maker *maker, Shape shape, int64_t below) {
    return take_input(maker, new_variable(maker, random_indices(maker->dice, shape, below), false));
}

static Axes some_axes(const Maker *maker, const Value *x) {
    return 1 + (Axes)pick(maker, axes_between(0, x->shape.rank));
}

static Value *make_elementwise(Maker *maker, Value *x) {
    static const Map MAPS[] = {MAP_ADD,  MAP_ADD,    MAP_SUBTRACT, MAP_MULTIPLY,
                               MAP_TANH, MAP_NEGATE, MAP_GELU_TANH};
    const Map map = MAPS[pick(maker, COUNT_OF(MAPS))];
    Shape other = shape_keep(&x->shape, dice_chance(maker->dice, 0.5) ? ~0U : some_axes(maker, x));
    other = other.dims[0] == 1 && dice_chance(maker->dice, 0.5) ? shape_without(&other, 0) : other;
    return build_binary(maker->graph, map, x, map_info(map)->operand_count == 2 ? operand(maker, other) : x);
}

static Value *make_dropout(Maker *maker, Value *x) {
    Value *draws = build_random(maker->graph, RANDOM_UNIFORM, x->shape, maker->graph->stamp.origin->name);
    return build_where(maker->graph, build_with_scalar(maker->graph, MAP_LESS, draws, 0.7), x,
                       build_scalar(maker->graph, x->dtype, 0));
}

static Value *make_product(Maker *maker, Value *x) {
    const int64_t depth = x->shape.dims[x->shape.rank - 1];
    Shape other = SHAPE(depth, random_extent(maker));
    if (x->shape.rank > 2 && dice_chance(maker->dice, 0.5)) {
        other = SHAPE(x->shape.dims[x->shape.rank - 3], depth, random_extent(maker));
    }
    return build_scale(maker->graph, build_matmul(maker->graph, x, operand(maker, other)), 1 / (double)depth);
}

static Value *make_reshape(Maker *maker, Value *x) {
    Shape shape = shape_keep(&(Shape){.rank = 1 + pick(maker, 4)}, 0);
    int64_t left = shape_count(&x->shape);
    for (int64_t prime = 2; left > 1; prime++) {
        for (; left % prime == 0; left /= prime) {
            shape.dims[pick(maker, shape.rank)] *= prime;
        }
    }
    return build_reshape(maker->graph, x, shape);
}

static Value *make_arrangement(Maker *maker, Value *x) {
    int sources[MAX_RANK];
    Shape shape = {.rank = x->shape.rank + (x->shape.rank < 4 && dice_chance(maker->dice, 0.3))};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int other = pick(maker, axis + 1);
        sources[axis] = other < axis ? sources[other] : 0;
        sources[other] = axis < x->shape.rank ? axis : -1;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = sources[axis] < 0 ? 3 : x->shape.dims[sources[axis]];
    }
    return build_arrange(maker->graph, x, shape, sources);
}

static Value *make_reduction(Maker *maker, Value *x) {
    const Axes axes = some_axes(maker, x);
    const bool keep = axes == axes_between(0, x->shape.rank) || dice_chance(maker->dice, 0.5);
    if (maker->dtype == DTYPE_F32 ||
        dice_chance(maker->dice, 0.5)) { /* In f32, rounding might change a maximum. */
        return build_mean(maker->graph, x, axes, keep);
    }
    Value *distinct = build_add(
        maker->graph, x,
        build_cast(maker->graph,
                   build_random(maker->graph, RANDOM_NORMAL, x->shape, maker->graph->stamp.origin->name),
                   x->dtype));
    return build_reduce(maker->graph, (Reduction)(REDUCE_MAX + pick(maker, 3)),
                        build_unary(maker->graph, MAP_ATAN, build_scale(maker->graph, distinct, 0.5)), axes,
                        keep);
}

static Value *make_slices(Maker *maker, Value *x) {
    const int axis = pick(maker, x->shape.rank);
    const int64_t extent = x->shape.dims[axis];
    const int64_t start = pick(maker, extent);
    const int64_t step = 1 + pick(maker, 3);
    Shape other = x->shape;
    other.dims[axis] = random_extent(maker);
    switch (pick(maker, 5)) {
    case 0:
        return build_slice(maker->graph, x, axis, start, 1 + pick(maker, ceil_divide(extent - start, step)),
                           step);
    case 1:
        return build_slice(maker->graph, x, axis, start, 1 + start / step, -step);
    case 2:
        return build_embed(maker->graph, x, axis, start, start + extent * step + 1, step);
    case 3:
        return build_concat(maker->graph, (Value *[]){x, operand(maker, other)}, 2, axis);
    default:
        return build_scale(maker->graph, build_cumulative_sum(maker->graph, x, axis, step == 1),
                           1 / (double)extent);
    }
}

static Value *make_lookup(Maker *maker, Value *x) {
    enum { RESAMPLED = 9 };
    const int axis = pick(maker, x->shape.rank);
    const int64_t extent = x->shape.dims[axis];
    Shape along = x->shape;
    along.dims[axis] = random_extent(maker);
    int64_t places[RESAMPLED];
    for (int place = 0; place < RESAMPLED; place++) {
        places[place] = clamp(place * extent / RESAMPLED + pick(maker, 3) - 1, 0, extent - 1);
    }
    switch (pick(maker, 5)) {
    case 0:
        return build_take(maker->graph, x, indices(maker, x->shape.rank < 4 ? SHAPE(3, 2) : SHAPE(5), extent),
                          axis);
    case 1:
        return build_take_along(maker->graph, x, indices(maker, along, extent), axis);
    case 2:
        return build_scatter_along(maker->graph, REDUCE_SUM, x, indices(maker, x->shape, 7), axis, 7);
    case 3:
        return build_cross_entropy(maker->graph, x,
                                   indices(maker, shape_keep(&x->shape, ~axis_bit(axis)), extent), axis);
    default:
        return build_resample(maker->graph, x, axis, places, RESAMPLED);
    }
}

static Value *make_composite(Maker *maker, Value *x) {
    const int kind = pick(maker, x->shape.rank > 1 ? 5 : 3);
    if (kind < 2) {
        return kind ? build_softmax(maker->graph, x, some_axes(maker, x), false)
                    : build_log_softmax(maker->graph, x, some_axes(maker, x));
    }
    if (kind == 2) {
        return build_normalize(maker->graph, x, some_axes(maker, x), 0.1, dice_chance(maker->dice, 0.5))
            .normalized;
    }
    Shape keys = shape_keep(&x->shape, dice_chance(maker->dice, 0.3) && x->shape.rank > 2 ? ~1U : ~0U);
    keys.dims[keys.rank - 2] = random_extent(maker);
    Attention attention = {.query = x, .key = operand(maker, keys), .scale = 0.3};
    attention.value = operand(maker, keys);
    attention.bias =
        kind == 3 ? operand(maker, SHAPE(x->shape.dims[x->shape.rank - 2], keys.dims[keys.rank - 2])) : NULL;
    if (dice_chance(maker->dice, 0.5)) {
        Shape scores = x->shape;
        scores.dims[scores.rank - 1] = keys.dims[keys.rank - 2];
        attention.kept =
            take_input(maker, new_variable(maker, random_tensor(maker->dice, DTYPE_BOOL, scores), false));
    }
    return build_attention(maker->graph, &attention);
}

static Value *make_window(Maker *maker, Value *x) {
    if (x->shape.rank < 3) {
        return make_reshape(maker, x);
    }
    const int kind = pick(maker, 5);
    const int64_t channels = x->shape.dims[1];
    const int64_t groups = channels % 2 == 0 && pick(maker, 2) ? 2 : pick(maker, 3) ? 1 : channels;
    Shape weights = {
        .rank = x->shape.rank,
        .dims = {kind == 0 ? channels : groups * (1 + pick(maker, 3)), kind == 0 ? 2 : channels / groups}};
    Sliding sliding = {0};
    for (int axis = 0; axis < x->shape.rank - 2; axis++) {
        const int64_t extent = x->shape.dims[2 + axis];
        weights.dims[2 + axis] = 1 + pick(maker, x->shape.rank > 4 ? 2 : 5);
        sliding.strides[axis] = 1 + pick(maker, 3);
        sliding.dilations[axis] = kind == 1 ? 1 : 1 + pick(maker, 2);
        sliding.pads[axis] = pick(maker, weights.dims[2 + axis]);
        sliding.extents[axis] =
            kind == 0 ? extent * sliding.strides[axis] : ceil_divide(extent, sliding.strides[axis]);
    }
    if (kind == 1) { /* Noise keeps the maxima apart, where the operand has equal elements that rounding might
                        part. */
        Value *noise = build_cast(
            maker->graph,
            build_random(maker->graph, RANDOM_NORMAL, x->shape, maker->graph->stamp.origin->name), x->dtype);
        return build_max_pool(maker->graph, build_add(maker->graph, x, noise), weights.dims + 2, &sliding,
                              NULL);
    }
    Value *sums = kind == 2 ? build_sum_pool(maker->graph, x, weights.dims + 2, &sliding)
                            : (kind ? build_convolution : build_transposed_convolution)(
                                  maker->graph, x, operand(maker, weights), groups, &sliding);
    return build_scale(maker->graph, sums, 0.2);
}

static Value *make_node(Maker *maker, Value *x, int number) {
    static Value *(*const MAKERS[])(Maker *, Value *) = {
        make_elementwise, make_elementwise, make_dropout,     make_product,   make_product,
        make_reshape,     make_reshape,     make_arrangement, make_reduction, make_slices,
        make_lookup,      make_composite,   make_window,      make_window};
    Graph *graph = maker->graph;
    Origin *origin = ARENA_NEW(test_arena, Origin);
    *origin = (Origin){.name = arena_format(test_arena, "n%d", number), .op = "Random", .place = "test"};
    graph->stamp.origin = origin;
    maker->inputs.items = NULL;
    maker->inputs.count = 0;
    Value *result = MAKERS[pick(maker, COUNT_OF(MAKERS))](maker, take_input(maker, x));
    result = result->node->origin == origin ? result : build_identity(graph, result);
    result->name = arena_format(test_arena, "v%d", number);
    LIST_PUSH(
        test_arena, &graph->user_nodes,
        (UserNode){.origin = origin, .input_count = maker->inputs.count, .inputs = maker->inputs.items});
    graph->stamp.origin = NULL;
    return result;
}

Graph *random_forward_graph(Dice *dice, DType dtype) {
    Maker maker = {.graph = test_graph(), .dice = dice, .dtype = dtype};
    Variable key = {.name = RANDOM_KEY_NAME,
                    .initial = {.kind = INITIAL_STORED, .stored = random_indices(dice, SHAPE(2), 100)}};
    build_variable(maker.graph, &key, DTYPE_I64, SHAPE(2));
    Shape shape;
    do {
        shape.rank = 1 + pick(&maker, 5);
        for (int axis = 0; axis < MAX_RANK; axis++) {
            shape.dims[axis] = random_extent(&maker);
        }
    } while (shape_count(&shape) > MOST_ELEMENTS);
    Value *last = new_variable(&maker, random_tensor(dice, dtype, shape), dice_chance(dice, 0.2));
    LIST_PUSH(test_arena, &maker.made, last);
    for (int number = 0, count = 2 + pick(&maker, 6);
         number < count && shape_count(&last->shape) <= MOST_ELEMENTS; number++) {
        Value *x = maker.made.items[pick(&maker, maker.made.count)];
        if (x == last || x->shape.rank == 0 || dice_chance(dice, 0.8)) {
            x = last;
        } else {
            graph_add_output(maker.graph, last->name, last);
        }
        last = make_node(&maker, x, number);
        LIST_PUSH(test_arena, &maker.made, last);
    }
    graph_add_output(maker.graph, last->name, last);
    return maker.graph;
}

static void add_update(Graph *graph, Value *parameter, Value *gradient, Value *scale) {
    Variable momentum = {.name = arena_format(test_arena, "%s.momentum", parameter->name),
                         .role = ROLE_OPTIMIZER,
                         .initial = parameter->variable->initial,
                         .parameter = parameter->variable};
    Value *old = build_variable(graph, &momentum, parameter->dtype, parameter->shape);
    Value *fresh = build_ternary(graph, MAP_MULTIPLY_ADD, gradient, scale, build_scale(graph, old, 0.9));
    graph_add_update(graph, old, fresh);
    graph_add_update(graph, parameter, build_subtract(graph, build_scale(graph, parameter, 0.99), fresh));
}

void add_training(Graph *graph) {
    Value **outputs = ARENA_ARRAY(test_arena, Value *, graph->outputs.count);
    Value **inputs = ARENA_ARRAY(test_arena, Value *, graph->variables.count);
    Value **gradients = ARENA_ARRAY(test_arena, Value *, graph->variables.count);
    Differentiation request = {.output_count = graph->outputs.count, .outputs = outputs, .inputs = inputs};
    for (int index = 0; index < graph->outputs.count; index++) {
        outputs[index] = build_unary(graph, MAP_SIN, graph->outputs.items[index].value);
    }
    for (int index = 0; index < graph->variables.count; index++) {
        if (dtype_is_float(graph->variables.items[index]->dtype)) {
            inputs[request.input_count++] = graph->variables.items[index];
        }
    }
    graph->stamp = (Stamp){.phase = PHASE_BACKWARD};
    build_gradients(graph, &request, gradients);
    graph->stamp = (Stamp){.phase = PHASE_UPDATE};
    Value *squares = build_scalar(graph, outputs[0]->dtype, 1);
    for (int index = 0; index < request.input_count; index++) {
        Value *gradient = gradients[index];
        if (inputs[index]->variable->trainable) {
            squares = build_add(graph, squares,
                                build_sum_to(graph, build_multiply(graph, gradient, gradient), SCALAR_SHAPE));
        } else {
            graph_add_output(graph, arena_format(test_arena, "grad.%s", inputs[index]->name), gradient);
        }
    }
    Value *scale = build_unary(graph, MAP_RECIPROCAL, build_unary(graph, MAP_SQUARE_ROOT, squares));
    for (int index = 0; index < request.input_count; index++) {
        if (inputs[index]->variable->trainable) {
            add_update(graph, inputs[index], gradients[index],
                       index % 2 ? scale : build_scalar(graph, scale->dtype, 1));
        }
    }
}

void random_cuts(Dice *dice, LayoutPool *pool, const Shape *extents, int ranks, const Cut **cuts,
                 Digits *left_over) {
    Part parts[MAX_RANK][2] = {0};
    for (int axis = 0; axis < extents->rank; axis++) {
        int64_t outer = dice_chance(dice, 0.3)
                            ? greatest_common_divisor(extents->dims[axis], dice_between(dice, 2, 7))
                            : 1;
        parts[axis][0].extent = outer > 1 ? outer : extents->dims[axis];
        parts[axis][1].extent = outer > 1 ? extents->dims[axis] / outer : 1;
    }
    for (int stride = 1; stride < ranks;) {
        int size = 1;
        while (size == 1) {
            size = (int)greatest_common_divisor(ranks / stride, dice_between(dice, 2, ranks));
        }
        const Digits digit = digits_single(stride, size);
        const int axis = (int)dice_between(dice, -1, extents->rank - 1);
        Digits *owner =
            axis < 0 ? left_over : &parts[axis][parts[axis][1].extent > 1 && dice_chance(dice, 0.7)].digits;
        if (owner) {
            (dice_chance(dice, 0.7) ? digits_unite : digits_extend)(owner, &digit);
        }
        stride *= size;
    }
    for (int axis = 0; axis < extents->rank; axis++) {
        cuts[axis] = cut_of_parts(pool, parts[axis], 2);
    }
}

const Layout *random_layout(Dice *dice, LayoutPool *pool, const Shape *shape, int ranks, bool anywhere) {
    Layout layout = {.ranks = {0, ranks},
                     .rank = shape->rank,
                     .reduction = (Reduction)dice_between(dice, REDUCE_SUM, REDUCE_MAX)};
    if (anywhere) {
        layout.ranks.count = (int)dice_between(dice, 1, ranks);
        layout.ranks.first = (int)dice_between(dice, 0, ranks - layout.ranks.count);
    }
    random_cuts(dice, pool, shape, layout.ranks.count, layout.cuts,
                dice_chance(dice, 0.5) ? &layout.partial : NULL);
    return layout_keep(pool, &layout);
}
