/* Changing a batch size that is built into a model. */
#include "ops/gradient.h"
#include "tests/unit/onnx/models.h"

/* In `nodes`, @ stands for the built-in batch size. */
static const Model *model_with_batch(const char *nodes, int baked) {
    char *yaml = arena_format(
        test_arena,
        "{inputs: {x: {shape: [@, 4, 2]}}, params: {w: {shape: [2, 2]}, token: {shape: [1, 1, 2]},"
        " kernel: {shape: [3, 4, 1]}, c: {shape: [4]}, mean: {shape: [4]}, var: {shape: [4]}},"
        " nodes: [%s], outputs: [y]}",
        nodes);
    for (char *at = yaml; *at; at++) {
        *at = (char)(*at == '@' ? '0' + baked : *at);
    }
    return inline_model(yaml);
}

static Graph *import_batch(const char *nodes, int baked, int batch) {
    Graph *graph = import_model(model_with_batch(nodes, baked),
                                &(ImportOptions){.mode = IMPORT_TRAINING, .batch = batch})
                       .graph;
    if (graph) {
        fill_variables(graph, 3);
    }
    return graph;
}

static bool same_value(const Graph *graph, Value *value, const Graph *other, Value *expected_value) {
    Tensor got = reference_value(graph, value);
    Tensor expected = reference_value(other, expected_value);
    return tensor_distance(&got, &expected, 1e-3) < 1e-5;
}

static Value *input_gradient(Graph *graph) {
    Value *y = graph->outputs.items[0].value;
    Value *x = graph_find_variable(graph, "x");
    Value *gradient = NULL;
    build_gradients(graph, &(Differentiation){1, &y, &y, 1, &x}, &gradient);
    return gradient;
}

TEST(onnx_batch, gives_what_a_model_written_for_that_batch_gives) {
    static const char *const SAFE[] = {
        "{op: Reshape, in: x, out: a, attrs: {shape: [-1, 2]}}, {op: MatMul, in: [a, w], out: b},"
        "{op: Reshape, in: b, out: y, attrs: {shape: [@, 8]}}",
        "{op: Transpose, in: x, out: a, attrs: {perm: [1, 0, 2]}}, {op: Reshape, in: a, out: b, attrs: "
        "{shape: [-1, 2]}},"
        "{op: Gemm, in: [b, w], out: d}, {op: Reshape, in: d, out: e, attrs: {shape: [4, @, 2]}},"
        "{op: Softmax, in: e, out: y, attrs: {axis: 0}}",
        "{op: Expand, in: token, out: a, attrs: {shape: [@, 1, 2]}}, {op: Concat, in: [a, x], out: y, attrs: "
        "{axis: 1}}",
        "{op: Conv, in: [x, kernel], out: a}, {op: Dropout, in: a, out: y}",
        "{op: ConstantOfShape, out: a, attrs: {shape: [@, 4, 1], value: 2.0}}, {op: Mul, in: [x, a], out: y}",
        "{op: Transpose, in: x, out: a, attrs: {perm: [0, 2, 1]}}, {op: MatMul, in: [x, a], out: y}",
        "{op: Range, out: rows, attrs: {start: 0, limit: @, delta: 1}}, {op: Reshape, in: rows, out: a, "
        "attrs: {shape: [@, 1]}},"
        "{op: Pad, in: a, out: b, attrs: {pads: [0, 0, 0, 1], constant_value: 2}}, {op: GatherND, in: [x, "
        "b], out: y}",
        "{op: MaxPool, in: x, out: y, attrs: {kernel_shape: [2]}}",
        "{op: BatchNormalization, in: [x, c, c, mean, var], out: y}",
        "{op: ReduceMean, in: x, out: y, attrs: {keepdims: 0}}",
    };
    for (int index = 0; index < COUNT_OF(SAFE) * 2; index++) {
        const char *nodes = SAFE[index / 2];
        Graph *expected = import_batch(nodes, 5, 5);
        Graph *graph = import_batch(nodes, index % 2 ? 1 : 3, 5);
        bool same =
            graph && expected && graph->updates.count == expected->updates.count &&
            same_value(graph, graph->outputs.items[0].value, expected, expected->outputs.items[0].value);
        if (same) {
            same = same_value(graph, input_gradient(graph), expected, input_gradient(expected));
        }
        for (int update = 0; same && update < graph->updates.count; update++) {
            same = same_value(graph, graph->updates.items[update].value, expected,
                              expected->updates.items[update].value);
        }
        CHECK_THAT(same, "from a batch of %d: %s", index % 2 ? 1 : 3, nodes);
        error_clear(test_error);
    }
}

TEST(onnx_batch, is_refused_where_samples_meet) {
    static const char *const UNSAFE[] = {
        "{op: Softmax, in: x, out: y, attrs: {axis: 0}}",
        "{op: Reshape, in: x, out: y, attrs: {shape: [2, -1]}}",
        "{op: ReduceSum, in: x, out: a}, {op: Div, in: a, out: y, attrs: {B: 3.0}}",
        "{op: Mul, in: x, out: y, attrs: {B: [[[1.0]], [[2]], [[3]]]}}",
        "{op: Slice, in: x, out: y, attrs: {starts: [1], ends: [3]}}",
        "{op: Concat, in: [x, x], out: y, attrs: {axis: 0}}",
        "{op: ReduceMean, in: x, out: a}, {op: Grad, in: [a, x], out: b}, {op: Mul, in: [a, b], out: y}",
    };
    for (int index = 0; index < COUNT_OF(UNSAFE); index++) {
        CHECK_THAT(!import_batch(UNSAFE[index], 3, 5), "%s", UNSAFE[index]);
        CHECK_REFUSED("a batch size of 3 built in, which cannot safely become 5: node '");
    }
}

TEST(onnx_batch, a_batch_of_one_does_not_hide_where_samples_meet) {
    static const char *const UNSAFE[] = {
        "{op: Softmax, in: x, out: y, attrs: {axis: 0}}",
        "{op: ReduceSum, in: x, out: a, attrs: {axes: [0]}}, {op: Sub, in: [x, a], out: y}",
        "{op: Flatten, in: x, out: a}, {op: Gemm, in: [a, a], out: y, attrs: {transB: 1}}",
        "{op: Gather, in: x, out: y, attrs: {indices: 0}}",
    };
    for (int index = 0; index < COUNT_OF(UNSAFE); index++) {
        CHECK_THAT(!import_batch(UNSAFE[index], 1, 5), "%s", UNSAFE[index]);
        CHECK_REFUSED("cannot safely become 5");
    }
}
