/* RNN, GRU and LSTM, unrolled in time. The input's share of every step is one matrix product. */
#include "formats/onnx/operators/lowering.h"

enum { INPUT_W = 1, INPUT_R, INPUT_B, INPUT_LENGTHS, INPUT_HIDDEN, INPUT_MEMORY, INPUT_PEEPHOLES };
enum { MAX_ACTIVATIONS = 3, NODES_FOR_A_STEP = 8 };

/* Each is [batch, width]. Only an LSTM has the memory. */
typedef struct {
    Value *hidden;
    Value *memory;
} State;

/* One direction's weights. */
typedef struct {
    Lowering *node;
    int64_t width;
    Value *recurrence; /* [gates * width, width] */
    Value *bias;       /* Of the recurrence, or NULL. */
    Value *peepholes;
    Map activations[MAX_ACTIVATIONS];
} Cell;

typedef struct {
    int gates;
    int activation_count;
    Map activations[MAX_ACTIVATIONS];
    State (*step)(const Cell *cell, Value *driven, State state);
} CellKind;

/* `count` gates' worth of the axis, from gate number `first`. */
static Value *gates_of(const Cell *cell, Value *x, int axis, int first, int count) {
    return build_slice(cell->node->graph, x, axis, first * cell->width, count * cell->width, 1);
}

static Value *recur(const Cell *cell, Value *hidden, int first, int count) {
    Graph *graph = cell->node->graph;
    Value *product =
        build_contract(graph, hidden, gates_of(cell, cell->recurrence, 0, first, count), "bh,gh->bg");
    return cell->bias ? build_add(graph, product, gates_of(cell, cell->bias, 0, first, count)) : product;
}

static Value *activate(const Cell *cell, int which, Value *x) {
    return build_unary(cell->node->graph, cell->activations[which], x);
}

static State plain_step(const Cell *cell, Value *driven, State state) {
    return (State){activate(cell, 0, build_add(cell->node->graph, driven, recur(cell, state.hidden, 0, 1)))};
}

/* The gates are update, reset and candidate. */
static State gated_step(const Cell *cell, Value *driven, State state) {
    Graph *graph = cell->node->graph;
    Value *gates =
        activate(cell, 0, build_add(graph, gates_of(cell, driven, 1, 0, 2), recur(cell, state.hidden, 0, 2)));
    Value *reset = gates_of(cell, gates, 1, 1, 1);
    Value *recalled = attribute_integer(cell->node, "linear_before_reset", 0)
                          ? build_multiply(graph, reset, recur(cell, state.hidden, 2, 1))
                          : recur(cell, build_multiply(graph, reset, state.hidden), 2, 1);
    Value *candidate = activate(cell, 1, build_add(graph, gates_of(cell, driven, 1, 2, 1), recalled));
    return (State){build_ternary(graph, MAP_LERP, candidate, state.hidden, gates_of(cell, gates, 1, 0, 1))};
}

static Value *memory_gate(const Cell *cell, Value *gates, int gate, Value *memory) {
    Graph *graph = cell->node->graph;
    Value *sum = gates_of(cell, gates, 1, gate, 1);
    if (cell->peepholes) {
        sum =
            build_add(graph, sum, build_multiply(graph, memory, gates_of(cell, cell->peepholes, 0, gate, 1)));
    }
    return activate(cell, 0, sum);
}

static State memory_step(const Cell *cell, Value *driven, State state) {
    enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CANDIDATE };
    Graph *graph = cell->node->graph;
    Value *gates = build_add(graph, driven, recur(cell, state.hidden, 0, 4));
    Value *kept = build_multiply(graph, memory_gate(cell, gates, FORGET_GATE, state.memory), state.memory);
    Value *candidate = activate(cell, 1, gates_of(cell, gates, 1, CANDIDATE, 1));
    Value *added = build_multiply(graph, memory_gate(cell, gates, INPUT_GATE, state.memory), candidate);
    Value *memory = build_add(graph, kept, added);
    Value *gate = memory_gate(cell, gates, OUTPUT_GATE, memory);
    return (State){build_multiply(graph, gate, activate(cell, 2, memory)), memory};
}

static void read_activations(Lowering *node, const CellKind *kind, int direction, Map *activations) {
    const Onnx__Attribute *given = proto_attribute(node->proto, "activations");
    for (int index = 0; index < kind->activation_count; index++) {
        size_t place = direction * kind->activation_count + index;
        activations[index] = kind->activations[index];
        if (!given || place >= given->n_strings || !given->strings[place].len) {
            continue;
        }
        const char *name =
            arena_format(node->scratch, "%.*s", (int)given->strings[place].len, given->strings[place].data);
        if (name_index(name, NAMES("Relu", "Sigmoid", "Softplus", "Tanh")) < 0) {
            refuse(node, "the activation %s is not supported", name);
        } else {
            map_from_name(name, &activations[index]);
        }
    }
}

typedef struct {
    const CellKind *kind;
    Value *input; /* [time, batch, features] */
    bool batch_first;
    int directions;
    int64_t width;
} Layer;

/* One direction's part of an optional input, which has the shape `each` in every direction. */
static Value *directed(Lowering *node, const Layer *layer, int index, int direction, Shape each) {
    Value *all = node->inputs[index];
    if (!all) {
        return NULL;
    }
    bool is_state = index == INPUT_HIDDEN || index == INPUT_MEMORY;
    all = is_state && layer->batch_first && all->shape.rank == 3 ? swap_axes(node, all, 0, 1) : all;
    Shape shape = {.rank = 1 + each.rank, .dims = {layer->directions, each.dims[0], each.dims[1]}};
    expect_shape(node, all, operator_formal(node->op, index).name, shape);
    return pick(node, all, 0, direction);
}

static Value *initial_state(Lowering *node, const Layer *layer, int index, int direction) {
    Shape shape = SHAPE(layer->input->shape.dims[1], layer->width);
    Value *given = directed(node, layer, index, direction, shape);
    return given ? given : build_fill(node->graph, layer->input->dtype, shape, 0);
}

/* Takes one step, in which a sample that is past its length keeps its state and gives zeros. */
static Value *advance(const Cell *cell, const CellKind *kind, Value *driven, int64_t time, State *state) {
    Lowering *node = cell->node;
    Graph *graph = node->graph;
    State next = kind->step(cell, pick(node, driven, 0, time), *state);
    if (!node->inputs[INPUT_LENGTHS]) {
        *state = next;
        return next.hidden;
    }
    Value *active = build_with_scalar(graph, MAP_GREATER, node->inputs[INPUT_LENGTHS], (double)time);
    active = unsqueeze(node, active, axis_bit(1));
    state->hidden = build_where(graph, active, next.hidden, state->hidden);
    state->memory = next.memory ? build_where(graph, active, next.memory, state->memory) : NULL;
    return keep_where(node, active, next.hidden, 0);
}

/* Returns all the steps' outputs, and leaves the last state. */
static Value *run_direction(Lowering *node, const Layer *layer, int direction, bool backwards, State *state) {
    Graph *graph = node->graph;
    const int64_t *dims = layer->input->shape.dims;
    int gates = layer->kind->gates;
    int64_t rows = gates * layer->width;
    Value *biases = directed(node, layer, INPUT_B, direction, SHAPE(2 * rows));
    Cell cell = {.node = node,
                 .width = layer->width,
                 .recurrence = directed(node, layer, INPUT_R, direction, SHAPE(rows, layer->width)),
                 .peepholes = directed(node, layer, INPUT_PEEPHOLES, direction, SHAPE(3 * layer->width))};
    read_activations(node, layer->kind, direction, cell.activations);
    Value *weights = directed(node, layer, INPUT_W, direction, SHAPE(rows, dims[2]));
    Value *driven = build_contract(graph, layer->input, weights, "tbi,gi->tbg");
    if (biases) {
        driven = build_add(graph, driven, gates_of(&cell, biases, 0, 0, gates));
        cell.bias = gates_of(&cell, biases, 0, gates, gates);
    }
    *state = (State){initial_state(node, layer, INPUT_HIDDEN, direction),
                     initial_state(node, layer, INPUT_MEMORY, direction)};
    Value **outputs = ARENA_ARRAY(node->scratch, Value *, dims[0]);
    for (int64_t step = 0; step < dims[0]; step++) {
        int64_t time = backwards ? dims[0] - 1 - step : step;
        outputs[time] = advance(&cell, layer->kind, driven, time, state);
    }
    return stack(node, outputs, (int)dims[0], 0);
}

static Value *lower_recurrent(Lowering *node, const CellKind *kind) {
    enum { FORWARD, REVERSE, BOTH };
    int ways = attribute_choice(node, "direction", NAMES("forward", "reverse", "bidirectional"));
    Layer layer = {.kind = kind,
                   .batch_first = attribute_integer(node, "layout", 0),
                   .directions = ways == BOTH ? 2 : 1,
                   .width = node->inputs[INPUT_R]->shape.dims[2]};
    attribute_between(node, "input_forget", 0, 0, 0);
    if (!expect_rank(node, node->inputs[0], "X", 3, 3)) {
        return NULL;
    }
    layer.input = layer.batch_first ? swap_axes(node, node->inputs[0], 0, 1) : node->inputs[0];
    if (node->inputs[INPUT_LENGTHS]) {
        expect_shape(node, node->inputs[INPUT_LENGTHS], "sequence_lens", SHAPE(layer.input->shape.dims[1]));
    }
    if (!spend_nodes(node, layer.input->shape.dims[0] * NODES_FOR_A_STEP)) {
        return NULL;
    }
    Value *results[3][2];
    for (int direction = 0; direction < layer.directions; direction++) {
        State state;
        results[0][direction] = run_direction(node, &layer, direction, direction || ways == REVERSE, &state);
        results[1][direction] = state.hidden;
        results[2][direction] = state.memory;
    }
    node->outputs[1] = stack(node, results[1], layer.directions, layer.batch_first);
    if (kind->step == memory_step) {
        node->outputs[2] = stack(node, results[2], layer.directions, layer.batch_first);
    }
    Value *all = stack(node, results[0], layer.directions, 1);
    return layer.batch_first ? build_transpose(node->graph, all, (int[]){2, 0, 1, 3}) : all;
}

static Value *lower_rnn(Lowering *node) {
    return lower_recurrent(node, &(CellKind){1, 1, {MAP_TANH}, plain_step});
}

static Value *lower_gru(Lowering *node) {
    return lower_recurrent(node, &(CellKind){3, 2, {MAP_SIGMOID, MAP_TANH}, gated_step});
}

static Value *lower_lstm(Lowering *node) {
    return lower_recurrent(node, &(CellKind){4, 3, {MAP_SIGMOID, MAP_TANH, MAP_TANH}, memory_step});
}

#define RECURRENT_INPUTS "X W R B? sequence_lens? initial_h?"
#define RECURRENT_ATTRIBUTES "activations direction hidden_size layout"
#define RECURRENT_NOTE "Unrolled. No `clip`, and no activations with parameters."

const Operator RECURRENT_OPERATORS[] = {
    {"GRU", lower_gru, 7, RECURRENT_INPUTS, RECURRENT_ATTRIBUTES " linear_before_reset", RECURRENT_NOTE},
    {"LSTM", lower_lstm, 7, RECURRENT_INPUTS " initial_c? P?", RECURRENT_ATTRIBUTES " input_forget",
     RECURRENT_NOTE},
    {"RNN", lower_rnn, 7, RECURRENT_INPUTS, RECURRENT_ATTRIBUTES, RECURRENT_NOTE},
    {0},
};
