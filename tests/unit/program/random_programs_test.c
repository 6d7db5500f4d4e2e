/* Seeded random graphs, run as programs and by the reference kernels. */
#include "ops/kernels/instruction_set.h"
#include "tests/support/programs.h"
#include "tests/support/test.h"

/* Every value stays near 1 in size and depends smoothly on the inputs, so that one tolerance serves. */
typedef struct {
    Graph *graph;
    Dice dice;
    LIST(Value *) values;
    LIST(Value *) parameters;
    int64_t most_elements;
} Maker;

static int roll(Maker *maker, int64_t count) {
    return (int)dice_between(&maker->dice, 0, count - 1);
}

static Value *new_source(Maker *maker, Shape shape) {
    Tensor elements = random_tensor(&maker->dice, DTYPE_F32, shape);
    if (dice_chance(&maker->dice, 0.4)) {
        return dice_chance(&maker->dice, 0.7) ? given_input(maker->graph, elements)
                                              : build_constant(maker->graph, &elements);
    }
    Value *parameter = given_parameter(maker->graph, elements);
    LIST_PUSH(test_arena, &maker->parameters, parameter);
    return parameter;
}

static Value *recent(Maker *maker) {
    int count = maker->values.count;
    return maker->values.items[count - 1 - (dice_chance(&maker->dice, 0.7) ? 0 : roll(maker, count))];
}

/* An earlier value that broadcasts to the shape, or a new one. */
static Value *partner(Maker *maker, Shape shape) {
    for (int attempt = 0; attempt < 3; attempt++) {
        Value *earlier = maker->values.items[roll(maker, maker->values.count)];
        Shape both;
        if (shape_broadcast(&earlier->shape, &shape, &both) && shape_equal(&both, &shape)) {
            return earlier;
        }
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = dice_chance(&maker->dice, 0.3) ? 1 : shape.dims[axis];
    }
    return new_source(maker, shape);
}

static Value *random_map(Maker *maker, Value *x) {
    static const Map UNARY[] = {MAP_TANH, MAP_NEGATE, MAP_RELU, MAP_ABSOLUTE, MAP_SIGMOID};
    static const Map BINARY[] = {MAP_ADD, MAP_SUBTRACT, MAP_MAXIMUM, MAP_MINIMUM};
    Graph *graph = maker->graph;
    Value *y = partner(maker, x->shape);
    switch (roll(maker, 5)) {
    case 0:
        return build_unary(graph, UNARY[roll(maker, COUNT_OF(UNARY))], x);
    case 1:
        return build_add(graph, build_scale(graph, x, 0.5), build_unary(graph, MAP_SIGMOID, y));
    case 2:
        return build_multiply(graph, build_unary(graph, MAP_SIGMOID, y), x);
    case 3:
        return build_where(graph, build_with_scalar(graph, MAP_LESS, new_source(maker, y->shape), 0), x, y);
    default:
        return build_scale(graph, build_binary(graph, BINARY[roll(maker, COUNT_OF(BINARY))], x, y), 0.7);
    }
}

static Value *random_reduction(Maker *maker, Value *x) {
    Graph *graph = maker->graph;
    Axes axes = (Axes)roll(maker, 1 << x->shape.rank);
    bool keep = dice_chance(&maker->dice, 0.8);
    if (shape_count(&x->shape) == 0) {
        return build_reduce(graph, REDUCE_SUM, x, axes, keep);
    }
    Value *reduced = dice_chance(&maker->dice, 0.6)
                         ? build_mean(graph, x, axes, keep)
                         : build_reduce(graph, roll(maker, 2) ? REDUCE_MAX : REDUCE_MIN, x, axes, keep);
    if (!keep) {
        graph_add_output(graph, "reduced", reduced);
    }
    return keep ? build_subtract(graph, x, reduced) : x;
}

static Value *random_transpose(Maker *maker, Value *x) {
    int permutation[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int other = roll(maker, axis + 1);
        permutation[axis] = permutation[other];
        permutation[other] = axis;
    }
    return build_transpose(maker->graph, x, permutation);
}

static Value *random_reshape(Maker *maker, Value *x) {
    Shape shape = {.rank = 1 + roll(maker, 4), .dims = {1, 1, 1, 1}};
    int64_t left = shape_count(&x->shape);
    for (int64_t prime = 2; left > 1; prime++) {
        for (; left % prime == 0; left /= prime) {
            shape.dims[roll(maker, shape.rank)] *= prime;
        }
    }
    shape.dims[0] *= left;
    return build_reshape(maker->graph, x, shape);
}

static Value *random_slice(Maker *maker, Value *x, int axis) {
    int64_t extent = x->shape.dims[axis];
    switch (extent < 2 ? 0 : roll(maker, 3)) {
    case 0:
        return build_concat(maker->graph, (Value *[]){x, build_scale(maker->graph, x, 0.5)}, 2, axis);
    case 1:
        return build_slice(maker->graph, x, axis, extent - 1, extent, -1);
    default:
        return build_slice(maker->graph, x, axis, 1, extent - 1, 1);
    }
}

static Value *random_product(Maker *maker, Value *x) {
    int64_t depth = x->shape.dims[x->shape.rank - 1];
    if (depth > 64) {
        return x;
    }
    Value *weights = new_source(maker, SHAPE(depth, dice_between(&maker->dice, 1, depth + 2)));
    Value *product = build_matmul(maker->graph, x, weights);
    if (dice_chance(&maker->dice, 0.3)) {
        product = random_transpose(maker, product);
    }
    if (dice_chance(&maker->dice, 0.6)) {
        product = build_add(maker->graph, product, partner(maker, product->shape));
    }
    return build_scale(maker->graph, product, 1 / (double)(depth + 1));
}

static Value *random_node(Maker *maker) {
    Value *x = recent(maker);
    switch (x->shape.rank ? roll(maker, 14) : 13) {
    case 0:
    case 1:
    case 2:
        return random_reduction(maker, x);
    case 3:
        return random_transpose(maker, x);
    case 4:
        return random_reshape(maker, x);
    case 5:
        return shape_count(&x->shape) > maker->most_elements
                   ? x
                   : random_slice(maker, x, roll(maker, x->shape.rank));
    case 6:
        return random_product(maker, x);
    case 7:
        return build_broadcast(maker->graph, partner(maker, x->shape), x->shape);
    default:
        return random_map(maker, x);
    }
}

static Shape random_shape(Maker *maker, int64_t least_elements) {
    static const int64_t EXTENTS[] = {1, 2, 3, 4, 5, 8, 17, 32, 33, 100, 513, 1030};
    for (;;) {
        Shape shape = {.rank = roll(maker, 5)};
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.dims[axis] = EXTENTS[roll(maker, COUNT_OF(EXTENTS))];
        }
        if (shape_count(&shape) >= least_elements && shape_count(&shape) <= maker->most_elements) {
            if (shape.rank && least_elements == 0 && dice_chance(&maker->dice, 0.1)) {
                shape.dims[roll(maker, shape.rank)] = 0;
            }
            return shape;
        }
    }
}

/* Any value of the right shape will do: another variable, a view, or one that is also an output. */
static void add_updates(Maker *maker) {
    for (int index = 0; index < maker->parameters.count; index++) {
        Value *parameter = maker->parameters.items[index];
        Value *other = partner(maker, parameter->shape);
        maker->graph->stamp.phase = roll(maker, 2) ? PHASE_UPDATE : PHASE_FORWARD;
        if (dice_chance(&maker->dice, 0.5)) {
            other = build_add(maker->graph, parameter, other);
        }
        if (shape_equal(&other->shape, &parameter->shape) && dice_chance(&maker->dice, 0.7)) {
            graph_add_update(maker->graph, parameter, other);
        }
    }
}

static Graph *random_graph(uint64_t seed, int64_t least_elements, int64_t most_elements, int nodes) {
    Maker maker = {.graph = test_graph(), .dice = {seed}, .most_elements = most_elements};
    Value *last = new_source(&maker, random_shape(&maker, least_elements));
    LIST_PUSH(test_arena, &maker.values, last);
    for (int node = 0; node < nodes; node++) {
        last = random_node(&maker);
        LIST_PUSH(test_arena, &maker.values, last);
        if (dice_chance(&maker.dice, 0.15)) {
            graph_add_output(maker.graph, "midway", last);
        }
    }
    graph_add_output(maker.graph, "last", last);
    add_updates(&maker);
    return maker.graph;
}

static void check_random_graphs(int count, int64_t least_elements, int64_t most_elements, int nodes) {
    for (int seed = 0; seed < count; seed++) {
        instruction_set_limit((InstructionSet)(seed % (INSTRUCTIONS_AVX512 + 1)));
        double error =
            program_error(random_graph(seed, least_elements, most_elements, nodes), seed % 4 ? 1 : 3);
        CHECK_THAT(error < 1e-4, "seed %d: error %g", seed, error);
    }
    instruction_set_limit(INSTRUCTIONS_AVX512);
}

TEST(random_programs, tiny_and_empty_tensors) {
    check_random_graphs(300, 0, 100, 25);
}

TEST(random_programs, several_tiles) {
    check_random_graphs(60, 500, 5000, 20);
}

TEST(random_programs, large_enough_for_bands_and_threads) {
    check_random_graphs(16, 34000, 70000, 10);
}
