/* Operators and attributes that ONNX's installed tests leave out, against numbers worked out by hand, the
 * moments of distributions, and plain loops. */
#include "tests/unit/onnx/claims.h"
#include "tests/unit/onnx/models.h"

#include <math.h>

void note_operators(const Model *model, Table *tested) {
    const Onnx__Graph *graph = model->proto->graph;
    for (size_t index = 0; index < graph->n_node; index++) {
        table_put_name(tested, graph->node[index]->op_type, tested);
    }
}

static Graph *import_noted(const char *yaml, Table *tested) {
    const Model *model = inline_model(yaml);
    Graph *graph = import_model(model, NULL).graph;
    CHECK_THAT(graph, "%s", yaml);
    fill_variables(graph, 1);
    note_operators(model, tested);
    return graph;
}

typedef struct {
    const char *nodes; /* They give y. */
    Shape shape;
    double elements[12];
} Example;

static const Example EXAMPLES[] = {
    {"{op: BitwiseAnd, out: y, attrs: {A: [12, 7], B: 10}}", {1, {2}}, {8, 2}},
    {"{op: BitwiseOr, out: y, attrs: {A: [12, 7], B: 10}}", {1, {2}}, {14, 15}},
    {"{op: BitwiseXor, out: y, attrs: {A: [12, 7], B: 10}}", {1, {2}}, {6, 13}},
    {"{op: BitwiseNot, out: y, attrs: {X: [0, -5]}}", {1, {2}}, {-1, 4}},
    {"{op: Gelu, out: y, attrs: {X: [1.0, -2]}}", {1, {2}}, {0.8413447, -0.0455003}},
    {"{op: Gelu, out: y, attrs: {X: [1.0, -2], approximate: tanh}}", {1, {2}}, {0.8411920, -0.0454023}},
    {"{op: Mish, out: y, attrs: {X: [1.0, -1]}}", {1, {2}}, {0.8650984, -0.3034015}},
    {"{op: Swish, out: y, attrs: {X: [1.0, -1], alpha: 2}}", {1, {2}}, {0.8807971, -0.1192029}},
    {"{op: RMSNormalization, out: y, attrs: {X: [[1.0, 7]], scale: [5.0, 10], epsilon: 0}}",
     {2, {1, 2}},
     {1, 14}},
    {"{op: GroupNormalization, out: y, attrs: {X: [[[1.0], [3], [9], [5]]], scale: [1.0, 2, 3, 4], "
     "bias: [0.0, 0, 0, 1], num_groups: 2, epsilon: 0}}",
     {3, {1, 4, 1}},
     {-1, 2, 3, -3}},
    {"{op: GroupNormalization, out: y, attrs: {X: [[[1.0], [3], [9], [5]]], scale: [2.0, 3], bias: [0.0, 1], "
     "num_groups: 2, epsilon: 0}}",
     {3, {1, 4, 1}},
     {-2, 2, 4, -2}},
    {"{op: LpNormalization, out: y, attrs: {input: [[3.0, -4], [0, 0]]}}", {2, {2, 2}}, {0.6, -0.8, 0, 0}},
    {"{op: LpPool, out: y, attrs: {X: [[[3.0, -4, 3]]], kernel_shape: [2]}}", {3, {1, 1, 2}}, {5, 5}},
    {"{op: GlobalLpPool, out: y, attrs: {X: [[[3.0, -4, 3]]], p: 1}}", {3, {1, 1, 1}}, {10}},
    {"{op: AveragePool, out: y, attrs: {X: [[[1.0, 2, 3, 4, 5]]], kernel_shape: [2], dilations: [2], pads: "
     "[1, 1]}}",
     {3, {1, 1, 5}},
     {2, 2, 3, 4, 4}},
    {"{op: Pad, out: y, attrs: {data: [1.0, 2, 3], pads: [4, 1], mode: wrap}}",
     {1, {8}},
     {3, 1, 2, 3, 1, 2, 3, 1}},
    {"{op: Pad, out: y, attrs: {data: [[1.0, 2, 3]], pads: [-1, 2], axes: [-1], constant_value: 9}}",
     {2, {1, 4}},
     {2, 3, 9, 9}},
    {"{op: Split, out: [a, b, y], attrs: {input: [1, 2, 3, 4, 5], num_outputs: 3}}", {1, {1}}, {5}},
    {"{op: ScatterElements, out: y, attrs: {data: [[1.0, 2], [3, 4]], indices: [[1, 1]], updates: [[7.0, "
     "5]], "
     "axis: 1, reduction: max}}",
     {2, {2, 2}},
     {1, 7, 3, 4}},
    {"{op: ScatterND, out: y, attrs: {data: [[1.0, 2], [3, 4]], indices: [[1, -1], [0, 0], [1, 1]], "
     "updates: [7.0, 8, 9]}}",
     {2, {2, 2}},
     {8, 2, 3, 9}},
    {"{op: Resize, out: y, attrs: {X: [0.0, 8, 16, 32], sizes: [2], mode: linear, antialias: 1, "
     "exclude_outside: 1}}",
     {1, {2}},
     {40.0 / 7, 152.0 / 7}},
    {"{op: Resize, out: y, attrs: {X: [[1.0, 2, 3, 4], [5, 6, 7, 8]], sizes: [1, 3], axes: [0, 1], "
     "keep_aspect_ratio_policy: not_larger}}",
     {2, {1, 2}},
     {1, 3}},
    {"{op: Einsum, out: y, attrs: {inputs: [[1, 2], [3, 4]], equation: 'ii'}}", {0}, {5}},
    {"{op: Constant, out: a, attrs: {value: [[1.0, 2], [3, 4]]}}, "
     "{op: Einsum, in: [a, a, a], out: y, attrs: {equation: 'ij,jk,lk->li'}}",
     {2, {2, 2}},
     {27, 59, 61, 133}},
    {"{op: RotaryEmbedding, out: y, attrs: {X: [[[1.0, 2, 3, 4]]], cos_cache: [[9.0, 9], [0, 1]], "
     "sin_cache: [[9.0, 9], [1, 0]], position_ids: [[1]], num_heads: 1}}",
     {3, {1, 1, 4}},
     {-3, 2, 1, 4}},
    {"{op: RotaryEmbedding, out: y, attrs: {X: [[[[1.0, 2, 3, 4]]]], cos_cache: [[[0.0]]], sin_cache: "
     "[[[1.0]]], "
     "interleaved: 1, rotary_embedding_dim: 2}}",
     {4, {1, 1, 1, 4}},
     {-2, 1, 3, 4}},
    {"{op: SplitToSequence, out: s, attrs: {input: [1, 2, 3, 4, 5], split: 2}}, "
     "{op: SequenceErase, in: s, out: t, attrs: {position: 0}}, {op: SequenceAt, in: s, out: a, attrs: "
     "{position: -3}}, "
     "{op: SequenceInsert, in: [t, a], out: u}, {op: ConcatFromSequence, in: u, out: y, attrs: {axis: 0}}",
     {1, {5}},
     {3, 4, 5, 1, 2}},
    {"{op: SequenceEmpty, out: s}, {op: SequenceLength, in: s, out: n}, {op: SequenceConstruct, in: [n, n], "
     "out: t}, "
     "{op: ConcatFromSequence, in: t, out: y, attrs: {axis: 0, new_axis: 1}}",
     {1, {2}},
     {0, 0}},
    {"{op: Constant, out: x, attrs: {value: [[1, 2, 3], [4, 5, 6]]}}, {op: Constant, out: z, attrs: {value: "
     "[0, 0]}}, "
     "{op: Scan, in: [z, x], out: [s, y], attrs: {num_scan_inputs: 1, scan_input_axes: [1], "
     "scan_input_directions: [1], "
     "scan_output_axes: [-1], scan_output_directions: [1], body: {inputs: [a, b], outputs: [c, c], "
     "nodes: [{op: Add, in: [a, b], out: c}]}}}",
     {2, {2, 3}},
     {6, 5, 3, 15, 11, 6}},
    /* These numbers are PyTorch's. */
    {"{op: AffineGrid, out: y, attrs: {theta: [[[1.0, 2, 3], [0, -1, 1]]], size: [1, 1, 2, 2]}}",
     {4, {1, 2, 2, 2}},
     {1.5, 1.5, 2.5, 1.5, 3.5, 0.5, 4.5, 0.5}},
    {"{op: GridSample, out: y, attrs: {X: [[[[[1.0, 2], [3, 4]], [[5, 6], [7, 9]]]]], "
     "grid: [[[[[0.2, -0.1, 0.4], [1.7, 0, -1]]]]], padding_mode: reflection, align_corners: 1}}",
     {5, {1, 1, 1, 1, 2}},
     {5.489, 2.65}},
    {"{op: Col2Im, out: y, attrs: {input: [[[1.0, 2, 3, 4], [5, 6, 7, 8]]], image_shape: [2, 3], "
     "block_shape: [1, 2], pads: [0, 1, 0, 1], strides: [1, 2]}}",
     {4, {1, 1, 2, 3}},
     {5, 2, 6, 7, 4, 8}},
    {"{op: DFT, out: y, attrs: {input: [[1.0, 0], [2, 3], [4, 0]], inverse: 1, onesided: 1}}",
     {2, {4, 1}},
     {2.25, -2.25, 0.25, 0.75}},
    {"{op: SoftmaxCrossEntropyLoss, out: y, attrs: {scores: [[1.0, 2], [5, 3]], labels: [[0.5, 0.5], [0.1, "
     "0.9]], "
     "weights: [1.0, 3]}}",
     {0},
     {3.4409609}},
};

static void check_fixed_examples(Table *tested) {
    for (int index = 0; index < COUNT_OF(EXAMPLES); index++) {
        const Example *example = &EXAMPLES[index];
        Graph *graph =
            import_noted(arena_format(test_arena, "{nodes: [%s], outputs: [y]}", example->nodes), tested);
        CHECK_THAT(output_is(graph, "y", example->shape, example->elements), "%s", example->nodes);
    }
}

static void check_moments(const char *node, double mean, double deviation, Table *tested) {
    const int count = 20000;
    Graph *graph = import_noted(
        arena_format(
            test_arena,
            "{nodes: [{op: ConstantOfShape, out: x, attrs: {shape: [%d], value: 0.2}}, %s], outputs: [y]}",
            count, node),
        tested);
    Tensor drawn = output_elements(graph, "y");
    double sum = 0;
    double squares = 0;
    for (int index = 0; index < count; index++) {
        sum += tensor_real(&drawn, index) - mean;
        squares += pow(tensor_real(&drawn, index) - mean, 2);
    }
    CHECK_THAT(fabs(sum / count) < 0.03 * deviation && fabs(sqrt(squares / count) / deviation - 1) < 0.03,
               "%s", node);
}

static void check_distributions(Table *tested) {
    check_moments("{op: Bernoulli, in: x, out: y}", 0.2, 0.4, tested);
    check_moments("{op: RandomNormalLike, in: x, out: y, attrs: {mean: 3, scale: 2}}", 3, 2, tested);
    check_moments("{op: RandomNormal, out: y, attrs: {shape: [20000]}}", 0, 1, tested);
    check_moments("{op: RandomUniformLike, in: x, out: y}", 0.5, sqrt(1.0 / 12), tested);
    check_moments("{op: RandomUniform, out: y, attrs: {shape: [20000], low: -1, high: 5}}", 2, sqrt(3),
                  tested);
    check_moments("{op: Dropout, in: x, out: y, attrs: {ratio: 0.2, training_mode: true}}", 0.2, 0.1, tested);
}

enum { HEADS = 4, SHARED = 2, QUERIES = 3, PAST = 2, KEYS = 5, DEPTH = 2 };

/* One element of causal attention with shared key heads, a past, a mask and perhaps a cap. */
static double plain_attention(const Graph *graph, int head, int row, int column, double cap) {
    Tensor query = variable_elements(graph, "q");
    Tensor mask = variable_elements(graph, "mask");
    Tensor keys = output_elements(graph, "keys");
    Tensor values = output_elements(graph, "values");
    double total = 0;
    double mixed = 0;
    for (int key = 0; key <= row + PAST; key++) {
        int start = (head / SHARED * KEYS + key) * DEPTH;
        double score = 0;
        for (int inner = 0; inner < DEPTH; inner++) {
            score +=
                tensor_real(&query, (row * HEADS + head) * DEPTH + inner) * tensor_real(&keys, start + inner);
        }
        score = cap > 0 ? cap * tanh(score / sqrt(DEPTH) / cap) : score / sqrt(DEPTH);
        double weight = exp(score) * tensor_real(&mask, (head * QUERIES + row) * KEYS + key);
        total += weight;
        mixed += weight * tensor_real(&values, start + column);
    }
    return total > 0 ? mixed / total : 0;
}

static void check_attention(double cap, Table *tested) {
    Graph *graph = import_noted(
        arena_format(test_arena,
                     "{inputs: {q: {shape: [1, 3, 8]}, k: {shape: [1, 3, 4]}, v: {shape: [1, 3, 4]},"
                     "  mask: {shape: [4, 3, 5], dtype: bool}, old: {shape: [1, 2, 2, 2]}},"
                     " nodes: [{op: Attention, in: [q, k, v, mask, old, old], out: [y, keys, values],"
                     "  attrs: {q_num_heads: 4, kv_num_heads: 2, is_causal: 1, softcap: %g}}],"
                     " outputs: [y, keys, values]}",
                     cap),
        tested);
    double expected[QUERIES * HEADS * DEPTH];
    for (int index = 0; index < COUNT_OF(expected); index++) {
        expected[index] =
            plain_attention(graph, index / DEPTH % HEADS, index / DEPTH / HEADS, index % DEPTH, cap);
    }
    CHECK(output_is(graph, "y", SHAPE(1, QUERIES, HEADS * DEPTH), expected));
    Tensor keys = output_elements(graph, "keys");
    Tensor fresh = variable_elements(graph, "k");
    CHECK(tensor_real(&keys, (KEYS + PAST + 1) * DEPTH) == tensor_real(&fresh, (SHARED + 1) * DEPTH));
}

static void check_nested_gradients(Table *tested) {
    Graph *graph =
        import_noted("{inputs: {x: {shape: [2]}}, outputs: [first, second], nodes: ["
                     " {op: Pow, in: x, out: y, attrs: {Y: 3}}, {op: Grad, in: [y, x], out: first},"
                     " {op: Grad, in: [first, x], out: second}]}",
                     tested);
    set_variable(graph, "x", tensor_of(DTYPE_F32, SHAPE(2), (double[]){2, -1}));
    CHECK(OUTPUT_IS(graph, "first", SHAPE(2), 12, 3));
    CHECK(OUTPUT_IS(graph, "second", SHAPE(2), 12, -6));
}

static void check_called_file(Table *tested) {
    const char *path =
        write_message("scale.onnx", model_message("{inputs: {x: {shape: [1]}}, params: {w: {shape: [1]}},"
                                                  " nodes: [{op: Mul, in: [x, w], out: y}], outputs: [y]}"));
    Graph *graph =
        import_noted(arena_format(test_arena,
                                  "{inputs: {x: {shape: [2]}}, outputs: [c], nodes: ["
                                  " {op: Call, in: x, out: a, attrs: {file: &file '%s'}},"
                                  " {op: Call, in: a, out: b, attrs: {file: *file}},"
                                  " {op: Call, in: b, out: c, attrs: {file: *file, prefix: other.}}]}",
                                  path),
                     tested);
    set_variable(graph, "x", tensor_of(DTYPE_F32, SHAPE(2), (double[]){1, -1}));
    set_variable(graph, "w", tensor_of(DTYPE_F32, SHAPE(1), (double[]){2}));
    set_variable(graph, "other.w", tensor_of(DTYPE_F32, SHAPE(1), (double[]){5}));
    CHECK(graph->variables.count == 3 && OUTPUT_IS(graph, "c", SHAPE(2), 20, -20));
}

void check_examples(Table *tested) {
    check_called_file(tested);
    check_fixed_examples(tested);
    check_distributions(tested);
    check_attention(0, tested);
    check_attention(0.5, tested);
    check_nested_gradients(tested);
}

TEST(onnx_examples, give_the_known_results) {
    check_examples(&(Table){.arena = test_arena});
}
