/* Inline graphs, the options of an import, and what the planner is promised. */
#include "formats/onnx/operators/lowering.h"
#include "ops/gradient.h"
#include "tests/unit/onnx/models.h"

#include <string.h>

static const char NETWORK[] = "inputs: {x: {shape: [batch, 2]}}\n"
                              "params: {w: {shape: [2, 2]}, gain: {shape: [2]}, shift: {shape: [2]}, mean: "
                              "{shape: [2]}, var: {shape: [2]}}\n"
                              "nodes:\n"
                              "  - {name: norm, op: BatchNormalization, in: [x, gain, shift, mean, var], "
                              "out: normed, attrs: {epsilon: 0}}\n"
                              "  - {name: /head/fc/MatMul, op: MatMul, in: [normed, w], out: mixed}\n"
                              "  - {name: drop, op: Dropout, in: mixed, out: y}\n"
                              "outputs: [y, normed, mixed]\n";

static Imported import_network(ImportOptions options) {
    options.batch = 2;
    Imported imported = import_model(inline_model(NETWORK), &options);
    if (imported.graph) {
        fill_variables(imported.graph, 1);
        set_variable(imported.graph, "x", tensor_of(DTYPE_F32, SHAPE(2, 2), (double[]){1, 0, 3, 8}));
        set_variable(imported.graph, "gain", tensor_of(DTYPE_F32, SHAPE(2), (double[]){1, 1}));
        set_variable(imported.graph, "shift", zero_tensor(DTYPE_F32, SHAPE(2)));
        set_variable(imported.graph, "mean", tensor_of(DTYPE_F32, SHAPE(2), (double[]){1, 2}));
        set_variable(imported.graph, "var", tensor_of(DTYPE_F32, SHAPE(2), (double[]){4, 4}));
    }
    return imported;
}

static bool drops(const Graph *graph) {
    Tensor before = output_elements(graph, "mixed");
    Tensor after = output_elements(graph, "y");
    return tensor_distance(&before, &after, 1e-3) > 0.1;
}

TEST(onnx_import, training_uses_the_batch_and_moves_the_running_statistics) {
    Imported imported = import_network((ImportOptions){.mode = IMPORT_TRAINING});
    Graph *graph = imported.graph;
    CHECK(OUTPUT_IS(graph, "normed", SHAPE(2, 2), -1, -1, 1, 1));
    CHECK(drops(graph) && imported.dropouts == 1);
    CHECK(imported.trainable_tensors == 3 && imported.trainable_elements == 8);
    REQUIRE(graph->updates.count == 2);
    for (int index = 0; index < 2; index++) {
        graph_add_output(graph, graph->updates.items[index].variable->name,
                         graph->updates.items[index].value);
    }
    CHECK(OUTPUT_IS(graph, "mean", SHAPE(2), 1.1, 2.2));
    CHECK(OUTPUT_IS(graph, "var", SHAPE(2), 3.8, 6.8));
}

TEST(onnx_import, other_modes_use_the_running_statistics) {
    const ImportOptions choices[] = {{.mode = IMPORT_AS_WRITTEN},
                                     {.mode = IMPORT_EVALUATION},
                                     {.mode = IMPORT_TRAINING, .frozen_statistics = true}};
    for (int index = 0; index < COUNT_OF(choices); index++) {
        Imported imported = import_network(choices[index]);
        CHECK(OUTPUT_IS(imported.graph, "normed", SHAPE(2, 2), 0, -1, 1, 3));
        CHECK(imported.graph->updates.count == 0 && imported.dropouts == 1);
        CHECK(drops(imported.graph) == (choices[index].mode == IMPORT_TRAINING));
    }
}

TEST(onnx_import, channel_dropout_is_off_in_evaluation) {
    const Model *model = inline_model(
        "{inputs: {x: {shape: [3]}}, outputs: [y], nodes: [{op: RandomUniformLike, in: x, out: u},"
        " {op: Less, in: u, out: kept, attrs: {B: 0.7}}, {op: CastLike, in: [kept, x], out: y0},"
        " {op: Div, in: y0, out: y, attrs: {B: 0.7}}]}");
    Imported imported = import_model(model, &(ImportOptions){.mode = IMPORT_EVALUATION});
    CHECK(OUTPUT_IS(imported.graph, "y", SHAPE(3), 1, 1, 1) && imported.dropouts == 1);
    Graph *graph = import_model(model, &(ImportOptions){.mode = IMPORT_TRAINING}).graph;
    fill_variables(graph, 1);
    CHECK(!OUTPUT_IS(graph, "y", SHAPE(3), 1, 1, 1));
}

TEST(onnx_import, globs_choose_what_is_trained) {
    Imported imported =
        import_network((ImportOptions){.trainable = {1, NAMES("*")}, .frozen = {1, NAMES("s*")}});
    REQUIRE(imported.graph);
    CHECK(imported.trainable_tensors == 2 && imported.frozen_tensors == 1 && imported.frozen_elements == 2);
    CHECK(!graph_find_variable(imported.graph, "shift")->variable->trainable);
    CHECK(graph_find_variable(imported.graph, "mean")->variable->role == ROLE_BUFFER);
    import_network((ImportOptions){.frozen = {1, NAMES("bias*")}});
    CHECK_REFUSED("frozen: 'bias*' matches no parameter");
    import_network((ImportOptions){.stop_gradient = {1, NAMES("teacher")}});
    CHECK_REFUSED("stop_gradient: 'teacher' matches no");
}

TEST(onnx_import, stop_gradient_matches_nodes_tensors_and_enclosing_modules) {
    const char *const *patterns = NAMES("norm", "mixed", "head", "x");
    for (int index = 0; patterns[index]; index++) {
        Graph *graph = import_network((ImportOptions){.stop_gradient = {1, patterns + index}}).graph;
        REQUIRE(graph);
        Value *y = graph_find_output(graph, "y");
        Value *x = graph_find_variable(graph, "x");
        Value *gradient = NULL;
        build_gradients(graph, &(Differentiation){1, &y, NULL, 1, &x}, &gradient);
        graph_add_output(graph, "gradient", gradient);
        CHECK(OUTPUT_IS(graph, "gradient", SHAPE(2, 2), 0, 0, 0, 0));
    }
}

TEST(onnx_import, parameters_start_as_their_use_suggests) {
    Graph *graph = import_inline(
        "{inputs: {x: {shape: [1, 6]}}, outputs: [z], params: {a: {shape: [6, 24], init: kaiming}, gain: "
        "{shape: [24]},"
        " b: {shape: [4, 6, 2, 2], init: kaiming}, c: {shape: [2, 4]}, d: {shape: [], init: {normal: 0.5}}},"
        " nodes: [{op: MatMul, in: [x, a], out: y}, {op: LayerNormalization, in: [y, gain], out: z}]}");
    REQUIRE(graph);
    const double bounds[] = {1, 0.5, 1};
    const char *const *names = NAMES("a", "b", "c");
    for (int index = 0; names[index]; index++) {
        const Initial *initial = &graph_find_variable(graph, names[index])->variable->initial;
        CHECK(initial->kind == INITIAL_UNIFORM && initial->second == bounds[index]);
    }
    CHECK(graph_find_variable(graph, "gain")->variable->initial.first == 1);
    CHECK(graph_find_variable(graph, "d")->variable->initial.kind == INITIAL_NORMAL);
}

TEST(onnx_import, user_nodes_have_distinct_data_inputs_and_a_primitive) {
    Graph *graph = import_inline("{inputs: {x: {shape: [2, 3]}}, outputs: [z], nodes: ["
                                 "{name: square, op: Mul, in: [x, x], out: y},"
                                 "{op: Reshape, in: y, out: z, attrs: {shape: [2, -1]}}]}");
    REQUIRE(graph && graph->user_nodes.count == 2);
    const UserNode *users = graph->user_nodes.items;
    CHECK(users[0].input_count == 2 && users[0].inputs[0] != users[0].inputs[1]);
    CHECK(users[1].input_count == 1 && !strcmp(users[1].inputs[0]->name, "y"));
    CHECK(graph_find_output(graph, "z")->node->origin == users[1].origin);
}

TEST(onnx_import, large_masks_are_not_expanded) {
    Graph *graph = import_inline(
        "{outputs: [y], nodes: [{op: ConstantOfShape, out: x, attrs: {shape: [1000000, 1000000]}},"
        " {op: Trilu, in: x, out: y}]}");
    CHECK(graph && !graph_find_output(graph, "y")->constant);
}

TEST(onnx_import, data_settles_symbolic_dimensions) {
    const Model *model =
        inline_model("{inputs: {x: {shape: [n, 2*d + 1]}, z: {shape: [n, d, (d + 1)//2, my size]}},"
                     " nodes: [], outputs: [z]}");
    InputBinding given = {.name = "x", .shape = SHAPE(4, 7)};
    ImportOptions options = {
        .input_count = 1, .inputs = &given, .dimensions = &(DimensionBinding){"my size", 5}};
    import_model(model, &options);
    CHECK_REFUSED("dims: {my size: N}");
    options.dimension_count = 1;
    Graph *graph = import_model(model, &options).graph;
    CHECK(graph && shape_equal(&graph_find_output(graph, "z")->shape, &SHAPE(4, 3, 2, 5)));
    given.shape = SHAPE(4, 8);
    import_model(model, &options);
    CHECK_REFUSED("input 'x': dimension 1 is 2*d + 1 = 7 in the model and 8 in the data");
}

TEST(onnx_import, faults_name_their_line_and_cause) {
    static const char *const CASES[][2] = {
        {"{op: Rellu, in: x, out: y}",
         "job.yaml:3: node 'y': the operator Rellu is not supported; did you mean Relu?"},
        {"{op: RoiAlign, in: x, out: a}, {op: MelWeightMatrix, in: x, out: y}",
         "RoiAlign is not supported\njob.yaml:3: node 'y'"},
        {"{name: s, op: Softmax, in: x, out: y, attrs: {axes: 1}}",
         "job.yaml:3: node 's' (Softmax): it has no attribute"},
        {"{op: Softmax, in: x, out: y, attrs: {axis: 2}}", "axis 2 is outside"},
        {"{op: Softmax, in: x, out: y, attrs: {axis: [1]}}", "must be an integer"},
        {"{op: Add, in: x, out: y}", "its input 'B' is missing"},
        {"{op: Relu, in: [x, x], out: y}", "at most 1 inputs"},
        {"{op: Relu, in: x, out: [y, z]}", "no output number 2"},
        {"{op: Relu, in: x, out: x}", "'x' is defined twice"},
        {"{op: Relu, in: x, out: z}", "outputs: 'y' is no input"},
        {"{op: Relu, inputs: x, out: y}", "inputs"},
        {"{name: a, op: Relu, in: x, out: z}, {name: a, op: Relu, in: x, out: y}", "is named 'a' too"},
        {"{op: Reshape, in: x, out: y, attrs: {shape: [4, -1]}}",
         "6 elements of [2, 3] cannot take the shape [4, -1]"},
        {"{op: Reshape, in: [x, x], out: y}", "must be known when the model is compiled"},
        {"{op: Expand, in: x, out: y, attrs: {shape: [9999999999, 9999999999, 1, 1]}}", "too large"},
        {"{op: Einsum, in: [x, x], out: y, attrs: {equation: 'ij,jk->iz'}}", "malformed"},
        {"{op: Loop, out: y, attrs: {M: 2, body: {inputs: [i, c], outputs: [c, z], nodes: [{op: Relu, in: w, "
         "out: z}]}}}",
         "node 'y/0/z' (Relu): 'w' is no input"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        import_inline(arena_format(test_arena, "inputs: {x: {shape: [2, 3]}}\noutputs: [y]\nnodes: [%s]",
                                   CASES[index][0]));
        CHECK_REFUSED(CASES[index][1]);
    }
}

static const char *random_list(Dice *dice) {
    static const char *const NUMBERS[] = {
        "0", "1", "1", "1", "2", "2", "3", "-1", "-3", "9223372036854775807", "-9223372036854775808", "0.5"};
    const char *text = NUMBERS[dice_between(dice, 0, COUNT_OF(NUMBERS) - 1)];
    if (dice_chance(dice, 0.5)) {
        return text;
    }
    for (int64_t more = dice_between(dice, 0, 3); more > 0; more--) {
        text =
            arena_format(test_arena, "%s, %s", text, NUMBERS[dice_between(dice, 0, COUNT_OF(NUMBERS) - 1)]);
    }
    return arena_format(test_arena, "[%s]", text);
}

static const char *random_node(Dice *dice, const Operator *op) {
    const char *inputs = "";
    const char *attributes = "";
    for (int index = 0; index < MAX_FORMALS && operator_formal(op, index).name[0]; index++) {
        Formal formal = operator_formal(op, index);
        bool given = !(formal.optional || formal.repeated) || dice_chance(dice, 0.3);
        if (given && formal.constant) {
            attributes = arena_format(test_arena, "%s%s: %s, ", attributes, formal.name, random_list(dice));
        }
        inputs = given && !formal.constant
                     ? arena_format(test_arena, "%s%c, ", inputs, (char)dice_between(dice, 'a', 'h'))
                     : arena_format(test_arena, "%s%s", inputs, formal.variadic ? "" : "null, ");
    }
    char *rest = NULL;
    char *names = arena_format(test_arena, "%s", op->attributes);
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        if (dice_chance(dice, 0.25)) {
            attributes = arena_format(test_arena, "%s%s: %s, ", attributes, name, random_list(dice));
        }
    }
    return arena_format(test_arena, "{op: %s, in: [%s], out: [y], attrs: {%s}}", op->name, inputs,
                        attributes);
}

TEST(onnx_import, any_arguments_give_a_graph_or_a_located_error) {
    enum { TRIES = 20 };
    Dice dice = {5};
    OperatorList operators = operator_list(test_arena);
    for (int index = 0; index < operators.count * TRIES; index++) {
        const char *node = random_node(&dice, &operators.items[index / TRIES]);
        Graph *graph = import_inline(arena_format(test_arena,
                                                  "{inputs: {a: {shape: []}, b: {shape: [2]}, c: {shape: [2, "
                                                  "2]}, d: {shape: [2, 2, 2]}, e: {shape: [2, 2, 0, 2]},"
                                                  " f: {shape: [2, 2, 2, 2]}, g: {shape: [2, 2], dtype: "
                                                  "i64}, h: {shape: [1, 1, 1, 1, 1, 1, 2, 2]}},"
                                                  " nodes: [%s], outputs: [y]}",
                                                  node));
        bool located = test_error->status == STATUS_BAD_INPUT && strstr(test_error->message, "job.yaml:1");
        CHECK_THAT(graph ? shape_is_valid(&graph->outputs.items[0].value->shape) : located, "%s", node);
        error_clear(test_error);
    }
}

TEST(onnx_import, embedding_bags_take_any_offsets) {
    static const char *const OPS[] = {"ReduceSum", "ReduceMean", "ReduceMax"};
    static const double EXPECTED[][3] = {{5, 0, 8}, {2.5, 0, 8.0 / 3}, {4, 0, 4}};
    for (int index = 0; index < COUNT_OF(OPS); index++) {
        Graph *graph = import_inline(arena_format(
            test_arena,
            "{inputs: {table: {shape: [3, 1]}, ids: {shape: [5], dtype: i64}, offsets: {shape: [4], dtype: "
            "i64}},"
            " outputs: [y], nodes: [{op: Slice, in: offsets, out: ends, attrs: {starts: [1], ends: [9]}},"
            " {op: Loop, out: y, attrs: {M: 3, body: {inputs: [i, c], outputs: [c, bag], nodes: ["
            "  {op: Gather, in: [offsets, i], out: a}, {op: Unsqueeze, in: a, out: from, attrs: {axes: [0]}},"
            "  {op: Gather, in: [ends, i], out: b}, {op: Unsqueeze, in: b, out: to, attrs: {axes: [0]}},"
            "  {op: Slice, in: [ids, from, to], out: own}, {op: Gather, in: [table, own], out: rows},"
            "  {op: %s, in: rows, out: bag, attrs: {axes: [0], keepdims: 0}}]}}}]}",
            OPS[index]));
        set_variable(graph, "table", tensor_of(DTYPE_F32, SHAPE(3, 1), (double[]){1, 2, 4}));
        set_variable(graph, "ids", tensor_of(DTYPE_I64, SHAPE(5), (double[]){0, 2, 1, 1, 2}));
        set_variable(graph, "offsets", tensor_of(DTYPE_I64, SHAPE(4), (double[]){0, 2, 2, 5}));
        CHECK(output_is(graph, "y", SHAPE(3, 1), EXPECTED[index]));
    }
}

TEST(onnx_import, long_loops_are_unrolled_without_recursion) {
    Graph *graph = import_inline(
        "{inputs: {x: {shape: []}}, outputs: [y], nodes: [{op: Loop, in: [null, null, x], out: y,"
        " attrs: {M: 20000, body: {inputs: [i, c, a], outputs: [c, b],"
        " nodes: [{op: Add, in: a, out: b, attrs: {B: 1.0}}]}}}]}");
    set_variable(graph, "x", zero_tensor(DTYPE_F32, SCALAR_SHAPE));
    CHECK(OUTPUT_IS(graph, "y", SCALAR_SHAPE, 20000));
}
