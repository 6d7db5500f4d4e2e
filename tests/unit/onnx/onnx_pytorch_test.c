/* What PyTorch's exporters leave in their files. */
#include "formats/onnx/pytorch.h"
#include "ops/gradient.h"
#include "tests/unit/onnx/models.h"

#include <string.h>

static const ImportOptions TRAINING = {.mode = IMPORT_TRAINING};

/* An embedding and a head that share one matrix, with a buffer and a detached branch. */
static Onnx__Model *newer_export(const char *more_parameters, int marked) {
    Onnx__Model *message = model_message(arena_format(
        test_arena,
        "{inputs: {ids: {shape: [2], dtype: i64}}, outputs: [y, z],"
        " params: {head.weight: {shape: [3, 1]}, gain: {shape: [1]}, %s},"
        " nodes: [{op: Gather, in: [head.weight, ids], out: rows}, {op: Identity, in: rows, out: held},"
        "  {op: Add, in: [rows, held], out: y}, {op: Mul, in: [y, gain], out: z}]}",
        more_parameters));
    Onnx__Graph *graph = message->graph;
    ADD_METADATA(graph, "pkg.torch.export.ExportedProgram.graph_signature",
                 "p_0: PARAMETER target='embed.weight'\np_1: PARAMETER target='head.weight'\n"
                 "p_2: PARAMETER target='unused'\nb_0: BUFFER target='gain' persistent=True\n");
    graph->value_info = ARENA_ARRAY(test_arena, Onnx__ValueInfo *, marked);
    for (int index = 0; index < marked; index++) {
        Onnx__ValueInfo *info = graph->value_info[graph->n_value_info++] =
            ARENA_NEW(test_arena, Onnx__ValueInfo);
        onnx__value_info__init(info);
        info->name = graph->initializer[index]->name;
        ADD_METADATA(info, "pkg.torch.export.graph_signature.InputSpec.kind", index ? "BUFFER" : "PARAMETER");
        ADD_METADATA(info, "pkg.torch.export.graph_signature.InputSpec.persistent",
                     index == 1 ? "True" : "False");
    }
    ADD_METADATA(graph->node[0], "pkg.torch.onnx.name_scopes", "['', 'embed', 'embedding']");
    ADD_METADATA(
        graph->node[0], "pkg.torch.onnx.fx_node",
        "%a = call_function[target=torch.ops.aten.embedding.default](args = (%p_1, %ids, 1), kwargs = {})");
    ADD_METADATA(graph->node[1], "pkg.torch.onnx.fx_node",
                 "%b = call_function[target=torch.ops.aten.detach.default](args = (%a,), kwargs = {})");
    return message;
}

TEST(onnx_pytorch, marks_tell_parameters_from_buffers_and_ties_are_found) {
    Imported imported = import_model(open_message(newer_export("cache: {shape: [4]}", 3)), &TRAINING);
    REQUIRE(imported.graph && imported.aliases.count == 1);
    CHECK(imported.trainable_tensors == 1 && imported.frozen_tensors == 0);
    CHECK(graph_find_variable(imported.graph, "gain")->variable->role == ROLE_BUFFER);
    CHECK(!graph_find_variable(imported.graph, "cache"));
    CHECK(!strcmp(imported.aliases.items[0].alias, "embed.weight"));
    CHECK(!strcmp(imported.aliases.items[0].name, "head.weight"));
}

TEST(onnx_pytorch, detach_and_padding_rows_pass_no_gradient) {
    Graph *graph = import_model(open_message(newer_export("", 2)), &TRAINING).graph;
    set_variable(graph, "ids", tensor_of(DTYPE_I64, SHAPE(2), (double[]){1, 2}));
    Value *y = graph_find_output(graph, "y");
    Value *table = graph_find_variable(graph, "head.weight");
    Value *gradient = NULL;
    build_gradients(graph, &(Differentiation){1, &y, NULL, 1, &table}, &gradient);
    graph_add_output(graph, "gradient", gradient);
    CHECK(OUTPUT_IS(graph, "gradient", SHAPE(3, 1), 0, 0, 1));
}

static const Model *mutating_export(const char *lines) {
    Onnx__Model *message = newer_export("", 2);
    Onnx__Property *signature = message->graph->metadata_props[0];
    signature->value = arena_format(test_arena, "%s%s", signature->value, lines);
    return open_message(message);
}

TEST(onnx_pytorch, training_writes_the_buffers_that_the_model_changes) {
    const Model *model = mutating_export("rows: BUFFER_MUTATION target='latest'\n");
    Graph *graph = import_model(model, &TRAINING).graph;
    REQUIRE(graph && graph->updates.count == 1);
    CHECK(graph->updates.items[0].variable == graph_find_variable(graph, "latest"));
    set_variable(graph, "ids", tensor_of(DTYPE_I64, SHAPE(2), (double[]){2, 0}));
    set_variable(graph, "head.weight", tensor_of(DTYPE_F32, SHAPE(3, 1), (double[]){4, 5, 6}));
    Value *y = graph_find_output(graph, "y");
    Value *table = graph_find_variable(graph, "head.weight");
    Value *gradient = NULL;
    build_gradients(graph, &(Differentiation){1, &y, NULL, 1, &table}, &gradient);
    graph_add_output(graph, "gradient", gradient);
    graph_add_output(graph, "written", graph->updates.items[0].value);
    CHECK(OUTPUT_IS(graph, "written", SHAPE(2, 1), 6, 4) &&
          OUTPUT_IS(graph, "gradient", SHAPE(3, 1), 0, 0, 0));
    CHECK(import_model(model, &(ImportOptions){.mode = IMPORT_EVALUATION}).graph->updates.count == 0);

    model = mutating_export("gone: BUFFER_MUTATION target='gain'\n");
    CHECK(import_model(model, &(ImportOptions){.mode = IMPORT_TRAINING, .frozen_statistics = true}).graph);
    import_model(model, &TRAINING);
    CHECK_REFUSED("changes its buffer 'gain', but the exporter left out how");
}

TEST(onnx_pytorch, folded_parameters_are_trained_only_on_request) {
    const Model *model = open_message(newer_export("val_93: {shape: [2, 2]}", 2));
    CHECK(import_model(model, &(ImportOptions){.mode = IMPORT_EVALUATION}).trainable_tensors == 1);
    import_model(model, &TRAINING);
    CHECK_REFUSED("(the parameter 'unused' is gone), so training would not match PyTorch's. Export with "
                  "optimize=False");
    ImportOptions listed = {.mode = IMPORT_TRAINING, .trainable = {1, NAMES("*")}};
    CHECK(import_model(model, &listed).trainable_tensors == 2);
}

static const Model *older_export(const char *matrix) {
    Onnx__Model *message = model_message(arena_format(
        test_arena,
        "{inputs: {x: {shape: [2]}}, outputs: [y], params: {a.bias: {shape: [2]}, '%s': {shape: [2, 2]},"
        "  rope.inv_freq: {shape: [2]}, scales: {shape: [1]}},"
        " nodes: [{op: Identity, in: a.bias, out: b.bias}, {op: Sum, in: [x, a.bias, b.bias], out: z},"
        "  {op: Resize, in: [z, null, scales], out: y}]}",
        matrix));
    message->producer_name = (char *)"pytorch";
    return open_message(message);
}

TEST(onnx_pytorch, the_older_exporters_equal_parameters_stay_apart) {
    const Model *model = older_export("fc.weight");
    REQUIRE(model && model->weights.count == 5 && !model->folded);
    const char *const *names = NAMES("a.bias", "b.bias", "fc.weight", "rope.inv_freq", "scales");
    const WeightKind kinds[] = {WEIGHT_PARAMETER, WEIGHT_PARAMETER, WEIGHT_PARAMETER, WEIGHT_BUFFER,
                                WEIGHT_CONSTANT};
    for (int index = 0; names[index]; index++) {
        const Weight *weight = table_find_name(&model->weights_by_name, names[index]);
        CHECK_THAT(weight && weight->kind == kinds[index], "%s", names[index]);
    }
    import_model(older_export("onnx::MatMul_12"), &TRAINING);
    CHECK_REFUSED("the constant 'onnx::MatMul_12' was made from a parameter");
}

TEST(onnx_pytorch, the_older_exporters_node_names_give_module_paths) {
    Onnx__Node node = ONNX__NODE__INIT;
    node.name = (char *)"/net/layer1/layer1.0/conv/Conv";
    const char *module = pytorch_module(test_arena, &node);
    CHECK(module && !strcmp(module, "net.layer1.0.conv"));
}

/* One node, as the newer exporter would have made it from the call. */
static Graph *exported_call(const char *call, const char *op, const char *attributes) {
    Onnx__Model *message = model_message(
        arena_format(test_arena, "{outputs: [y], nodes: [{op: %s, out: y, attrs: {%s}}]}", op, attributes));
    message->producer_name = (char *)"pytorch";
    ADD_METADATA(
        message->graph->node[0], "pkg.torch.onnx.fx_node",
        arena_format(test_arena, "%%y = call_function[target=torch.ops.aten.%s, kwargs = {})", call));
    return import_model(open_message(message), NULL).graph;
}

TEST(onnx_pytorch, a_call_that_the_exporter_gets_wrong_gives_pytorchs_result) {
    static const struct {
        const char *call;
        const char *op;
        const char *attributes;
        Shape shape;
        double elements[8];
    } CASES[] = {
        {"pixel_unshuffle.default](args = (%x, 2)",
         "SpaceToDepth",
         "input: [[[[1.0, 2], [3, 4]], [[5, 6], [7, 8]]]], blocksize: 2",
         {4, {1, 8, 1, 1}},
         {1, 2, 3, 4, 5, 6, 7, 8}},
        {"cross_entropy_loss.default](args = (%x, %t, %w, 1, -100, 0.2)",
         "SoftmaxCrossEntropyLoss",
         "scores: [[1.0, 2], [5, 3], [0, 0]], labels: [1, 1, -100], weights: [1.0, 3], ignore_index: -100",
         {0},
         {1.1220884}},
        {"avg_pool2d.default](args = (%x, [1, 2], [], [0, 0], False, True, 3)",
         "AveragePool",
         "X: [[[[4.0, 8]]]], kernel_shape: [1, 2]",
         {4, {1, 1, 1, 1}},
         {4}},
        {"_upsample_bicubic2d_aa.default](args = (%x, [1, 2], False)",
         "Resize",
         "X: [0.0, 8, 16, 40], sizes: [2], mode: cubic, antialias: 1",
         {1, {2}},
         {4.0991735, 26.6446285}},
        {"upsample_nearest1d.vec](args = (%x, None, [0.6])",
         "Resize",
         "X: [0.0, 1, 2, 3, 4, 5, 6], scales: [0.6], nearest_mode: floor, coordinate_transformation_mode: "
         "asymmetric",
         {1, {4}},
         {0, 1, 3, 5}},
        {"upsample_linear1d.vec](args = (%x, [1], False, None)",
         "Resize",
         "X: [2.0, 4], sizes: [1], mode: linear, coordinate_transformation_mode: pytorch_half_pixel",
         {1, {1}},
         {3}},
        {"_fft_c2r.default](args = (%x, [0], 2, 4)",
         "DFT",
         "input: [[1.0, 0], [2, 3], [4, 0]], dft_length: 4, inverse: 1",
         {2, {4, 1}},
         {2.25, -2.25, 0.25, 0.75}},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        Graph *graph = exported_call(CASES[index].call, CASES[index].op, CASES[index].attributes);
        CHECK_THAT(output_is(graph, "y", CASES[index].shape, CASES[index].elements), "%s", CASES[index].call);
    }
    exported_call("scatter_reduce.two](args = (%x, 1, %i, %u, mean)", "ScatterElements",
                  "data: [0.0], indices: [0], updates: [1.0]");
    CHECK_REFUSED("changes the result of scatter_reduce with 'mean'");
}
