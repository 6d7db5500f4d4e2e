/* Reading and writing ONNX files, sound and damaged. */
#include "tests/unit/onnx/models.h"

#include <string.h>
#include <unistd.h>

static const char LAYER[] =
    "{inputs: {x: {shape: [1, 300]}}, params: {w: {shape: [300, 1000]}, b: {shape: [1000]}},"
    " nodes: [{op: Gemm, in: [x, w, b], out: z, attrs: {alpha: 0.5}},"
    " {op: Mul, in: z, out: y, attrs: {B: [[2.0]]}}], outputs: [y]}";
static const char SCALE[] = "{inputs: {x: {shape: [2]}}, params: {w: {shape: [2]}},"
                            " nodes: [{op: Mul, in: [x, w], out: y}], outputs: [y]}";

static Model *open_external(const char *location, const char *offset) {
    Onnx__Model *message = model_message(SCALE);
    Onnx__Tensor *tensor = message->graph->initializer[0];
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = DATA_LOCATION_EXTERNAL;
    add_property(&tensor->external_data, &tensor->n_external_data, "location", location);
    add_property(&tensor->external_data, &tensor->n_external_data, "offset", offset);
    REQUIRE(folder_create(test_path("inner"), test_error));
    return model_open(test_arena, write_message("inner/model.onnx", message), test_error);
}

TEST(onnx_file, external_data_stays_in_the_folder) {
    const char *outside = test_write("outside", (float[]){1, 2}, 8);
    CHECK(!open_external("../outside", "0"));
    CHECK_REFUSED("tensor 'w': its external data '../outside' is outside the model's folder");
    CHECK(!open_external(outside, "0"));
    CHECK_REFUSED("outside the model's folder");
    REQUIRE(!symlink(outside, test_path("inner/link")));
    CHECK(!open_external("link", "0"));
    CHECK_REFUSED("outside the model's folder");
    test_write("inner/data", (float[]){1, 2, 3}, 12);
    CHECK(!open_external("data", "9223372036854775807"));
    CHECK_REFUSED("past the end");
    CHECK(!open_external("data", "-4"));
    CHECK_REFUSED("no size");
    Tensor weights = variable_elements(import_model(open_external("data", "4"), NULL).graph, "w");
    CHECK(tensor_real(&weights, 0) == 2 && tensor_real(&weights, 1) == 3);
}

static bool find_w(const char *name, Tensor *tensor, void *given) {
    *tensor = *(Tensor *)given;
    return !strcmp(name, "w");
}

TEST(onnx_file, absent_weights_can_be_planned_and_supplied) {
    const Model *model = open_external("missing", "0");
    Graph *graph = import_model(model, NULL).graph;
    CHECK(graph && graph_find_variable(graph, "w")->variable->initial.kind == INITIAL_ABSENT);
    Tensor given = zero_tensor(DTYPE_F16, SHAPE(2));
    ImportOptions options = {.find_weight = find_w, .weight_context = &given};
    Imported imported = import_model(model, &options);
    CHECK(imported.replaced == 1 && variable_elements(imported.graph, "w").data == given.data);
    given = zero_tensor(DTYPE_F32, SHAPE(3));
    import_model(model, &options);
    CHECK_REFUSED("'w' has the shape [2], and the tensor given for it has [3]");
    CHECK(!model_save(model, test_path("saved.onnx"), NULL, NULL, test_error));
    CHECK_REFUSED("there is no value for 'w'");
}

static Tensor run_layer(const Model *model, Tensor *weights) {
    Graph *graph = import_model(model, &(ImportOptions){.find_weight = weights ? find_w : NULL,
                                                        .weight_context = weights})
                       .graph;
    fill_variables(graph, 2);
    return output_elements(graph, "y");
}

TEST(onnx_file, saved_models_have_the_new_weights) {
    const Model *model = open_message(model_message(LAYER));
    REQUIRE(model);
    Tensor trained = random_tensor(&(Dice){9}, DTYPE_F64, SHAPE(300, 1000));
    Tensor narrow = zero_tensor(DTYPE_F32, trained.shape);
    tensor_copy(&narrow, &trained);
    Tensor expected = run_layer(model, &narrow);
    for (int external = 0; external < 2; external++) {
        const char *path = test_path(external ? "large.onnx" : "small.onnx");
        REQUIRE(model_save_within(model, path, external ? 1000 : INT32_MAX, find_w, &trained, test_error));
        CHECK(file_exists(arena_format(test_arena, "%s.data", path)) == external);
        Tensor got = run_layer(model_open(test_arena, path, test_error), NULL);
        CHECK(tensor_distance(&got, &expected, 1e-3) == 0);
    }
}

TEST(onnx_file, half_precision_is_widened_and_saved_as_it_was) {
    Onnx__Model *message = model_message(SCALE);
    Tensor half = tensor_of(DTYPE_BF16, SHAPE(2), (double[]){1.5, -2});
    message->graph->initializer[0]->data_type = proto_dtype_code(DTYPE_BF16);
    message->graph->initializer[0]->raw_data = (ProtobufCBinaryData){4, half.data};
    Tensor trained = tensor_of(DTYPE_F32, SHAPE(2), (double[]){3, 4});
    const Model *model = open_message(message);
    REQUIRE(model && model_save(model, test_path("saved.onnx"), find_w, &trained, test_error));
    Graph *graph = import_model(model_open(test_arena, test_path("saved.onnx"), test_error), NULL).graph;
    Tensor stored = variable_elements(graph, "w");
    CHECK(graph_find_variable(graph, "w")->dtype == DTYPE_F32 && stored.dtype == DTYPE_BF16);
    CHECK(tensor_distance(&stored, &trained, 1) == 0);
}

TEST(onnx_file, damage_gives_an_error_that_names_the_file) {
    MappedFile sound;
    REQUIRE(file_map(test_arena, write_message("sound.onnx", model_message(SCALE)), &sound, test_error));
    Dice dice = {4};
    for (int64_t trial = 0; trial < 4 * sound.size; trial++) {
        Arena arena = {0};
        char *bytes = arena_copy(&arena, sound.data, sound.size);
        bool cut = trial < sound.size;
        bytes[trial % sound.size] = (char)dice_between(&dice, 0, 255);
        const Model *model =
            model_open(&arena, test_write("damaged.onnx", bytes, cut ? trial : sound.size), test_error);
        if (!model || !model_import(model, &(ImportOptions){0}, &arena, &(Imported){0}, test_error)) {
            CHECK_REFUSED("damaged.onnx");
        }
        arena_release(&arena);
    }
}

TEST(onnx_file, deep_nesting_is_refused) {
    const char *branch =
        "{outputs: [y], nodes: [{op: If, out: y, attrs: {cond: 1, then_branch: {nodes: [], outputs: [x]}}}]}";
    Onnx__Model *outer = model_message(branch);
    for (int depth = 0; depth < PROTO_MAX_DEPTH / 3; depth++) {
        Onnx__Model *wrapper = model_message(branch);
        wrapper->graph->node[0]->attribute[1]->g = outer->graph;
        outer = wrapper;
    }
    CHECK(!open_message(outer));
    CHECK_REFUSED("nested too deeply");
}

/* Its function "local.Leak" is LeakyRelu with the caller's `slope`, or calls itself. */
static Graph *import_with_function(bool recursive) {
    Onnx__Model *message =
        model_message("{inputs: {x: {shape: [2]}}, outputs: [y], nodes: ["
                      "{op: Relu, in: x, out: a, attrs: {slope: 0.5}}, {op: Relu, in: a, out: y}]}");
    const Onnx__Graph *body =
        model_message("{outputs: [q], nodes: [{op: LeakyRelu, in: p, out: q, attrs: {alpha: 0}},"
                      " {op: Relu, in: p, out: unused, attrs: {slope: 0.1}}]}")
            ->graph;
    body->node[0]->attribute[0]->ref_attr_name = (char *)"slope";
    Onnx__Function function = ONNX__FUNCTION__INIT;
    function.name = (char *)"Leak";
    function.domain = (char *)"local";
    function.n_input = function.n_output = function.n_node = function.n_attribute_proto = 1;
    function.input = body->node[0]->input;
    function.output = body->node[0]->output;
    function.node = body->node;
    function.attribute_proto = body->node[1]->attribute;
    Onnx__Node *calls[] = {message->graph->node[0], message->graph->node[1], body->node[0]};
    for (int index = 0; index < 2 + recursive; index++) {
        calls[index]->op_type = function.name;
        calls[index]->domain = function.domain;
    }
    message->n_functions = 1;
    message->functions = &(Onnx__Function *){&function};
    return import_model(open_message(message), NULL).graph;
}

TEST(onnx_file, local_functions_are_inlined) {
    Graph *graph = import_with_function(false);
    set_variable(graph, "x", tensor_of(DTYPE_F32, SHAPE(2), (double[]){3, -20}));
    CHECK(OUTPUT_IS(graph, "y", SHAPE(2), 3, -1));
    CHECK(!import_with_function(true));
    CHECK_REFUSED("nested more than 32 deep");
}
