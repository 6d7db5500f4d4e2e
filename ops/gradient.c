#include "ops/gradient.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/slice.h"

typedef LIST(Value *) Series;

/* What is known of the values from `first` on: none before it depends on an input. */
typedef struct {
    Graph *graph;
    int first;
    int count;
    bool *active;    /* Depends on an input. */
    Value **sums;    /* The cotangent so far, but for the terms that wait. */
    Series *waiting; /* Gradients of slices, which are cheaper to add all at once. */
    Arena *scratch;
} Tape;

static bool is_active(const Tape *tape, const Value *value) {
    return value->id >= tape->first && value->id - tape->first < tape->count &&
           tape->active[value->id - tape->first];
}

static void lead_by(Graph *graph, Node *node) {
    graph->stamp.origin = node->origin;
    graph->stamp.leader = node;
}

/* Each gradient is a value of its own, so that it can be laid out as its primal is. */
static Value *claim(Graph *graph, Value *gradient, Value *primal) {
    if (gradient->constant || graph_failed(graph)) {
        return gradient;
    }
    if (gradient->primal || gradient->node->leader != graph->stamp.leader) {
        gradient = build_identity(graph, gradient);
    }
    gradient->primal = primal;
    return gradient;
}

static void add_to_sum(Tape *tape, Value *primal, Value *term) {
    Graph *graph = tape->graph;
    Value **sum = &tape->sums[primal->id - tape->first];
    term = claim(graph, term, primal);
    if (*sum) {
        Stamp stamp = graph->stamp;
        Value *assembled = build_assembled_sum(graph, *sum, term);
        if (!assembled) {
            lead_by(graph, primal->node);
        }
        term = claim(graph, assembled ? assembled : build_add(graph, *sum, term), primal);
        graph->stamp = stamp;
    }
    *sum = term;
}

/* The cotangent so far, or NULL. */
static Value *settled_sum(Tape *tape, Value *primal) {
    Graph *graph = tape->graph;
    Series *waiting = &tape->waiting[primal->id - tape->first];
    if (waiting->count > 0) {
        const Stamp stamp = graph->stamp;
        lead_by(graph, waiting->items[waiting->count - 1]->node->leader);
        add_to_sum(tape, primal, build_embeddings_sum(graph, waiting->items, waiting->count));
        graph->stamp = stamp;
        waiting->count = 0;
    }
    return tape->sums[primal->id - tape->first];
}

static void add_term(Tape *tape, Value *primal, Value *term) {
    Series *waiting = &tape->waiting[primal->id - tape->first];
    if (!embeddings_continue(waiting->items, waiting->count, term)) {
        settled_sum(tape, primal); /* The term may then start a new series. */
    }
    if (term->node->leader == tape->graph->stamp.leader &&
        embeddings_continue(waiting->items, waiting->count, term)) {
        LIST_PUSH(tape->scratch, waiting, term);
    } else {
        add_to_sum(tape, primal, term);
    }
}

/* For a composite without a gradient of its own. Identities part the operands, which may depend on each
 * other. */
static void pull_through_decomposition(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    Value *operands[MAX_OPERANDS];
    Value *inputs[MAX_OPERANDS];
    Value *results[MAX_RESULTS];
    Value *cotangents[MAX_RESULTS];
    Differentiation request = {.outputs = results, .cotangents = cotangents, .inputs = inputs};
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = build_identity(graph, node->operands[index]);
        if (pullback->wanted[index]) {
            inputs[request.input_count++] = operands[index];
        }
    }
    node->op->decompose(graph, node, operands, results);
    for (int index = 0; index < node->rule->result_count; index++) {
        if (pullback->cotangents[index]) {
            cotangents[request.output_count] = pullback->cotangents[index];
            results[request.output_count++] = results[index];
        }
    }
    Value *gradients[MAX_OPERANDS] = {0};
    build_gradients(graph, &request, gradients);
    for (int index = 0, taken = 0; index < node->rule->operand_count; index++) {
        pullback->gradients[index] = pullback->wanted[index] ? gradients[taken++] : NULL;
    }
}

static void pull_back(Tape *tape, Node *node) {
    Pullback pullback = {.node = node};
    bool reached = false;
    bool wanted = false;
    for (int index = 0; index < node->rule->result_count; index++) {
        Value *result = node->results[index];
        pullback.cotangents[index] = is_active(tape, result) ? settled_sum(tape, result) : NULL;
        reached |= pullback.cotangents[index] != NULL;
    }
    for (int index = 0; index < node->rule->operand_count; index++) {
        pullback.wanted[index] = is_active(tape, node->operands[index]);
        wanted |= pullback.wanted[index];
    }
    if (!reached || !wanted || (!node->op->gradient && !node->op->decompose)) {
        return;
    }
    lead_by(tape->graph, node);
    (node->op->gradient ? node->op->gradient : pull_through_decomposition)(tape->graph, &pullback);
    for (int index = 0; index < node->rule->operand_count; index++) {
        if (pullback.wanted[index] && pullback.gradients[index]) {
            add_term(tape, node->operands[index], pullback.gradients[index]);
        }
    }
}

static void mark_active(Tape *tape, const Differentiation *request) {
    for (int index = 0; index < request->input_count; index++) {
        tape->active[request->inputs[index]->id - tape->first] = true;
    }
    for (int place = 0; place < tape->count; place++) {
        const Value *value = tape->graph->values.items[tape->first + place];
        const Node *node = value->node;
        bool passes = dtype_is_float(value->dtype) && (node->op->gradient || node->op->decompose);
        for (int index = 0; passes && index < node->rule->operand_count; index++) {
            tape->active[place] |= is_active(tape, node->operands[index]);
        }
    }
}

static void seed_outputs(Tape *tape, const Differentiation *request) {
    Graph *graph = tape->graph;
    for (int index = 0; index < request->output_count; index++) {
        Value *output = request->outputs[index];
        Value *cotangent = request->cotangents ? request->cotangents[index] : NULL;
        if (cotangent &&
            (cotangent->dtype != output->dtype || !shape_equal(&cotangent->shape, &output->shape))) {
            graph_refuse(graph, "a cotangent is %s %s, but its output is %s %s", dtype_name(cotangent->dtype),
                         shape_text(&cotangent->shape).text, dtype_name(output->dtype),
                         shape_text(&output->shape).text);
        } else if (is_active(tape, output)) {
            lead_by(graph, output->node);
            add_term(tape, output,
                     cotangent ? cotangent : build_fill(graph, output->dtype, output->shape, 1));
        }
    }
}

void build_gradients(Graph *graph, const Differentiation *request, Value **gradients) {
    Tape tape = {.graph = graph, .first = graph->values.count};
    int first_node = graph->nodes.count;
    for (int index = 0; index < request->input_count; index++) {
        const Value *input = request->inputs[index];
        if (!dtype_is_float(input->dtype)) {
            graph_refuse(graph, "'%s' is %s, so it has no gradient", input->name ? input->name : "the input",
                         dtype_name(input->dtype));
        }
        tape.first = (int)smaller(tape.first, input->id);
        first_node = (int)smaller(first_node, input->node->id);
        gradients[index] = graph->poison;
    }
    if (graph_failed(graph)) {
        return;
    }
    Arena scratch = {0};
    const Stamp stamp = graph->stamp;
    const int last_node = graph->nodes.count - 1;
    tape.count = graph->values.count - tape.first;
    tape.active = ARENA_ARRAY(&scratch, bool, tape.count);
    tape.sums = ARENA_ARRAY(&scratch, Value *, tape.count);
    tape.waiting = ARENA_ARRAY(&scratch, Series, tape.count);
    tape.scratch = &scratch;
    mark_active(&tape, request);
    seed_outputs(&tape, request);
    for (int id = last_node; id >= first_node && !graph_failed(graph); id--) {
        pull_back(&tape, graph->nodes.items[id]);
    }
    for (int index = 0; index < request->input_count; index++) {
        Value *input = request->inputs[index];
        Value *sum = settled_sum(&tape, input);
        lead_by(graph, input->node);
        gradients[index] = sum ? sum : claim(graph, build_fill(graph, input->dtype, input->shape, 0), input);
    }
    graph->stamp = stamp;
    arena_release(&scratch);
}
