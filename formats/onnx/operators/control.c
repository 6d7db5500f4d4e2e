/* Control flow that is decided when the model is compiled. */
#include "formats/onnx/operators/lowering.h"
#include "ops/evaluate.h"

Datum input_datum(const Lowering *node, int index) {
    return (Datum){node->inputs[index], node->input_sequences[index]};
}

void set_output(Lowering *node, size_t index, Datum datum) {
    if (index < (size_t)node->output_count) {
        node->outputs[index] = datum.tensor;
        node->output_sequences[index] = datum.sequence;
    }
}

Scope inner_scope(Lowering *node, Arena *arena, const char *prefix) {
    Scope scope = *node->scope;
    scope.data = (Table){.arena = arena};
    scope.outer = node->scope;
    scope.prefix = prefix;
    scope.module = node->origin->module;
    if (++scope.depth > MAX_SCOPE_DEPTH) {
        refuse(node, "functions and subgraphs are nested more than %d deep", MAX_SCOPE_DEPTH);
    }
    return scope;
}

/* Lowers a subgraph once. Its results may take the place of its arguments. */
static void run_graph(Lowering *node, const Onnx__Graph *body, const char *prefix, const Datum *arguments,
                      Datum *results) {
    Importer *importer = node->importer;
    Arena names = {0};
    Scope scope = inner_scope(node, &names, prefix);
    spend_nodes(node, (int64_t)(body->n_initializer + body->n_input + body->n_output));
    for (size_t index = 0; index < body->n_initializer && !failed(node); index++) {
        const Onnx__Tensor *tensor = body->initializer[index];
        Value *constant = import_constant(node->graph, model_tensor(importer->model, tensor));
        scope_define(importer, &scope, tensor->name, (Datum){.tensor = constant});
    }
    for (size_t index = 0; index < body->n_input; index++) {
        scope_define(importer, &scope, body->input[index]->name, arguments[index]);
    }
    import_nodes(importer, &scope, body->node, body->n_node);
    for (size_t index = 0; index < body->n_output; index++) {
        results[index] = scope_find(importer, &scope, body->output[index]->name);
    }
    node->graph->stamp.origin = node->origin;
    arena_release(&names);
}

const char *own_prefix(Lowering *node) {
    return arena_format(node->scratch, "%s/", node->origin->name);
}

static Value *lower_if(Lowering *node) {
    const Onnx__Graph *branch =
        attribute_graph(node, input_integer(node, 0, 1) ? "then_branch" : "else_branch");
    if (failed(node) || branch->n_input) {
        return refuse(node, "a branch takes no inputs");
    }
    Datum *results = ARENA_ARRAY(node->scratch, Datum, branch->n_output);
    run_graph(node, branch, own_prefix(node), results, results);
    for (size_t index = 0; index < branch->n_output; index++) {
        set_output(node, index, results[index]);
    }
    return NULL;
}

static bool goes_on(Lowering *node, Value *condition) {
    if (!condition || failed(node) || shape_count(&condition->shape) != 1 || !value_is_static(condition)) {
        refuse(node, "its condition must be one truth value that is known when the model is compiled");
        return false;
    }
    const Tensor *truth = evaluate_constant(node->graph, condition);
    return truth && tensor_integer(truth, 0);
}

/* Appends each result to its list. */
static void collect(Lowering *node, Sequence *lists, const Datum *results, int count) {
    for (int index = 0; index < count; index++) {
        Value *tensor = results[index].tensor;
        LIST_PUSH(node->scratch, &lists[index],
                  tensor ? tensor : refuse(node, "only tensors can be stacked"));
    }
}

/* A body takes the iteration, the condition and the carried values. It gives the last two, then its scans. */
static void unroll(Lowering *node, const Onnx__Graph *body, int carried) {
    Graph *graph = node->graph;
    int scans = (int)body->n_output - 1 - carried;
    int64_t trips = input_integer(node, 0, INT64_MAX);
    Datum *data = ARENA_ARRAY(node->scratch, Datum, 1 + body->n_output);
    Sequence *lists = ARENA_ARRAY(node->scratch, Sequence, scans);
    data[1].tensor = node->inputs[1] ? node->inputs[1] : build_scalar(graph, DTYPE_BOOL, 1);
    for (int index = 2; index < 2 + carried; index++) {
        data[index] = input_datum(node, index);
    }
    for (int64_t trip = 0;
         trip < trips && !failed(node) && (!node->inputs[1] || goes_on(node, data[1].tensor)); trip++) {
        data[0].tensor = build_scalar(graph, DTYPE_I64, (double)trip);
        run_graph(node, body, arena_format(node->scratch, "%s/%" PRId64 "/", node->origin->name, trip), data,
                  data + 1);
        collect(node, lists, data + 2 + carried, scans);
    }
    for (int index = 0; index < carried; index++) {
        set_output(node, index, data[2 + index]);
    }
    for (int index = 0; index < scans; index++) {
        set_output(node, carried + index,
                   (Datum){.tensor = stack(node, lists[index].items, lists[index].count, 0)});
    }
}

static Value *lower_loop(Lowering *node) {
    const Onnx__Graph *body = attribute_graph(node, "body");
    int carried = node->input_count - 2;
    if (failed(node) || (int)body->n_input != 2 + carried || (int)body->n_output < 1 + carried) {
        return refuse(node, "its body must take %d inputs and give at least %d outputs", 2 + carried,
                      1 + carried);
    }
    Value *bags = lower_embedding_bag(node, body);
    if (!bags && !failed(node)) {
        unroll(node, body, carried);
    }
    return bags;
}

/* How a Scan goes along one of its inputs or outputs. */
typedef struct {
    int axis;
    bool backwards;
} Course;

static Course read_course(Lowering *node, const char *side, int index, int rank) {
    Integers axes = attribute_integers(node, arena_format(node->scratch, "scan_%s_axes", side));
    Integers directions = attribute_integers(node, arena_format(node->scratch, "scan_%s_directions", side));
    return (Course){.axis = checked_axis(node, index < axes.count ? axes.items[index] : 0, rank),
                    .backwards = index < directions.count && directions.items[index]};
}

static Value *in_order(Lowering *node, Value *x, Course course) {
    int64_t extent = x->shape.dims[course.axis];
    return course.backwards && extent ? build_slice(node->graph, x, course.axis, extent - 1, extent, -1) : x;
}

/* Each step's part of a scanned input. */
static Sequence scanned_parts(Lowering *node, Value *x, int index) {
    Sequence parts = {0};
    Course course = read_course(node, "input", index, x->shape.rank);
    x = in_order(node, x, course);
    for (int64_t step = 0; step < x->shape.dims[course.axis] && spend_nodes(node, 1); step++) {
        LIST_PUSH(node->scratch, &parts, pick(node, x, course.axis, step));
    }
    return parts;
}

static Value *scanned_whole(Lowering *node, const Sequence *parts, int index) {
    Course course = read_course(node, "output", index, parts->count ? parts->items[0]->shape.rank + 1 : 1);
    return in_order(node, stack(node, parts->items, parts->count, course.axis), course);
}

/* A body takes the states and then a part of each scanned input, and gives the same for the outputs. */
static Value *lower_scan(Lowering *node) {
    const Onnx__Graph *body = attribute_graph(node, "body");
    attribute_require(node, "num_scan_inputs");
    int scanned = (int)attribute_between(node, "num_scan_inputs", 1, 1, node->input_count);
    int states = node->input_count - scanned;
    if (failed(node) || (int)body->n_input != node->input_count || (int)body->n_output < states) {
        return refuse(node, "its body must take %d inputs and give at least %d outputs", node->input_count,
                      states);
    }
    int scans = (int)body->n_output - states;
    Datum *data = ARENA_ARRAY(node->scratch, Datum, node->input_count + scans);
    Sequence *parts = ARENA_ARRAY(node->scratch, Sequence, scanned);
    Sequence *lists = ARENA_ARRAY(node->scratch, Sequence, scans);
    for (int index = 0; index < states; index++) {
        data[index] = input_datum(node, index);
    }
    for (int index = 0; index < scanned; index++) {
        parts[index] = scanned_parts(node, node->inputs[states + index], index);
        if (parts[index].count != parts[0].count) {
            return refuse(node, "the inputs that it scans differ in length");
        }
    }
    for (int step = 0; step < parts[0].count && !failed(node); step++) {
        for (int index = 0; index < scanned; index++) {
            data[states + index] = (Datum){.tensor = parts[index].items[step]};
        }
        run_graph(node, body, arena_format(node->scratch, "%s/%d/", node->origin->name, step), data, data);
        collect(node, lists, data + states, scans);
    }
    for (int index = 0; index < states + scans && !failed(node); index++) {
        set_output(node, index,
                   index < states
                       ? data[index]
                       : (Datum){.tensor = scanned_whole(node, &lists[index - states], index - states)});
    }
    return NULL;
}

const Operator CONTROL_OPERATORS[] = {
    {"If", lower_if, 1, "cond!", "then_branch else_branch"},
    {"Loop", lower_loop, 1, "M!? cond!? initial*?~", "body", "Unrolled, but for an EmbeddingBag's."},
    {"Scan", lower_scan, 9, "inputs*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     "Unrolled."},
    {0},
};
