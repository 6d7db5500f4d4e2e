/* Calls of functions and of files, and gradients inside a graph. */
#include "formats/onnx/operators/lowering.h"
#include "ops/gradient.h"

static Value *lower_call(Lowering *node) {
    Importer *importer = node->importer;
    const Onnx__Function *function = model_function(importer->model, node->proto);
    Scope scope = inner_scope(node, node->scratch, own_prefix(node));
    scope.outer = NULL;
    scope.call = node->proto;
    scope.function = function;
    scope.opset = (int)clamp(proto_opset(function->opset_import, function->n_opset_import, scope.opset), 1,
                             NEWEST_OPSET);
    if ((size_t)node->input_count > function->n_input) {
        return refuse(node, "it takes at most %zu inputs, and has %d", function->n_input, node->input_count);
    }
    spend_nodes(node, (int64_t)(function->n_input + function->n_output));
    for (int index = 0; index < (int)function->n_input; index++) {
        scope_define(importer, &scope, function->input[index],
                     index < node->input_count ? input_datum(node, index) : (Datum){0});
    }
    import_nodes(importer, &scope, function->node, function->n_node);
    for (size_t index = 0; index < function->n_output; index++) {
        set_output(node, index, scope_find(importer, &scope, function->output[index]));
    }
    return NULL;
}

/* Whether the model has a node that may hold its batch size as a constant. */
static bool spells_shapes(const Model *model) {
    const Onnx__Graph *graph = model->proto->graph;
    const char *const *shaping = NAMES("Reshape", "Expand", "ConstantOfShape", "Resize", "AffineGrid",
                                       "MaxUnpool", "Loop", "Scan", "If");
    bool found = model->proto->n_functions > 0;
    for (size_t index = 0; index < graph->n_node; index++) {
        found |= name_index(graph->node[index]->op_type, shaping) >= 0;
    }
    return found;
}

static void bind_callee(Lowering *node, const Callee *callee, Scope *scope) {
    Importer *importer = node->importer;
    const Model *model = callee->model;
    bool any_batch = !spells_shapes(model);
    for (int index = 0; index < node->input_count; index++) {
        const ModelInput *input = model_input(model, index);
        Value *argument = node->inputs[index];
        Shape shape = input->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            bool is_free = shape.dims[axis] < 0 || (axis == 0 && any_batch);
            shape.dims[axis] = is_free ? argument->shape.dims[axis] : shape.dims[axis];
        }
        expect_shape(node, argument, input->name, shape);
        scope_define(importer, scope, input->name, (Datum){.tensor = argument});
    }
    spend_nodes(node, model->weights.count);
    for (int index = 0; index < model->weights.count && !failed(node); index++) {
        const char *name = model->weights.items[index]->name;
        Datum weight =
            scope_find(importer, importer->root, arena_format(node->scratch, "%s%s", callee->prefix, name));
        scope_define(importer, scope, name, weight);
    }
}

static Value *lower_file_call(Lowering *node) {
    Importer *importer = node->importer;
    const Model *caller = importer->model;
    const Callee *callee = table_find(&caller->callees, &node->proto, sizeof node->proto);
    if (!callee) {
        return refuse(node, "only an inline graph can call a file");
    }
    if (node->input_count != model_input_count(callee->model)) {
        return refuse(node, "%s takes %d inputs, and gets %d", callee->model->place,
                      model_input_count(callee->model), node->input_count);
    }
    const Onnx__Graph *body = callee->model->proto->graph;
    Scope scope = inner_scope(node, node->scratch, own_prefix(node));
    scope.outer = NULL;
    scope.opset = callee->model->opset;
    bind_callee(node, callee, &scope);
    importer->model = callee->model;
    import_nodes(importer, &scope, body->node, body->n_node);
    for (size_t index = 0; index < body->n_output; index++) {
        set_output(node, index, scope_find(importer, &scope, body->output[index]->name));
    }
    importer->model = caller;
    return NULL;
}

static Value *lower_gradient(Lowering *node) {
    int count = node->input_count - 1;
    if (node->output_count != count) {
        return refuse(node, "it needs an output for each input after the first");
    }
    for (int index = 0; index <= count; index++) {
        if (!dtype_is_float(node->inputs[index]->dtype)) {
            return refuse(node, "'%s' is %s, and only floating tensors have gradients",
                          proto_input(node->proto, index), dtype_name(node->inputs[index]->dtype));
        }
    }
    Differentiation request = {
        .output_count = 1, .outputs = node->inputs, .input_count = count, .inputs = node->inputs + 1};
    build_gradients(node->graph, &request, node->outputs);
    return NULL;
}

const Operator FUNCTION_CALL = {"function", lower_call, 1, "arguments*?~", NULL};

const Operator CALL_OPERATORS[] = {
    {"Call", lower_file_call, 1, "inputs*", "file prefix",
     "Weft's own: runs an ONNX file inside an inline graph."},
    {"Grad", lower_gradient, 1, "y x*", "",
     "Weft's own: the gradient of the sum of y for each x. It can be nested."},
    {0},
};
